//! Checks a request about limits, and decides what its caller is told. This file has the operations on one
//! limiter: hits, windows, charges, refunds and resets.
//!
//! | File | Job |
//! |---|---|
//! | `checks`, `reservations` | Several hits that are all charged or none, and those that are settled later |
//! | `overrides` | An id's own limits, and the lists for operators |
//! | `decision` | Allows for exemptions, shadow mode and outages |
//! | `permitted` | The policies in force, and a limiter that the caller may use |

pub mod checks;
pub mod decision;
pub mod overrides;
pub mod permitted;
pub mod reservations;

use std::sync::Arc;

use arc_swap::ArcSwap;

use self::checks::{Check, CheckDecisions, MergedChecks};
use self::decision::Decision;
use self::permitted::{Cost, PermittedLimiter, Policies, audit_entry};
use super::policy::{Hit, Limiter, Policy};
use super::store::Limits;
use super::store::target::LimiterState;
use super::window::BillingDate;
use crate::budget::QueryQueue;
use crate::deadline::Timeouts;
use crate::http::{Caller, Problem, Result, Seal};
use crate::redis::Context;
use crate::tokens::Scope;

pub struct LimitService {
    pub store: Limits,
    pub timeouts: Timeouts,
    policies: ArcSwap<Policies>,
    /// One for each of Envoy's domains. Only the list of throttled ids shows them.
    envoy_policies: ArcSwap<Vec<Arc<Policy>>>,
    reservation_seal: Seal,
    override_listings: QueryQueue,
}

impl LimitService {
    /// It has no policy until [`Self::replace_policies`].
    pub fn new(context: &Context, timeouts: Timeouts) -> Self {
        Self {
            store: Limits::new(context),
            timeouts,
            policies: ArcSwap::default(),
            envoy_policies: ArcSwap::default(),
            reservation_seal: Seal::new(&context.namespace, "a reservation"),
            override_listings: QueryQueue::new(),
        }
    }

    pub fn replace_policies(&self, policies: Vec<Policy>) {
        self.policies.store(Arc::new(Policies::new(policies)));
    }

    pub fn replace_envoy_policies(&self, policies: Vec<Arc<Policy>>) {
        self.envoy_policies.store(Arc::new(policies));
    }

    /// Those in force now. A request takes them once, so that a reload cannot change them midway.
    pub fn policies(&self) -> Arc<Policies> {
        self.policies.load_full()
    }

    pub async fn hit(&self, permitted: PermittedLimiter, cost: Cost) -> Result<Decision> {
        permitted.check_takes_plain_hits()?;
        let limits = &self.store;
        let hit = Hit { limiter: permitted.limiter, cost: cost.get() };
        let decision = if permitted.is_exempt {
            Decision::exempt(limits, hit)
        } else {
            let evaluation = limits.hit(&hit, self.timeouts.deadline()).await;
            Decision::new(limits, hit, evaluation)?
        };
        if !decision.is_free() {
            decision.record(limits, &permitted.meters);
        }
        Ok(decision)
    }

    /// Charges every check, or none.
    pub async fn check(&self, caller: &Caller, checks: Vec<Check>) -> Result<CheckDecisions> {
        let merged = MergedChecks::new(&self.policies(), caller, checks)?;
        merged.limiters.iter().try_for_each(PermittedLimiter::check_takes_plain_hits)?;
        merged.decide(&self.store, None, self.timeouts.deadline()).await
    }

    pub async fn windows(&self, permitted: &PermittedLimiter) -> Result<LimiterState> {
        if permitted.is_exempt {
            return Ok(self.store.unused(&permitted.limiter));
        }
        Ok(self.store.read(&permitted.limiter, self.timeouts.deadline()).await?)
    }

    /// Records work that is done, whatever the limits say, and returns the windows as they are then.
    pub async fn charge(&self, permitted: &PermittedLimiter, cost: Cost) -> Result<LimiterState> {
        let policy = permitted.policy();
        if policy.timed_windows().is_empty() {
            return Err(Problem::invalid(format!(
                "`{}` has only slots, and no window to charge",
                policy.name
            )));
        }
        if permitted.is_exempt {
            return Ok(self.store.unused(&permitted.limiter));
        }
        Ok(self.store.charge(&permitted.hit(cost), self.timeouts.deadline()).await?)
    }

    /// Gives back the newest hits, and returns the windows as they are then.
    pub async fn refund(
        &self,
        caller: &Caller,
        permitted: &PermittedLimiter,
        cost: Cost,
    ) -> Result<LimiterState> {
        authorize_lowering(caller, &permitted.limiter, "a refund")?;
        if permitted.is_exempt {
            return Ok(self.store.unused(&permitted.limiter));
        }
        Ok(self.store.refund(&permitted.hit(cost), self.timeouts.deadline()).await?)
    }

    /// Forgets the id's hits, its slots and any block. An override stays. With `every_date`, it
    /// forgets the month of each billing date, and not only that of the limiter's own.
    pub async fn reset(
        &self,
        caller: &Caller,
        PermittedLimiter { limiter, .. }: &PermittedLimiter,
        every_date: bool,
    ) -> Result<()> {
        authorize_lowering(caller, limiter, "a reset")?;
        let dates =
            if every_date { BillingDate::all().collect() } else { vec![limiter.plan.month_starts] };
        let entry = audit_entry("reset", caller, limiter);
        let result =
            self.store.reset(limiter, &dates, self.timeouts.deadline()).await.map_err(Into::into);
        entry.finish(&result);
        result
    }
}

/// A period's usage may be billed, and a gateway's token must not be able to wipe it.
fn authorize_lowering(caller: &Caller, limiter: &Limiter, request: &str) -> Result<()> {
    if !limiter.policy.has_periods() {
        return Ok(());
    }
    caller.authorize_scope(Scope::Admin, &format!("{request} under a policy with a `period`"))
}
