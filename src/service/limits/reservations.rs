//! Reserves before the work, and settles for its true cost afterwards.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::checks::{Check, CheckDecisions, MergedChecks, Share};
use super::decision::longest_denial;
use super::permitted::Cost;
use super::ticket::{IssuedTicket, Ticket};
use crate::domain::bounds::RESERVATION_SECONDS_MAX;
use crate::domain::digest::Digest;
use crate::domain::limits::Plan;
use crate::service::access::Caller;
use crate::service::error::{Result, ServiceError};
use crate::service::seal::Seal;
use crate::service::validate::within;
use crate::store::Store;
use crate::store::limits::{Event, HeldCheck, NewReservation, Reservation, Standing};

const DEFAULT_TTL_SECONDS: i64 = 300;

/// No ticket that is issued now expires later than this, even by a clock that is off.
const EXPIRY_MAX: Duration = Duration::from_secs(RESERVATION_SECONDS_MAX as u64 + 3_600);

pub struct ReservationService {
    store: Arc<Store>,
    seal: Seal,
}

#[derive(PartialEq)]
pub enum Settlement {
    First,
    /// It was settled before, and nothing has changed.
    Repeat,
}

impl ReservationService {
    pub(super) fn new(store: Arc<Store>) -> Self {
        Self { seal: Seal::new(&store, "a reservation"), store }
    }

    /// Charges every check and takes its slots, or does nothing. If it does, it also returns the
    /// reservation's text.
    pub async fn reserve(
        &self,
        caller: &Caller,
        checks: Vec<Check>,
        ttl_seconds: Option<i64>,
        deadline: Instant,
    ) -> Result<(CheckDecisions, Option<String>)> {
        let merged = MergedChecks::new(caller, checks)?;
        let ttl = ttl(ttl_seconds)?;
        let expires = self.store.clock.now() + ttl;
        let ticket = Ticket::new(&merged, expires);

        let wanted = NewReservation { name: ticket.name(), ttl };
        let decisions = merged.decide(&self.store.limits, Some(wanted), deadline).await?;
        if longest_denial(decisions.by_limiter()).is_some() {
            return Ok((decisions, None));
        }
        self.record(caller, &ticket, wanted.name, Event::Opened { expires });
        let text = self.seal.write(&IssuedTicket { ticket, is_degraded: decisions.is_degraded() });
        Ok((decisions, Some(text)))
    }

    /// Replaces the reserved costs with `costs`, and frees the slots. A failure is an error even
    /// where the policy fails open, so that the caller can send it again.
    pub async fn settle(
        &self,
        caller: &Caller,
        text: &str,
        costs: Option<Vec<i64>>,
        deadline: Instant,
    ) -> Result<Settlement> {
        let issued = self.read(caller, text)?;
        let shares = match costs {
            Some(costs) => final_shares(&issued.ticket, &costs)?,
            None => issued.ticket.shares.clone(),
        };
        let Some(reservation) = self.stored(caller, &issued, &shares) else {
            return Ok(Settlement::First);
        };
        match self.store.limits.reservations.settle(&reservation, deadline).await? {
            Standing::Open { .. } => {
                self.record(caller, &issued.ticket, reservation.name, Event::Settled);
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
        deadline: Instant,
    ) -> Result<Timestamp> {
        let issued = self.read(caller, text)?;
        let ttl = ttl(ttl_seconds)?;
        let Some(reservation) = self.stored(caller, &issued, &issued.ticket.shares) else {
            return Ok(self.store.clock.now() + ttl);
        };
        match self.store.limits.reservations.renew(&reservation, ttl, deadline).await? {
            Standing::Open { expires } => {
                self.record(caller, &issued.ticket, reservation.name, Event::Renewed { expires });
                Ok(expires)
            }
            Standing::Settled => Err(unknown("the reservation is settled, and cannot be renewed")),
            Standing::Unknown => Err(not_open()),
        }
    }

    fn read(&self, caller: &Caller, text: &str) -> Result<IssuedTicket> {
        let issued =
            self.seal.read::<IssuedTicket>(text).filter(|issued| issued.ticket.is_well_formed());
        let Some(issued) = issued else {
            return Err(unknown(
                "this is not a reservation that this service gave, or it is altered",
            ));
        };
        for limiter in &issued.ticket.limiters {
            caller.authorize_policy(&limiter.policy)?;
        }
        Ok(issued)
    }

    /// What Redis holds of the reservation, or `None` if each id is exempt or its policy is gone.
    fn stored(
        &self,
        caller: &Caller,
        issued: &IssuedTicket,
        shares: &[Share],
    ) -> Option<Reservation> {
        let mut checks = Vec::new();
        for (position, limiter) in issued.ticket.limiters.iter().enumerate() {
            let metered = caller.rules().policies.get(&limiter.policy);
            let (Some(metered), Some(id)) = (metered, &limiter.id) else { continue };
            checks.push(HeldCheck {
                policy: Arc::clone(&metered.policy),
                plan: Plan { month_starts: limiter.month_starts, ..Plan::DEFAULT },
                id: id.clone(),
                cost: Share::total(shares, position),
            });
        }

        // A made-up ticket could pass for a degraded one. It could then only charge what `/charge` can.
        let may_be_degraded =
            checks.iter().all(|check| check.policy.fail_open || check.policy.shadow);
        let latest_expiry = self.store.clock.now() + EXPIRY_MAX;
        let expires = issued.ticket.expires().filter(|&expires| expires <= latest_expiry);
        let adopt_until = expires.filter(|_| issued.is_degraded && may_be_degraded);
        (!checks.is_empty()).then(|| Reservation {
            name: issued.ticket.name(),
            checks,
            adopt_until,
        })
    }

    /// Counts the event once for each policy that limits the reservation.
    fn record(&self, caller: &Caller, ticket: &Ticket, name: Digest, event: Event) {
        let limited = ticket.limiters.iter().filter(|limiter| limiter.id.is_some());
        for policy in limited.map(|limiter| &limiter.policy).collect::<BTreeSet<_>>() {
            let Some(metered) = caller.rules().policies.get(policy) else { continue };
            self.store.limits.tally.note(policy, name, event);
            let counter = match event {
                Event::Opened { .. } => &metered.meters.opened_reservations,
                Event::Settled => &metered.meters.settled_reservations,
                Event::Renewed { .. } => continue,
            };
            counter.fetch_add(1, Relaxed);
        }
    }
}

fn ttl(seconds: Option<i64>) -> Result<Duration> {
    let seconds = seconds.unwrap_or(DEFAULT_TTL_SECONDS);
    within("ttl_seconds", seconds, 1..=RESERVATION_SECONDS_MAX.into()).map(Duration::from_secs)
}

fn final_shares(ticket: &Ticket, costs: &[i64]) -> Result<Vec<Share>> {
    let (given, checks) = (costs.len(), ticket.shares.len());
    if given != checks {
        let cause =
            format!("`costs` needs one for each check: the reservation has {checks}, not {given}");
        return Err(ServiceError::Invalid(cause));
    }
    let with_cost = |(share, &cost): (&Share, &i64)| {
        Ok(Share { limiter: share.limiter, cost: Cost::spent("costs", Some(cost))?.get() })
    };
    ticket.shares.iter().zip(costs).map(with_cost).collect()
}

fn unknown(cause: &str) -> ServiceError {
    ServiceError::UnknownReservation(cause.to_owned())
}

fn not_open() -> ServiceError {
    unknown("the reservation's time is over, or it was never made here; what it charged stands")
}
