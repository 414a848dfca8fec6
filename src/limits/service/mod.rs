//! Checks a request about limits, and decides what its caller is told. This file has the operations on one
//! limiter: hits, windows, charges, refunds and resets.
//!
//! | File | Job |
//! |---|---|
//! | `checks`, `reservations` | Several hits that are all charged or none, and those that are settled later |
//! | `reservation_token` | What a caller holds of a reservation |
//! | `terms` | An id's plan and its override |
//! | `lists` | The lists for operators |
//! | `decision` | Allows for exemptions, shadow mode and outages |
//! | `permitted` | The policies in force, and a limiter that the caller may use |
//! | `subject` | The counts that `/window` and a reset are about, which may be Envoy's |

pub mod checks;
pub mod decision;
mod lists;
pub mod permitted;
mod reservation_token;
pub mod reservations;
pub mod subject;
pub mod terms;

use std::sync::Arc;

use arc_swap::ArcSwap;
use serde::Serialize;

use self::checks::{Check, CheckDecisions, MergedChecks};
use self::decision::Decision;
use self::permitted::{Cost, PermittedLimiter, Policies};
use self::subject::{EnvoyDomain, Subject};
use super::policy::{Hit, Policy};
use super::store::Limits;
use super::store::calls::CheckRequest;
use super::store::replies::Receipt;
use super::store::target::LimiterState;
use crate::budget::QueryQueue;
use crate::deadline::Timeouts;
use crate::digest::Digest;
use crate::http::audit::AuditEntry;
use crate::http::{Caller, CallerKey, Code, Problem, Result, Seal};
use crate::idempotency::KeyedRequest;
use crate::redis::Context;
use crate::tokens::Scope;

pub struct LimitService {
    pub store: Limits,
    pub timeouts: Timeouts,
    /// How long an idempotency key is remembered, unless its request says.
    idempotency_seconds: u32,
    policies: ArcSwap<Policies>,
    envoy_domains: ArcSwap<Vec<EnvoyDomain>>,
    reservation_seal: Seal,
    listings: QueryQueue,
}

impl LimitService {
    /// It has no policy until [`Self::replace_policies`].
    pub fn new(context: &Context, timeouts: Timeouts, idempotency_seconds: u32) -> Self {
        Self {
            store: Limits::new(context),
            timeouts,
            idempotency_seconds,
            policies: ArcSwap::default(),
            envoy_domains: ArcSwap::default(),
            reservation_seal: Seal::new(&context.namespace, "a reservation"),
            listings: QueryQueue::new(),
        }
    }

    pub fn replace_policies(&self, policies: Vec<Policy>) {
        self.policies.store(Arc::new(Policies::new(policies)));
    }

    pub fn replace_envoy_domains(&self, domains: Vec<EnvoyDomain>) {
        self.envoy_domains.store(Arc::new(domains));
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

    /// As [`Self::hit`], but it shares no call with other hits, since it has a marker to keep.
    pub async fn keyed_hit(
        &self,
        permitted: PermittedLimiter,
        cost: Cost,
        key: CallerKey,
    ) -> Result<CheckDecisions> {
        self.decide("hit", MergedChecks::of_one(permitted, cost), Some(key)).await
    }

    /// Charges every check, or none.
    pub async fn check(
        &self,
        caller: &Caller,
        checks: Vec<Check>,
        key: Option<CallerKey>,
    ) -> Result<CheckDecisions> {
        self.decide("check", MergedChecks::new(&self.policies(), caller, checks)?, key).await
    }

    pub async fn windows(&self, subject: &Subject) -> Result<LimiterState> {
        if subject.is_exempt {
            return Ok(LimiterState::unused(&subject.target, self.store.context.clock.now()));
        }
        Ok(self.store.read(&subject.target, self.timeouts.deadline()).await?)
    }

    /// Records work that is done, whatever the limits say, and returns the windows as they are then.
    pub async fn charge(
        &self,
        permitted: &PermittedLimiter,
        cost: Cost,
        key: Option<CallerKey>,
    ) -> Result<Receipt<LimiterState>> {
        let policy = permitted.policy();
        if policy.timed_windows().is_empty() {
            return Err(Problem::invalid(format!(
                "`{}` has only slots, and no window to charge",
                policy.name
            )));
        }
        if permitted.is_exempt {
            return Ok(Receipt::new(self.store.unused(&permitted.limiter)));
        }
        let key = self.keyed(key, || ("charge", permitted.identity(), cost.get()));
        let hit = permitted.hit(cost);
        self.store.charge(&hit, key.as_ref(), self.timeouts.deadline()).await?.map_err(key_reused)
    }

    /// Gives back the newest hits, and returns the windows as they are then.
    pub async fn refund(
        &self,
        caller: &Caller,
        permitted: &PermittedLimiter,
        cost: Cost,
        key: Option<CallerKey>,
    ) -> Result<Receipt<LimiterState>> {
        authorize_lowering(caller, permitted.policy(), "a refund")?;
        if permitted.is_exempt {
            return Ok(Receipt::new(self.store.unused(&permitted.limiter)));
        }
        let key = self.keyed(key, || ("refund", permitted.identity(), cost.get()));
        let hit = permitted.hit(cost);
        self.store.refund(&hit, key.as_ref(), self.timeouts.deadline()).await?.map_err(key_reused)
    }

    /// Forgets the id's hits, its slots and any block. Its finished periods and its terms stay.
    pub async fn reset(&self, caller: &Caller, subject: &Subject) -> Result<()> {
        let Subject { target, stored_id, .. } = subject;
        authorize_lowering(caller, &target.policy, "a reset")?;
        let entry = AuditEntry::of_limiter("reset", caller, &target.policy.name, stored_id);
        let result = self.store.reset(target, self.timeouts.deadline()).await.map_err(Into::into);
        entry.finish(&result);
        result
    }

    /// `route` keeps one route's key from being taken for another's.
    async fn decide(
        &self,
        route: &str,
        merged: MergedChecks,
        key: Option<CallerKey>,
    ) -> Result<CheckDecisions> {
        merged.limiters.iter().try_for_each(PermittedLimiter::check_takes_plain_hits)?;
        let key = self.keyed(key, || (route, merged.identity()));
        let request = CheckRequest { reservation: None, key: key.as_ref() };
        merged.decide(&self.store, request, self.timeouts.deadline()).await?.map_err(key_reused)
    }

    /// `identity` gives all that tells the request from any other.
    fn keyed<T: Serialize>(
        &self,
        key: Option<CallerKey>,
        identity: impl FnOnce() -> T,
    ) -> Option<KeyedRequest> {
        let key = key?.stored(self.idempotency_seconds);
        let request = rmp_serde::to_vec(&identity()).expect("a request is plain data");
        Some(KeyedRequest::new(key, Digest::of(request)))
    }
}

fn key_reused<Conflict>(_: Conflict) -> Problem {
    Code::IdempotencyMismatch
        .because("this idempotency key was used for another request about this id")
}

/// A period's usage may be billed, and a gateway's token must not be able to wipe it.
fn authorize_lowering(caller: &Caller, policy: &Policy, request: &str) -> Result<()> {
    if !policy.has_periods() {
        return Ok(());
    }
    caller.authorize_scope(Scope::Admin, &format!("{request} under a policy with a `period`"))
}
