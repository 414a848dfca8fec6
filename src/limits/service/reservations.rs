//! Reserves before the work, and settles for its true cost afterwards.
//!
//! The caller holds a reservation as a token, which says what was reserved. Redis knows the reservation
//! by the hash of that token, which has a random part. So an altered token names a reservation that does
//! not exist, and instances need no shared secret.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::LimitService;
use super::checks::{Check, CheckDecisions, MergedChecks, Share};
use super::decision::longest_denial;
use super::permitted::{Cost, PermittedLimiter};
use crate::bounds::{CHECKS_MAX, RESERVATION_SECONDS_MAX};
use crate::digest::Digest;
use crate::http::{Caller, Code, Problem, Result, within};
use crate::limits::policy::{Plan, StoredId};
use crate::limits::store::calls::NewReservation;
use crate::limits::store::replies::Standing;
use crate::limits::store::reservations::{HeldCheck, HeldReservation};
use crate::limits::store::tally::Event;
use crate::limits::window::BillingDate;

const DEFAULT_TTL_SECONDS: i64 = 300;

/// No token that is issued now expires later than this, even by a clock that is off.
const EXPIRY_MAX: Duration = Duration::from_secs(RESERVATION_SECONDS_MAX as u64 + 3_600);

#[derive(PartialEq)]
pub enum Settlement {
    First,
    /// It was settled before, and nothing has changed.
    Repeat,
}

impl LimitService {
    /// Charges every check and takes its slots, or does nothing. If it does, it also returns the
    /// reservation's text.
    pub async fn reserve(
        &self,
        caller: &Caller,
        checks: Vec<Check>,
        ttl_seconds: Option<i64>,
    ) -> Result<(CheckDecisions, Option<String>)> {
        let merged = MergedChecks::new(&self.policies(), caller, checks)?;
        let ttl = ttl(ttl_seconds)?;
        let expires = self.store.context.clock.now() + ttl;
        let token = ReservationToken::new(&merged, expires);

        let wanted = NewReservation { name: token.name(), ttl };
        let decisions = merged.decide(&self.store, Some(wanted), self.timeouts.deadline()).await?;
        if longest_denial(decisions.by_limiter()).is_some() {
            return Ok((decisions, None));
        }
        self.count_event(&token, wanted.name, Event::Opened { expires });
        let text = self
            .reservation_seal
            .write(&IssuedToken { token, is_degraded: decisions.is_degraded() });
        Ok((decisions, Some(text)))
    }

    /// Replaces the reserved costs with `costs`, and frees the slots. A failure is an error even
    /// where the policy fails open, so that the caller can send it again.
    pub async fn settle(
        &self,
        caller: &Caller,
        text: &str,
        costs: Option<Vec<i64>>,
    ) -> Result<Settlement> {
        let issued = self.read_token(caller, text)?;
        let shares = match costs {
            Some(costs) => final_shares(&issued.token, &costs)?,
            None => issued.token.shares.clone(),
        };
        let Some(reservation) = self.held(&issued, &shares) else {
            return Ok(Settlement::First);
        };
        match self.store.reservations.settle(&reservation, self.timeouts.deadline()).await? {
            Standing::Open { .. } => {
                self.count_event(&issued.token, reservation.name, Event::Settled);
                Ok(Settlement::First)
            }
            Standing::Settled => Ok(Settlement::Repeat),
            Standing::Unknown => Err(not_open()),
        }
    }

    /// Has it expire `ttl_seconds` from now, and returns when that is.
    pub async fn renew(
        &self,
        caller: &Caller,
        text: &str,
        ttl_seconds: Option<i64>,
    ) -> Result<Timestamp> {
        let issued = self.read_token(caller, text)?;
        let ttl = ttl(ttl_seconds)?;
        let Some(reservation) = self.held(&issued, &issued.token.shares) else {
            return Ok(self.store.context.clock.now() + ttl);
        };
        match self.store.reservations.renew(&reservation, ttl, self.timeouts.deadline()).await? {
            Standing::Open { expires } => {
                self.count_event(&issued.token, reservation.name, Event::Renewed { expires });
                Ok(expires)
            }
            Standing::Settled => Err(unknown("the reservation is settled, and cannot be renewed")),
            Standing::Unknown => Err(not_open()),
        }
    }

    fn read_token(&self, caller: &Caller, text: &str) -> Result<IssuedToken> {
        let issued = self
            .reservation_seal
            .read::<IssuedToken>(text)
            .filter(|issued| issued.token.is_well_formed());
        let Some(issued) = issued else {
            return Err(unknown(
                "this is not a reservation that this service gave, or it is altered",
            ));
        };
        for limiter in &issued.token.limiters {
            caller.authorize_policy(&limiter.policy)?;
        }
        Ok(issued)
    }

