//! Every operation on the keys of rate limits.
//!
//! | File | Job |
//! |---|---|
//! | `hit`, `check` | One hit, and several that are all charged or none |
//! | `refund`, `reservations`, `overrides` | Take hits back, settle and renew reservations, and keep an id's own limits |
//! | `throttled`, `tally` | The lists for operators: who was refused, and which reservations are open |
//! | `overload` | Tells the service's own backlog from a Redis that has stopped |
//! | `calls`, `replies` | The arguments and the replies of the scripts |
//! | `target`, `keys` | A limiter's keys, and what reading them shows |

pub mod calls;
pub mod check;
pub mod hit;
pub mod keys;
pub mod overload;
pub mod overrides;
mod refund;
pub mod replies;
pub mod reservations;
pub mod tally;
pub mod target;
pub mod throttled;

use std::collections::BTreeSet;
use std::slice;
use std::sync::Arc;

use futures_util::future::try_join_all;
use jiff::Timestamp;
use tokio::time::Instant;

use self::calls::{Check, NewReservation};
use self::check::Checker;
use self::hit::{HitAnswer, HitBatch, PendingHit};
use self::keys::LimiterKeys;
use self::overrides::Overrides;
use self::reservations::Reservations;
use self::tally::Tally;
use self::target::{LimiterState, Target};
use self::throttled::Throttled;
use super::evaluation::{Evaluation, Verdict};
use super::policy::{Hit, Limiter, is_refused};
use super::window::BillingDate;
use crate::redis::{
    Access, Batcher, Call, CallError, Cause, Channel, Context, Result, StoreError, Unreadable,
    Workload, call_on_its_day,
};

pub struct Limits {
    pub reservations: Reservations,
    pub overrides: Overrides,
    pub throttled: Throttled,
    pub tally: Tally,
    pub context: Context,
    hits: Batcher<HitBatch>,
}

impl Limits {
    pub fn new(context: &Context) -> Self {
        Self {
            reservations: Reservations { context: context.clone() },
            overrides: Overrides { context: context.clone() },
            throttled: Throttled::start(context),
            tally: Tally::start(context),
            context: context.clone(),
            hits: Batcher::new(Arc::clone(&context.redis), HitBatch),
        }
    }

    /// Charges the hit to every window of its limiter, or to none.
    pub async fn hit(&self, hit: &Hit, deadline: Instant) -> Result<Evaluation> {
        let start = Instant::now();
        let error = match self.submit(hit, deadline).await {
            Ok(evaluation) => return Ok(evaluation),
            Err(error) => error,
        };
        let hits = slice::from_ref(hit);
        if let Some(mut refusal) = Box::pin(self.refusal_despite(&error, hits, deadline)).await {
            return Ok(refusal.swap_remove(0));
        }
        let Context { redis, namespace, .. } = &self.context;
        Err(overload::attribute_timeout(redis, namespace, hits, start, error))
    }

    /// Charges all of `hits` and opens any `reservation`, or does nothing. Each evaluation says
    /// whether its own hit fits. No limiter may appear twice.
    pub async fn check(
        &self,
        hits: &[Hit],
        reservation: Option<NewReservation>,
        deadline: Instant,
    ) -> Vec<Result<Evaluation>> {
        if hits.is_empty() {
            return Vec::new();
        }
        let start = Instant::now();
        let results = Checker { context: &self.context, reservation }.check(hits, deadline).await;
        // The hits that failed share one error.
        let Some(Err(error)) = results.iter().find(|result| result.is_err()).cloned() else {
            return results;
        };
        if let Some(refusal) = Box::pin(self.refusal_despite(&error, hits, deadline)).await {
            return refusal.into_iter().map(Ok).collect();
        }
        let Context { redis, namespace, .. } = &self.context;
        let error = overload::attribute_timeout(redis, namespace, hits, start, error);
        results.into_iter().map(|result| result.map_err(|_| error.clone())).collect()
    }

    pub async fn read(&self, limiter: &Limiter, deadline: Instant) -> Result<LimiterState> {
        let target = Target::new(&self.context.namespace, limiter);
        let prepare = |now| calls::read(&self.context, &target, now);
        let state = self.run(Access::Read, &target, prepare, deadline).await;
        state.map_err(StoreError::into_not_applied)
    }

