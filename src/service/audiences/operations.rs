//! Marks and queries: picks their days, and bounds their time.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::cursor::ListCursor;
use super::types::{ActorPage, RetentionRequest, RetentionTable, StepCount};
use crate::domain::audiences::{
    Activity, Calendar, Cohorts, Expression, Funnel, InvalidQuery, OrderedFunnel, Query,
};
use crate::domain::bounds::DAYS_MAX;
use crate::redis::{CallError, Cause};
use crate::service::access::Caller;
use crate::service::budget::{ReplyBudget, Reserved};
use crate::service::deadline::deadline_after;
use crate::service::error::{Result, ServiceError};
use crate::service::reply_size;
use crate::service::validate::{Batch, within};
use crate::store::Store;
use crate::store::audiences::{Answer, RefusedActivity, RunningQuery};
use crate::store::error::StoreError;

pub struct AudienceService {
    store: Arc<Store>,
    /// Queries take far longer than other requests, so they have a deadline of their own.
    query_timeout: Duration,
    replies: ReplyBudget,
}

impl AudienceService {
    pub(in crate::service) fn new(store: Arc<Store>, query_timeout: Duration) -> Self {
        Self { store, query_timeout, replies: ReplyBudget::new() }
    }

    pub async fn mark(&self, caller: &Caller, activity: Activity, deadline: Instant) -> Result<()> {
        let calendar = &caller.rules().calendar;
        let set = self.store.audiences.marks.set(calendar, vec![activity], deadline).await?;
        set.map_err(|refused| refused.cause.into())
    }

    pub async fn is_marked(
        &self,
        caller: &Caller,
        activity: Activity,
        deadline: Instant,
    ) -> Result<bool> {
        let calendar = &caller.rules().calendar;
        Ok(self.store.audiences.actors.is_marked(calendar, activity, deadline).await??)
    }

    pub async fn unmark(
        &self,
        caller: &Caller,
        activity: Activity,
        deadline: Instant,
    ) -> Result<()> {
        let calendar = &caller.rules().calendar;
        Ok(self.store.audiences.actors.unmark(calendar, activity, deadline).await??)
    }

    /// Returns the number of marks in the batch. One that is outside retention refuses them all.
    pub async fn mark_batch(
        &self,
        caller: &Caller,
        activities: Batch<Activity>,
        deadline: Instant,
    ) -> Result<usize> {
        let calendar = &caller.rules().calendar;
        let activities = activities.into_items();
        let count = activities.len();
        match self.store.audiences.marks.set(calendar, activities, deadline).await? {
            Ok(()) => Ok(count),
            Err(RefusedActivity { position, cause }) => {
                Err(ServiceError::OutsideRetention(format!("at `marks[{position}]`: {cause}")))
            }
        }
    }

    pub async fn count(&self, caller: &Caller, audience: Expression) -> Result<Answer<u64>> {
        let Answer { found: steps, unseen } = self.funnel(caller, &[audience]).await?;
        Ok(Answer { found: steps[0].count, unseen })
    }

    pub async fn funnel(
        &self,
        caller: &Caller,
        steps: &[Expression],
    ) -> Result<Answer<Vec<StepCount>>> {
        let calendar = &caller.rules().calendar;
        let compile = |now| Funnel::new(steps, calendar, calendar.zone.day_of(now), now);
        let (running, funnel) = self.start(compile, self.deadline()).await?;

        let Answer { found: funnel, unseen } = self.run(calendar, funnel, running).await?;
        Ok(Answer { found: StepCount::all(funnel.counts()), unseen })
    }

    pub async fn ordered_funnel(
        &self,
        caller: &Caller,
        steps: &[Expression],
    ) -> Result<Answer<Vec<StepCount>>> {
        let calendar = &caller.rules().calendar;
        let compile = |now| OrderedFunnel::new(steps, calendar, now);
        let (running, funnel) = self.start(compile, self.deadline()).await?;

        let Answer { found: funnel, unseen } = self.run(calendar, funnel, running).await?;
        Ok(Answer { found: StepCount::all(funnel.counts()), unseen })
    }

