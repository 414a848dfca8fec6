//! Reserves before the work, and settles for its true cost afterwards.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::checks::{Check, CheckDecisions, MergedChecks, Share};
use super::decision::longest_denial;
use super::permitted::Cost;
use super::reservation_token::{IssuedToken, ReservationToken, Seed};
use super::{LimitService, key_reused};
use crate::bounds::RESERVATION_SECONDS_MAX;
use crate::digest::Digest;
use crate::http::{Caller, CallerKey, Code, Problem, Result, within};
use crate::limits::policy::Plan;
use crate::limits::store::calls::{CheckRequest, NewReservation};
use crate::limits::store::replies::{Conflict, Receipt, Standing};
use crate::limits::store::reservations::{HeldCheck, HeldReservation};
use crate::limits::store::tally::Event;

const DEFAULT_TTL_SECONDS: i64 = 300;

/// No token that is issued now expires later than this, even by a clock that is off.
const EXPIRY_MAX: Duration = Duration::from_secs(RESERVATION_SECONDS_MAX as u64 + 3_600);

/// A repeat learns the first copy's seed from its first try. A third allows for a copy that is under way.
const RESERVE_TRIES: usize = 3;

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
        key: Option<CallerKey>,
    ) -> Result<(CheckDecisions, Option<String>)> {
        let merged = MergedChecks::new(&self.policies(), caller, checks)?;
        let ttl = ttl(ttl_seconds)?;
        let key = self.keyed(key, || ("reserve", merged.identity(), ttl));
        let deadline = self.timeouts.deadline();

        let expires = self.store.context.clock.now() + ttl;
        let mut seed = Seed::new(expires);
        for _ in 0..RESERVE_TRIES {
            let token = ReservationToken::new(&merged, seed);
            let wanted = NewReservation { name: token.name(), seed: seed.to_text(), ttl };
            let request = CheckRequest { reservation: Some(&wanted), key: key.as_ref() };
            let decisions = match merged.decide(&self.store, request, deadline).await? {
                Ok(decisions) => decisions,
                Err(Conflict::OtherSeed(text)) => {
                    seed = Seed::from_text(&text).ok_or_else(|| key_reused(()))?;
                    continue;
                }
                Err(mismatch) => return Err(key_reused(mismatch)),
            };
            if longest_denial(decisions.by_limiter()).is_some() {
                return Ok((decisions, None));
            }
            if !decisions.is_replayed {
                self.count_event(&token, wanted.name, Event::Opened { expires });
            }
            let issued = IssuedToken { token, is_degraded: decisions.is_degraded() };
            return Ok((decisions, Some(self.reservation_seal.write(&issued))));
        }
        Err(Code::OutcomeUnknown.because("other requests with this idempotency key are under way"))
    }

    /// Replaces the reserved costs with `costs`, and frees the slots. A failure is an error even
    /// where the policy fails open, so that the caller can send it again.
    pub async fn settle(
        &self,
        caller: &Caller,
        text: &str,
        costs: Option<Vec<i64>>,
        key: Option<CallerKey>,
    ) -> Result<Receipt<Settlement>> {
        let issued = self.read_token(caller, text)?;
        let shares = match costs {
            Some(costs) => final_shares(&issued.token, &costs)?,
            None => issued.token.shares.clone(),
        };
        let Some(reservation) = self.held(&issued, &shares) else {
            return Ok(Receipt::new(Settlement::First));
        };
        let key = self.keyed(key, || ("settle", &shares));
        let settling =
            self.store.reservations.settle(&reservation, key.as_ref(), self.timeouts.deadline());
        let Receipt { value: standing, is_replayed } = settling.await?.map_err(key_reused)?;
        let value = match standing {
            Standing::Open { .. } => Settlement::First,
            Standing::Settled => Settlement::Repeat,
            Standing::Unknown => return Err(not_open()),
            Standing::PartlySettled => {
                return Err(unknown(
                    "the reservation's time ran out with only some of its ids settled; for the \
                     others, what it charged stands",
                ));
            }
        };
        if value == Settlement::First && !is_replayed {
            self.count_event(&issued.token, reservation.name, Event::Settled);
        }
        Ok(Receipt { value, is_replayed })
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
            Standing::Unknown | Standing::PartlySettled => Err(not_open()),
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