    /// What Redis holds of the reservation, or `None` if each id is exempt or its policy is gone.
    fn held(&self, issued: &IssuedToken, shares: &[Share]) -> Option<HeldReservation> {
        let policies = self.policies();
        let mut checks = Vec::new();
        for (position, limiter) in issued.token.limiters.iter().enumerate() {
            let metered = policies.get(&limiter.policy);
            let (Some(metered), Some(id)) = (metered, &limiter.id) else { continue };
            checks.push(HeldCheck {
                policy: Arc::clone(&metered.policy),
                plan: Plan { month_starts: limiter.month_starts, ..Plan::DEFAULT },
                id: id.clone(),
                cost: Share::total(shares, position),
            });
        }

        // A made-up token could pass for a degraded one. It could then only charge what `/charge` can.
        let may_be_degraded =
            checks.iter().all(|check| check.policy.fail_open || check.policy.shadow);
        let latest_expiry = self.store.context.clock.now() + EXPIRY_MAX;
        let expires = issued.token.expires().filter(|&expires| expires <= latest_expiry);
        let adopt_until = expires.filter(|_| issued.is_degraded && may_be_degraded);
        (!checks.is_empty()).then(|| HeldReservation {
            name: issued.token.name(),
            checks,
            adopt_until,
        })
    }

    /// Counts the event once for each policy that limits the reservation.
    fn count_event(&self, token: &ReservationToken, name: Digest, event: Event) {
        let policies = self.policies();
        let limited = token.limiters.iter().filter(|limiter| limiter.id.is_some());
        for policy in limited.map(|limiter| &limiter.policy).collect::<BTreeSet<_>>() {
            let Some(metered) = policies.get(policy) else { continue };
            self.store.tally.note(policy, name, event);
            let counter = match event {
                Event::Opened { .. } => &metered.meters.opened_reservations,
                Event::Settled => &metered.meters.settled_reservations,
                Event::Renewed { .. } => continue,
            };
            counter.increment(1);
        }
    }
}

fn ttl(seconds: Option<i64>) -> Result<Duration> {
    let seconds = seconds.unwrap_or(DEFAULT_TTL_SECONDS);
    within("ttl_seconds", seconds, 1..=RESERVATION_SECONDS_MAX.into()).map(Duration::from_secs)
}

fn final_shares(token: &ReservationToken, costs: &[i64]) -> Result<Vec<Share>> {
    let (given, checks) = (costs.len(), token.shares.len());
    if given != checks {
        let cause =
            format!("`costs` needs one for each check: the reservation has {checks}, not {given}");
        return Err(Problem::invalid(cause));
    }
    let with_cost = |(share, &cost): (&Share, &i64)| {
        Ok(Share { limiter: share.limiter, cost: Cost::spent("costs", Some(cost))?.get() })
    };
    token.shares.iter().zip(costs).map(with_cost).collect()
}

fn unknown(cause: &str) -> Problem {
    Code::UnknownReservation.because(cause)
}

fn not_open() -> Problem {
    unknown("the reservation's time is over, or it was never made here; what it charged stands")
}

#[derive(Serialize, Deserialize)]
struct ReservationToken {
    nonce: [u64; 2],
    /// When it would expire if it were never renewed, in Unix milliseconds.
    expires_ms: i64,
    limiters: Vec<ReservedLimiter>,
    shares: Vec<Share>,
}

#[derive(Serialize, Deserialize)]
struct ReservedLimiter {
    policy: String,
    /// `None` if it is exempt.
    id: Option<StoredId>,
    month_starts: BillingDate,
}

/// A token as its caller holds it.
#[derive(Serialize, Deserialize)]
struct IssuedToken {
    token: ReservationToken,
    /// Whether a policy let it through without Redis's answer, so that Redis may not know it.
    is_degraded: bool,
}

impl ReservationToken {
    fn new(checks: &MergedChecks, expires: Timestamp) -> Self {
        let limiters =
            checks.limiters.iter().map(|PermittedLimiter { limiter, is_exempt, .. }| {
                ReservedLimiter {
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

    fn name(&self) -> Digest {
        Digest::of(rmp_serde::to_vec(self).expect("a token is plain data"))
    }

    fn expires(&self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.expires_ms).ok()
    }

    /// Whether [`Self::new`] could have made it.
    fn is_well_formed(&self) -> bool {
        let is_repeat = |(position, new): (usize, &ReservedLimiter)| {
            let is_same = |old: &ReservedLimiter| old.policy == new.policy && old.id == new.id;
            new.id.is_some() && self.limiters[..position].iter().any(is_same)
        };
        (1..=self.shares.len()).contains(&self.limiters.len())
            && self.shares.len() <= CHECKS_MAX
            && !self.limiters.iter().enumerate().any(is_repeat)
    }
}