    pub async fn list(
        &self,
        caller: &Caller,
        audience: Expression,
        cursor: Option<ListCursor>,
    ) -> Result<Answer<ActorPage>> {
        let calendar = &caller.rules().calendar;
        let steps = [audience];
        let today_at =
            |now| cursor.map_or_else(|| calendar.zone.day_of(now), |cursor| cursor.today);
        let compile = |now| Funnel::new(&steps, calendar, today_at(now), now);
        let (running, funnel) = self.start(compile, self.deadline()).await?;
        let today = today_at(running.now.time);

        let first = cursor.map(|cursor| cursor.start);
        let listed = self.store.audiences.queries.list(calendar, funnel, first, running).await;
        let Answer { found: page, unseen } = listed.map_err(|error| self.explain(error))??;
        let next = page.next.map(|start| ListCursor { today, start });
        Ok(Answer { found: ActorPage { actors: page.actors, next }, unseen })
    }

    pub async fn retention(
        &self,
        caller: &Caller,
        request: RetentionRequest,
    ) -> Result<Reserved<Answer<RetentionTable>>> {
        let days = within("days", request.days, 1..=DAYS_MAX.into())?;
        let calendar = &caller.rules().calendar;
        let range_at =
            |now| calendar.range(request.from, request.to, calendar.zone.day_of(now), now);
        let deadline = self.deadline();
        // The reply's memory is reserved first, so that a query which waits for it does not hold a
        // place among the running queries.
        let expected = range_at(self.store.clock.now());
        let rows = expected.map_or(0, |(from, to)| from.through(to).count());
        let bytes = reply_size::of_values(rows * usize::from(days));
        let reservation = self.replies.reserve(bytes, deadline).await?;

        let (running, range) = self.start(range_at, deadline).await?;
        let today = calendar.zone.day_of(running.now.time);
        let cohorts = Cohorts::new(&request.cohort, &request.returned, range, days, today);
        let Answer { found: cohorts, unseen } = self.run(calendar, cohorts, running).await?;
        let table = RetentionTable { cohorts: cohorts.into_cohorts(), days };
        Ok(reservation.holding(Answer { found: table, unseen }))
    }

    /// Starts a query, and has `pick_days` work out its days at Redis's time.
    async fn start<T>(
        &self,
        pick_days: impl Fn(Timestamp) -> Result<T, InvalidQuery>,
        deadline: Instant,
    ) -> Result<(RunningQuery<'_>, T)> {
        // A malformed query is refused without waiting, but only Redis may say that a day is gone.
        if let Err(InvalidQuery::Invalid(cause)) = pick_days(self.store.clock.now()) {
            return Err(ServiceError::Invalid(cause));
        }
        let started = self.store.audiences.queries.start(deadline).await;
        let running = started.map_err(|error| self.explain(error))?;
        let picked = pick_days(running.now.time)?;
        Ok((running, picked))
    }

    async fn run<Q: Query>(
        &self,
        calendar: &Calendar,
        query: Q,
        running: RunningQuery<'_>,
    ) -> Result<Answer<Q>> {
        let answer = self.store.audiences.queries.run(calendar, query, running).await;
        Ok(answer.map_err(|error| self.explain(error))??)
    }

    fn deadline(&self) -> Instant {
        deadline_after(Instant::now(), self.query_timeout)
    }

    /// Queries have a queue and a timeout of their own, so the ordinary messages would mislead.
    fn explain(&self, error: StoreError) -> ServiceError {
        match error {
            StoreError::Redis(CallError::NotApplied(Cause::Overloaded)) => {
                ServiceError::Overloaded("too many audience queries are in progress".into())
            }
            StoreError::Redis(CallError::NotApplied(Cause::Timeout)) => {
                ServiceError::StoreUnavailable(format!(
                    "the query did not finish in {} ms: Redis is slow, or it needs a longer \
                 --query-timeout-ms",
                    self.query_timeout.as_millis()
                ))
            }
            other => other.into(),
        }
    }
}
