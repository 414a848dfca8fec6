//! What a caller holds of a reservation.
//!
//! The token says what was reserved. Redis knows the reservation by the hash of that token, which has a
//! random part. So an altered token names a reservation that does not exist, and instances need no
//! shared secret.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::checks::{MergedChecks, Share};
use super::permitted::PermittedLimiter;
use crate::bounds::CHECKS_MAX;
use crate::digest::Digest;
use crate::limits::policy::StoredId;
use crate::limits::window::BillingDate;

/// The parts of a token that do not follow from its request.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Seed {
    nonce: [u64; 2],
    expires_ms: i64,
}

impl Seed {
    pub fn new(expires: Timestamp) -> Self {
        let nonce = [(); 2].map(|()| getrandom::u64().expect("the system has random numbers"));
        Self { nonce, expires_ms: expires.as_millisecond() }
    }

    pub fn to_text(self) -> String {
        hex::encode(rmp_serde::to_vec(&self).expect("a seed is plain data"))
    }

    pub fn from_text(text: &str) -> Option<Self> {
        rmp_serde::from_slice(&hex::decode(text).ok()?).ok()
    }
}

#[derive(Serialize, Deserialize)]
pub struct ReservationToken {
    nonce: [u64; 2],
    /// When it would expire if it were never renewed, in Unix milliseconds.
    expires_ms: i64,
    pub limiters: Vec<ReservedLimiter>,
    pub shares: Vec<Share>,
}

#[derive(Serialize, Deserialize)]
pub struct ReservedLimiter {
    pub policy: String,
    /// `None` if it is exempt.
    pub id: Option<StoredId>,
    pub month_starts: Option<BillingDate>,
}

/// A token as its caller holds it.
#[derive(Serialize, Deserialize)]
pub struct IssuedToken {
    pub token: ReservationToken,
    /// Whether a policy let it through without Redis's answer, so that Redis may not know it.
    pub is_degraded: bool,
}

impl ReservationToken {
    pub fn new(checks: &MergedChecks, Seed { nonce, expires_ms }: Seed) -> Self {
        let limiters =
            checks.limiters.iter().map(|PermittedLimiter { limiter, is_exempt, .. }| {
                ReservedLimiter {
                    policy: limiter.policy.name.clone(),
                    id: (!is_exempt).then(|| limiter.stored_id()),
                    month_starts: limiter.plan.month_starts,
                }
            });
        Self { nonce, expires_ms, limiters: limiters.collect(), shares: checks.shares.clone() }
    }

    pub fn name(&self) -> Digest {
        Digest::of(rmp_serde::to_vec(self).expect("a token is plain data"))
    }

    pub fn expires(&self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.expires_ms).ok()
    }

    /// Whether [`Self::new`] could have made it.
    pub fn is_well_formed(&self) -> bool {
        let is_repeat = |(position, new): (usize, &ReservedLimiter)| {
            let is_same = |old: &ReservedLimiter| old.policy == new.policy && old.id == new.id;
            new.id.is_some() && self.limiters[..position].iter().any(is_same)
        };
        (1..=self.shares.len()).contains(&self.limiters.len())
            && self.shares.len() <= CHECKS_MAX
            && !self.limiters.iter().enumerate().any(is_repeat)
    }
}