    /// What a limiter that has no keys would show.
    pub fn unused(&self, limiter: &Limiter) -> LimiterState {
        LimiterState::unused(
            &Target::new(&self.context.namespace, limiter),
            self.context.clock.now(),
        )
    }

    /// Charges the hit whether or not it fits.
    pub async fn charge(&self, hit: &Hit, deadline: Instant) -> Result<LimiterState> {
        let check = Check::new(&self.context.namespace, hit);
        let prepare = |now| calls::charge(&self.context, &check, now);
        self.run(Access::Write, &check.target, prepare, deadline).await
    }

    /// Takes back the newest hits, up to the hit's cost.
    pub async fn refund(&self, hit: &Hit, deadline: Instant) -> Result<LimiterState> {
        let check = Check::new(&self.context.namespace, hit);
        let _admission = self.context.redis.admit(Workload::Checks, 1)?;
        refund::refund(&self.context, &check, None, deadline).await
    }

    /// Forgets the hits, the open reservations and any block, and leaves an override in place. Of
    /// the months, it forgets those that begin on `dates`.
    pub async fn reset(
        &self,
        limiter: &Limiter,
        dates: &[BillingDate],
        deadline: Instant,
    ) -> Result<()> {
        let redis = &self.context.redis;
        let keys = LimiterKeys::new(&self.context.namespace, limiter);
        let mut names = BTreeSet::from([keys.open_reservations(), keys.refundable_charges()]);
        for window in &limiter.policy.windows {
            names.extend(dates.iter().map(|&date| keys.window(window.span, date)));
        }
        let call = redis.command("UNLINK", &keys.block()).arg(names).channel(Channel::CheckWrites);
        let _admission = redis.admit(Workload::Checks, 1)?;
        redis.call(Access::Write, call, deadline).await?;
        Ok(())
    }

    /// Sends the notes for operators that are still waiting, as a process ends.
    pub async fn flush(&self, deadline: Instant) {
        tokio::join!(self.throttled.flush(deadline), self.tally.flush(deadline));
    }

    async fn submit(&self, hit: &Hit, deadline: Instant) -> Result<Evaluation> {
        let redis = &self.context.redis;
        let _admission = overload::admit(redis, slice::from_ref(hit), 1, deadline).await?;
        let mut now = self.context.clock.now();
        loop {
            match self.hits.submit(PendingHit::new(&self.context, hit, now), deadline).await {
                Ok((_, HitAnswer::Decided(evaluation))) => return Ok(evaluation),
                Ok((_, HitAnswer::Unreadable)) => return Err(Unreadable::Malformed.into()),
                Ok((_, HitAnswer::WrongDay { now: redis_time })) => now = redis_time,
                // A cost of 0 writes nothing, so it is safe to repeat whatever became of the call.
                Err(error) if hit.cost == 0 => return Err(error.into_not_applied().into()),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// A Redis that is out of memory or of disk can still be read. So an id that is over its limit
    /// stays refused, even where a failure would let it through. `None` unless the hits are refused.
    async fn refusal_despite(
        &self,
        error: &StoreError,
        hits: &[Hit],
        deadline: Instant,
    ) -> Option<Vec<Evaluation>> {
        let StoreError::Redis(CallError::NotApplied(Cause::Full | Cause::CannotSave(_))) = error
        else {
            return None;
        };
        let context = &self.context;
        let looks = hits.iter().map(async |hit| {
            let check = Check::new(&context.namespace, hit);
            let prepare = |now| calls::look(context, &check, now);
            let (reply, now) = call_on_its_day(context, Access::Read, prepare, deadline).await?;
            replies::look(&check.target, reply, now)
        });
        let evaluations = try_join_all(looks).await.ok()?;
        let policies = hits.iter().map(|hit| hit.limiter.policy.as_ref());
        let are_over = evaluations.iter().map(|evaluation| evaluation.verdict != Verdict::Admitted);
        is_refused(policies.zip(are_over)).then_some(evaluations)
    }

    /// Runs a script that replies with the limiter's state.
    async fn run(
        &self,
        access: Access,
        target: &Target,
        prepare: impl Fn(Timestamp) -> Call,
        deadline: Instant,
    ) -> Result<LimiterState> {
        let _admission = self.context.redis.admit(Workload::Checks, 1)?;
        let (reply, now) = call_on_its_day(&self.context, access, prepare, deadline).await?;
        replies::state(target, reply, now)
    }
}
