//! Marks and queries: picks their days, and bounds their time.

use std::sync::Arc;

use arc_swap::ArcSwap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::cohorts::{Cohort, Cohorts};
use super::days::{Calendar, InvalidQuery, OutsideRetention};
use super::event::{Activity, Event};
use super::funnel::{Funnel, OrderedFunnel};
use super::query::{Expression, Query};
use super::store::Audiences;
use super::store::keys::Position;
use super::store::marks::{Refusal, RefusedActivity};
use super::store::queries::{Answer, RunningQuery};
use crate::bounds::{DAYS_MAX, EVENT_NAMES_MAX};
use crate::calendar::Day;
use crate::clock::Clock;
use crate::deadline::Timeouts;
use crate::http::{
    Batch, Budgeted, Code, Page, Problem, REPLY_BYTES_PER_VALUE, ReplyBudget, Result, Seal, within,
};
use crate::redis::{CallError, Cause, Context, StoreError};

pub struct AudienceService {
    store: Audiences,
    clock: Clock,
    timeouts: Timeouts,
    calendar: ArcSwap<Calendar>,
    cursor_seal: Seal,
    replies: ReplyBudget,
}

impl AudienceService {
    pub fn new(context: &Context, timeouts: Timeouts) -> Self {
        Self {
            store: Audiences::new(context),
            clock: context.clock.clone(),
            timeouts,
            calendar: ArcSwap::default(),
            cursor_seal: Seal::new(&context.namespace, "actors of an audience"),
            replies: ReplyBudget::new(),
        }
    }

    pub fn replace_calendar(&self, calendar: Calendar) {
        self.calendar.store(Arc::new(calendar));
    }

    pub async fn mark(&self, activity: Activity) -> Result<()> {
        let calendar = &self.calendar.load_full();
        let set = self.store.marks.set(calendar, vec![activity], self.timeouts.deadline()).await?;
        set.map_err(|refused| explain_refusal(refused.cause, ""))
    }

    pub async fn is_marked(&self, activity: Activity) -> Result<bool> {
        let calendar = &self.calendar.load_full();
        Ok(self.store.actors.is_marked(calendar, activity, self.timeouts.deadline()).await??)
    }

    pub async fn unmark(&self, activity: Activity) -> Result<()> {
        let calendar = &self.calendar.load_full();
        Ok(self.store.actors.unmark(calendar, activity, self.timeouts.deadline()).await??)
    }

    /// Returns the number of marks in the batch. One that is refused refuses them all.
    pub async fn mark_batch(&self, activities: Batch<Activity>) -> Result<usize> {
        let calendar = &self.calendar.load_full();
        let activities = activities.into_items();
        let count = activities.len();
        match self.store.marks.set(calendar, activities, self.timeouts.deadline()).await? {
            Ok(()) => Ok(count),
            Err(RefusedActivity { position, cause }) => {
                Err(explain_refusal(cause, &format!("at `marks[{position}]`: ")))
            }
        }
    }

    pub async fn count(&self, audience: Expression) -> Result<Answer<u64>> {
        let Answer { found: steps, unseen } = self.funnel(&[audience]).await?;
        Ok(Answer { found: steps[0].count, unseen })
    }

    pub async fn funnel(&self, steps: &[Expression]) -> Result<Answer<Vec<StepCount>>> {
        let calendar = &self.calendar.load_full();
        let compile = |now| Funnel::new(steps, calendar, calendar.zone.day_of(now), now);
        let (running, funnel) = self.start(compile, self.timeouts.query_deadline()).await?;

        let Answer { found: funnel, unseen } = self.run(calendar, funnel, running).await?;
        Ok(Answer { found: StepCount::all(funnel.counts()), unseen })
    }

    pub async fn ordered_funnel(&self, steps: &[Expression]) -> Result<Answer<Vec<StepCount>>> {
        let calendar = &self.calendar.load_full();
        let compile = |now| OrderedFunnel::new(steps, calendar, now);
        let (running, funnel) = self.start(compile, self.timeouts.query_deadline()).await?;

        let Answer { found: funnel, unseen } = self.run(calendar, funnel, running).await?;
        Ok(Answer { found: StepCount::all(funnel.counts()), unseen })
    }

    pub async fn list(
        &self,
        audience: Expression,
        cursor: Option<&str>,
    ) -> Result<Answer<Page<String>>> {
        let cursor: Option<ListCursor> = self.cursor_seal.read_cursor(cursor)?;
        let calendar = &self.calendar.load_full();
        let steps = [audience];
        let today_at =
            |now| cursor.map_or_else(|| calendar.zone.day_of(now), |cursor| cursor.today);
        let compile = |now| Funnel::new(&steps, calendar, today_at(now), now);
        let (running, funnel) = self.start(compile, self.timeouts.query_deadline()).await?;
        let today = today_at(running.now.time);

        let first = cursor.map(|cursor| cursor.start);
        let listed = self.store.queries.list(calendar, funnel, first, running).await;
        let Answer { found: page, unseen } = listed.map_err(|error| self.explain(error))??;
        let cursor = page.next.map(|start| self.cursor_seal.write(&ListCursor { today, start }));
        Ok(Answer { found: Page { items: page.actors, cursor }, unseen })
    }

