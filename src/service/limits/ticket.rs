//! What a reservation's text holds.
//!
//! Redis knows a reservation by the hash of its ticket, which has a random part. So an altered
//! ticket names a reservation that does not exist, and instances need no shared secret.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::checks::{MergedChecks, Share};
use super::permitted::PermittedLimiter;
use crate::domain::bounds::CHECKS_MAX;
use crate::domain::digest::Digest;
use crate::domain::limits::{BillingDate, StoredId};

#[derive(Serialize, Deserialize)]
pub struct Ticket {
    nonce: [u64; 2],
    /// When it would expire if it were never renewed, in Unix milliseconds.
    expires_ms: i64,
    pub limiters: Vec<TicketLimiter>,
    pub shares: Vec<Share>,
}

#[derive(Serialize, Deserialize)]
pub struct TicketLimiter {
    pub policy: String,
    /// `None` if it is exempt.
    pub id: Option<StoredId>,
    pub month_starts: BillingDate,
}

/// A ticket as its caller holds it.
#[derive(Serialize, Deserialize)]
pub struct IssuedTicket {
    pub ticket: Ticket,
    /// Whether a policy let it through without Redis's answer, so that Redis may not know it.
    pub is_degraded: bool,
}

impl Ticket {
    pub fn new(checks: &MergedChecks, expires: Timestamp) -> Self {
        let limiters =
            checks.limiters.iter().map(|PermittedLimiter { limiter, is_exempt, .. }| {
                TicketLimiter {
                    policy: limiter.policy.name.clone(),
                    id: (!is_exempt).then(|| limiter.stored_id()),
                    month_starts: limiter.plan.month_starts,
                }
            });
        Self {
            nonce: [(); 2].map(|()| getrandom::u64().expect("the system has random numbers")),
            expires_ms: expires.as_millisecond(),
            limiters: limiters.collect(),
            shares: checks.shares.clone(),
        }
    }

    pub fn name(&self) -> Digest {
        Digest::of(rmp_serde::to_vec(self).expect("a ticket is plain data"))
    }

    pub fn expires(&self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.expires_ms).ok()
    }

    /// Whether [`Self::new`] could have made it.
    pub fn is_well_formed(&self) -> bool {
        let is_repeat = |(position, new): (usize, &TicketLimiter)| {
            let is_same = |old: &TicketLimiter| old.policy == new.policy && old.id == new.id;
            new.id.is_some() && self.limiters[..position].iter().any(is_same)
        };
        (1..=self.shares.len()).contains(&self.limiters.len())
            && self.shares.len() <= CHECKS_MAX
            && !self.limiters.iter().enumerate().any(is_repeat)
    }
}
