//! Every operation on the keys of rate limits.
//!
//! | File | Job |
//! |---|---|
//! | `hit`, `check` | One hit, and several that are all charged or none |
//! | `refund`, `reservations` | Take hits back, and settle and renew reservations |
//! | `terms` | An id's plan and its override |
//! | `usage`, `listing` | The periods of every id, and the scan that finds a page of keys |
//! | `throttled`, `tally` | The lists for operators: who was refused, and which reservations are open |
//! | `overload` | Tells the service's own backlog from a Redis that has stopped |
//! | `calls`, `arguments`, `replies` | The calls of the scripts, what they all take, and their replies |
//! | `target`, `keys` | A limiter's keys, and what reading them shows |

mod arguments;
pub mod calls;
pub mod check;
pub mod hit;
pub mod keys;
pub mod listing;
pub mod overload;
mod refund;
pub mod replies;
pub mod reservations;
pub mod tally;
pub mod target;
pub mod terms;
pub mod throttled;
pub mod usage;

use std::slice;
use std::sync::Arc;

use futures_util::future::try_join_all;
use tokio::time::Instant;

use self::arguments::{Attempt, send};
use self::calls::{Amount, Check, CheckRequest};
use self::check::{Checker, Evaluations};
use self::hit::{HitAnswer, HitBatch, PendingHit};
use self::replies::{Conflict, Keyed, Receipt};
use self::reservations::Reservations;
use self::tally::Tally;
use self::target::{LimiterState, Target};
use self::terms::Terms;
use self::throttled::Throttled;
use super::evaluation::{Evaluation, Verdict};
use super::policy::{Hit, Limiter, is_refused};
use crate::idempotency::KeyedRequest;
use crate::redis::{
    Access, Batcher, CallError, Cause, Context, Result, StoreError, Unreadable, Workload,
};

pub struct Limits {
    pub reservations: Reservations,
    pub terms: Terms,
    pub throttled: Throttled,
    pub tally: Tally,
    pub context: Context,
    hits: Batcher<HitBatch>,
}

impl Limits {
    pub fn new(context: &Context) -> Self {
        Self {
            reservations: Reservations { context: context.clone() },
            terms: Terms { context: context.clone() },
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
        if let Some(mut refusal) =
            Box::pin(self.refusal_despite(&error, hits, None, deadline)).await
        {
            return Ok(refusal.swap_remove(0));
        }
        let Context { redis, namespace, .. } = &self.context;
        Err(overload::attribute_timeout(redis, namespace, hits, start, error))
    }

    /// Charges all of `hits` and opens any reservation, or does nothing. Each evaluation says whether
    /// its own hit fits. No limiter may appear twice.
    pub async fn check(
        &self,
        hits: &[Hit],
        request: CheckRequest<'_>,
        deadline: Instant,
    ) -> Result<Receipt<Evaluations>, Conflict> {
        if hits.is_empty() {
            return Ok(Receipt::new(Vec::new()));
        }
        let start = Instant::now();
        let receipt = Checker { context: &self.context, request }.check(hits, deadline).await?;
        // The hits that failed share one error.
        let Some(Err(error)) = receipt.value.iter().find(|result| result.is_err()).cloned() else {
            return Ok(receipt);
        };
        let looking = Box::pin(self.refusal_despite(&error, hits, request.key, deadline));
        if let Some(refusal) = looking.await {
            return Ok(Receipt::new(refusal.into_iter().map(Ok).collect()));
        }
        let Context { redis, namespace, .. } = &self.context;
        let error = overload::attribute_timeout(redis, namespace, hits, start, error);
        let results = receipt.value.into_iter().map(|result| result.map_err(|_| error.clone()));
        Ok(Receipt::new(results.collect()))
    }

    pub async fn read(&self, target: &Target, deadline: Instant) -> Result<LimiterState> {
        let _admission = self.context.redis.admit(Workload::Checks, 1)?;
        let prepare = |attempt| calls::read(&self.context, target, attempt);
        let reply = send(&self.context, Access::Read, prepare, deadline).await;
        let state = reply.and_then(|reply| replies::state(&target.policy, reply));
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
    pub async fn charge(
        &self,
        hit: &Hit,
        key: Option<&KeyedRequest>,
        deadline: Instant,
    ) -> Result<Keyed<LimiterState>> {
        let check = &Check::new(&self.context.namespace, hit);
        let _admission = self.context.redis.admit(Workload::Checks, 1)?;
        let prepare = |attempt| calls::charge(&self.context, Amount { check, key }, attempt);
        let reply = send(&self.context, Access::Write, prepare, deadline).await?;
        replies::keyed(reply, |reply| replies::state(&hit.limiter.policy, reply))
    }

    /// Takes back the newest hits, up to the hit's cost.
    pub async fn refund(
        &self,
        hit: &Hit,
        key: Option<&KeyedRequest>,
        deadline: Instant,
    ) -> Result<Keyed<LimiterState>> {
        let check = &Check::new(&self.context.namespace, hit);
        let _admission = self.context.redis.admit(Workload::Checks, 1)?;
        refund::refund(&self.context, Amount { check, key }, None, deadline).await
    }

    /// Forgets the hits, the open reservations and any block. Finished periods and the id's terms stay.
    pub async fn reset(&self, target: &Target, deadline: Instant) -> Result<()> {
        let _admission = self.context.redis.admit(Workload::Checks, 1)?;
        let prepare = |attempt| calls::reset(&self.context, target, attempt);
        replies::done(send(&self.context, Access::Write, prepare, deadline).await?)
    }

    /// Sends the notes for operators that are still waiting, as a process ends.
    pub async fn flush(&self, deadline: Instant) {
        tokio::join!(self.throttled.flush(deadline), self.tally.flush(deadline));
    }

    async fn submit(&self, hit: &Hit, deadline: Instant) -> Result<Evaluation> {
        let redis = &self.context.redis;
        let _admission = overload::admit(redis, slice::from_ref(hit), 1, deadline).await?;
        let mut attempt = Attempt { now: self.context.clock.now(), every_date: false };
        loop {
            match self.hits.submit(PendingHit::new(&self.context, hit, attempt), deadline).await {
                Ok((_, HitAnswer::Decided(evaluation))) => return Ok(evaluation),
                Ok((_, HitAnswer::Unreadable)) => return Err(Unreadable::Malformed.into()),
                Ok((_, HitAnswer::WrongDay { now })) => attempt.now = now,
                Ok((_, HitAnswer::NeedsEveryDate)) => attempt.every_date = true,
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
        key: Option<&KeyedRequest>,
        deadline: Instant,
    ) -> Option<Vec<Evaluation>> {
        let StoreError::Redis(CallError::NotApplied(Cause::Full | Cause::CannotSave(_))) = error
        else {
            return None;
        };
        let context = &self.context;
        let looks = hits.iter().map(async |hit| {
            let check = &Check::new(&context.namespace, hit);
            let prepare = |attempt| calls::look(context, Amount { check, key }, attempt);
            let reply = send(context, Access::Read, prepare, deadline).await?;
            replies::look(&hit.limiter.policy, reply)
        });
        let evaluations = try_join_all(looks).await.ok()?;
        let policies = hits.iter().map(|hit| hit.limiter.policy.as_ref());
        let are_over = evaluations.iter().map(|evaluation| evaluation.verdict != Verdict::Admitted);
        is_refused(policies.zip(are_over)).then_some(evaluations)
    }
}
