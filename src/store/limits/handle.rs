//! Every operation on rate limits.

use std::collections::BTreeSet;
use std::slice;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;

use super::backlog;
use super::check::Checker;
use super::hit::{HitAnswer, HitBatch, PendingHit};
use super::overrides::Overrides;
use super::protocol::calls::{self, Check, NewReservation};
use super::protocol::replies;
use super::reservations::Reservations;
use super::state::LimiterState;
use super::tally::Tally;
use super::target::Target;
use super::throttled::Throttled;
use crate::domain::codec::Unreadable;
use crate::domain::limits::{BillingDate, Evaluation, Hit, Limiter};
use crate::redis::{Access, Batcher, Call, Workload};
use crate::store::context::Context;
use crate::store::error::{Result, StoreError};
use crate::store::today::call_on_its_day;

pub struct Limits {
    pub reservations: Reservations,
    pub overrides: Overrides,
    pub throttled: Arc<Throttled>,
    pub tally: Arc<Tally>,
    context: Context,
    hits: Batcher<HitBatch>,
}

impl Limits {
    pub(in crate::store) fn new(context: &Context) -> Self {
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
        let result = self.submit(hit, deadline).await;
        let Context { redis, keys, .. } = &self.context;
        let hits = slice::from_ref(hit);
        result.map_err(|error| backlog::attribute_timeout(redis, keys, hits, start, error))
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
        let Context { redis, keys, .. } = &self.context;
        let error = backlog::attribute_timeout(redis, keys, hits, start, error);
        results.into_iter().map(|result| result.map_err(|_| error.clone())).collect()
    }

    pub async fn read(&self, limiter: &Limiter, deadline: Instant) -> Result<LimiterState> {
        let target = Target::new(&self.context.keys, limiter);
        let prepare = |now| calls::read(&self.context, &target, now);
        let state = self.run(Access::Read, &target, prepare, deadline).await;
        state.map_err(StoreError::into_not_applied)
    }

    /// What a limiter that has no keys would show.
    pub fn unused(&self, limiter: &Limiter) -> LimiterState {
        LimiterState::unused(&Target::new(&self.context.keys, limiter), self.context.clock.now())
    }

    /// Charges the hit whether or not it fits.
    pub async fn charge(&self, hit: &Hit, deadline: Instant) -> Result<LimiterState> {
        let check = Check::new(&self.context.keys, hit);
        let prepare = |now| calls::charge(&self.context, &check, now);
        self.run(Access::Write, &check.target, prepare, deadline).await
    }

    /// Takes back the newest hits, up to the hit's cost.
    pub async fn refund(&self, hit: &Hit, deadline: Instant) -> Result<LimiterState> {
        let check = Check::new(&self.context.keys, hit);
        let prepare = |now| calls::refund(&self.context, &check, None, now);
        self.run(Access::Write, &check.target, prepare, deadline).await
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
        let keys = self.context.keys.limiter(limiter);
        let mut names = BTreeSet::from([keys.open_reservations(), keys.claims()]);
        for window in &limiter.policy.windows {
            names.extend(dates.iter().map(|&date| keys.window(window.span, date)));
        }
        let call = redis.command("UNLINK", &keys.block()).arg(names).workload(Workload::Checks);
        let _admission = redis.admit(Workload::Checks, 1)?;
        redis.call(Access::Write, call, deadline).await?;
        Ok(())
    }

    /// Sends the notes for operators that are still waiting, as a process ends.
    pub async fn flush(&self, deadline: Instant) {
        tokio::join!(self.throttled.send(deadline), self.tally.send(deadline));
    }

    async fn submit(&self, hit: &Hit, deadline: Instant) -> Result<Evaluation> {
        let redis = &self.context.redis;
        let _admission = backlog::admit(redis, slice::from_ref(hit), 1, deadline).await?;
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