    pub async fn retention(
        &self,
        request: RetentionRequest,
    ) -> Result<Budgeted<Answer<RetentionTable>>> {
        let days = within("days", request.days, 1..=DAYS_MAX.into())?;
        let calendar = &self.calendar.load_full();
        let range_at =
            |now| calendar.range(request.from, request.to, calendar.zone.day_of(now), now);
        let deadline = self.timeouts.query_deadline();
        // The reply's memory is reserved first, so that a query which waits for it does not hold a
        // place among the running queries.
        let expected = range_at(self.clock.now());
        let rows = expected.map_or(0, |(from, to)| from.through(to).count());
        let bytes = rows * usize::from(days) * REPLY_BYTES_PER_VALUE;
        let room = self.replies.reserve(bytes, deadline).await?;

        let (running, range) = self.start(range_at, deadline).await?;
        let today = calendar.zone.day_of(running.now.time);
        let cohorts = Cohorts::new(&request.cohort, &request.returned, range, days, today);
        let Answer { found: cohorts, unseen } = self.run(calendar, cohorts, running).await?;
        let table = RetentionTable { cohorts: cohorts.into_cohorts(), days };
        Ok(room.holding(Answer { found: table, unseen }))
    }

    /// Starts a query, and has `pick_days` work out its days at Redis's time.
    async fn start<T>(
        &self,
        pick_days: impl Fn(Timestamp) -> Result<T, InvalidQuery>,
        deadline: Instant,
    ) -> Result<(RunningQuery, T)> {
        // A malformed query is refused without waiting, but only Redis may say that a day is gone.
        if let Err(InvalidQuery::Invalid(cause)) = pick_days(self.clock.now()) {
            return Err(Problem::invalid(cause));
        }
        let started = self.store.queries.start(deadline).await;
        let running = started.map_err(|error| self.explain(error))?;
        let picked = pick_days(running.now.time)?;
        Ok((running, picked))
    }

    async fn run<Q: Query>(
        &self,
        calendar: &Calendar,
        query: Q,
        running: RunningQuery,
    ) -> Result<Answer<Q>> {
        let answer = self.store.queries.run(calendar, query, running).await;
        Ok(answer.map_err(|error| self.explain(error))??)
    }

    /// Queries have a queue and a timeout of their own, so the ordinary messages would mislead.
    fn explain(&self, error: StoreError) -> Problem {
        match error {
            StoreError::Redis(CallError::NotApplied(Cause::Overloaded)) => {
                Code::Overloaded.because("too many audience queries are in progress")
            }
            StoreError::Redis(CallError::NotApplied(Cause::Timeout)) => Code::StoreUnavailable
                .because(format!(
                    "the query did not finish in {} ms: Redis is slow, or it needs a longer \
                 --query-timeout-ms",
                    self.timeouts.query.as_millis()
                )),
            other => other.into(),
        }
    }
}

fn explain_refusal(refusal: Refusal, place: &str) -> Problem {
    match refusal {
        Refusal::OutsideRetention(cause) => {
            Code::OutsideRetention.because(format!("{place}{cause}"))
        }
        Refusal::TooManyEvents => Problem::invalid(format!(
            "{place}the event is new, and at most {EVENT_NAMES_MAX} event names can be in use. A name \
             is free again once its marks have expired"
        )),
    }
}

pub struct StepCount {
    /// Those in this step and in every step before.
    pub count: u64,
    /// `None` if the step before has nobody. The first step is its own base.
    pub share_of_previous: Option<f64>,
    /// `None` if the first step has nobody.
    pub share_of_first: Option<f64>,
}

impl StepCount {
    pub(super) fn all(counts: &[u64]) -> Vec<Self> {
        (0..counts.len()).map(|step| Self::at(step, counts)).collect()
    }

    fn at(step: usize, counts: &[u64]) -> Self {
        let count = counts[step];
        let share_of = |base: u64| (base > 0).then(|| count as f64 / base as f64);
        Self {
            count,
            share_of_previous: share_of(counts[step.saturating_sub(1)]),
            share_of_first: share_of(counts[0]),
        }
    }
}

pub struct RetentionRequest {
    /// The event that puts an actor in a day's cohort.
    pub cohort: Event,
    /// The event that counts as coming back.
    pub returned: Event,
    /// The first cohort's day. By default, `to`.
    pub from: Option<Day>,
    /// The last cohort's day. By default, today.
    pub to: Option<Day>,
    /// For how many days to follow each cohort.
    pub days: i64,
}

pub struct RetentionTable {
    /// Oldest first.
    pub cohorts: Vec<Cohort>,
    /// For how many days each cohort is followed. Its counts stop at days that have not begun.
    pub days: u16,
}

/// Where a listing goes on.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct ListCursor {
    /// The day of the first page, so that a listing that runs past midnight stays one audience.
    today: Day,
    start: Position,
}

impl From<OutsideRetention> for Problem {
    fn from(cause: OutsideRetention) -> Self {
        Code::OutsideRetention.because(cause)
    }
}

impl From<InvalidQuery> for Problem {
    fn from(error: InvalidQuery) -> Self {
        match error {
            InvalidQuery::Invalid(cause) => Self::invalid(cause),
            InvalidQuery::OutsideRetention(cause) => cause.into(),
        }
    }
}
