//! Sets marks. Those of one partition share a script call.
//!
//! A call is sent again if it named too few chunks, or if Redis says that it is another day. Either
//! reply tells enough for the next call to be right.

use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use jiff::Timestamp;
use redis::Value;
use tokio::time::Instant;

use super::inventory::latest_time;
use super::keys::{CHUNK_ACTORS, Partition, PartitionKeys};
use super::names::{EventNames, Expiries};
use super::protocol::{MarkCall, MarkReply, MarkStatus};
use crate::audiences::days::{Calendar, DayBounds, OutsideRetention};
use crate::audiences::event::{Activity, Mark};
use crate::redis::{
    Access, BatchScript, Batcher, Call, CallError, Cause, Context, DaySpan, Namespace, Result,
    Slot, StoreError, Workload, call_length, read_wrong_day,
};

/// How many offsets other calls may give out while one is on its way, before it risks having to be
/// sent again.
const OFFSET_HEADROOM: u64 = 4_096;

pub struct MarkWriter {
    context: Context,
    names: EventNames,
    batcher: Batcher<MarkBatch>,
}

/// The activity that made a whole batch be refused.
pub struct RefusedActivity {
    pub position: usize,
    pub cause: Refusal,
}

pub enum Refusal {
    OutsideRetention(OutsideRetention),
    /// Its event is new, and as many names as there may be are in use.
    TooManyEvents,
}

impl RefusedActivity {
    fn outside_retention(position: usize, cause: OutsideRetention) -> Self {
        Self { position, cause: Refusal::OutsideRetention(cause) }
    }
}

/// What has become of a batch so far.
#[derive(Default)]
struct MarkProgress {
    may_have_written: bool,
    failure: Option<StoreError>,
    refusal: Option<RefusedActivity>,
}

impl MarkWriter {
    pub(super) fn new(context: &Context) -> Self {
        let script = MarkBatch::new(context.namespace.clone());
        Self {
            context: context.clone(),
            names: EventNames::new(context),
            batcher: Batcher::new(Arc::clone(&context.redis), script),
        }
    }

    /// Partitions fail independently. A refusal, or an error that says "not applied", is given only
    /// if no mark at all was set.
    pub async fn set(
        &self,
        calendar: &Calendar,
        activities: Vec<Activity>,
        deadline: Instant,
    ) -> Result<Result<(), RefusedActivity>> {
        let _admission = self.context.redis.admit(Workload::Writes, activities.len())?;
        let mut now = self.context.clock.now();
        if any_outside_retention(calendar, &activities, now) {
            // Only Redis's own time may refuse a mark.
            now = latest_time(&self.context, Access::Read, deadline).await?.time;
        }
        let mut pending = Vec::with_capacity(activities.len());
        for (position, activity) in activities.into_iter().enumerate() {
            match PendingMark::new(&self.context, calendar, activity, position, now) {
                Ok(mark) => pending.push(mark),
                Err(cause) => return Ok(Err(RefusedActivity::outside_retention(position, cause))),
            }
        }

        if let Some(position) = self.first_without_place(&pending, deadline).await {
            return Ok(Err(RefusedActivity { position, cause: Refusal::TooManyEvents }));
        }

        let mut progress = MarkProgress::default();
        while !pending.is_empty() && progress.failure.is_none() && progress.refusal.is_none() {
            pending = self.send_round(calendar, pending, &mut progress, deadline).await;
        }
        progress.finish()
    }

    /// The position of the first mark whose event's name finds no place.
    async fn first_without_place(&self, marks: &[PendingMark], deadline: Instant) -> Option<usize> {
        let mut names = Expiries::new();
        for pending in marks {
            let expiry = names.entry(pending.mark.of.event.as_str()).or_default();
            *expiry = pending.bounds.expires_at.max(*expiry);
        }
        // The list of names may be on a shard that is down, which must not stop marks on the others.
        let half_time = deadline.saturating_duration_since(Instant::now()) / 2;
        let name = self.names.place(names, deadline - half_time).await.ok()??;
        marks.iter().position(|pending| pending.mark.of.event.as_str() == name)
    }

    /// Returns the marks that have to be sent again.
    async fn send_round(
        &self,
        calendar: &Calendar,
        marks: Vec<PendingMark>,
        progress: &mut MarkProgress,
        deadline: Instant,
    ) -> Vec<PendingMark> {
        let mut again = Vec::new();
        for result in self.batcher.run(split_into_calls(marks), deadline).await {
            let answers = match result {
                Ok(answers) => answers,
                Err(error) => {
                    progress.may_have_written |= matches!(error, CallError::OutcomeUnknown(_));
                    progress.failure = Some(error.into());
                    continue;
                }
            };
            for (mut mark, status) in answers {
                match status {
                    MarkStatus::Marked => progress.may_have_written = true,
                    MarkStatus::Outgrown => again.push(mark),
                    MarkStatus::WrongDay { now } => match mark.pick_day_again(calendar, now) {
                        Ok(()) => again.push(mark),
                        Err(cause) => {
                            let position = mark.position;
                            progress
                                .refusal
                                .get_or_insert(RefusedActivity::outside_retention(position, cause));
                        }
                    },
                }
            }
        }
        again
    }
}

impl MarkProgress {
    fn finish(self) -> Result<Result<(), RefusedActivity>> {
        match (self.failure, self.refusal) {
            (None, None) => Ok(Ok(())),
            (Some(error), _) if self.may_have_written => Err(error.into_outcome_unknown()),
            (Some(error), _) => Err(error),
            // A day ran out between two calls of the batch, which leaves it partly set.
            (None, Some(_)) if self.may_have_written => {
                Err(StoreError::outcome_unknown(Cause::Timeout))
            }
            (None, Some(refusal)) => Ok(Err(refusal)),
        }
    }
}

fn any_outside_retention(calendar: &Calendar, activities: &[Activity], now: Timestamp) -> bool {
    let mut times = activities.iter().filter_map(|activity| activity.at);
    times.any(|at| calendar.day_of(Some(at), now).is_err())
}

fn split_into_calls(mut marks: Vec<PendingMark>) -> Vec<Vec<PendingMark>> {
    marks.sort_unstable_by(MarkBatch::order);
    let mut calls = Vec::new();
    let mut rest = marks.into_iter();
    while rest.len() > 0 {
        let length = call_length::<MarkBatch>(rest.as_slice());
        calls.push(rest.by_ref().take(length).collect());
    }
    calls
}

/// A mark that waits for its call.
pub struct PendingMark {
    /// Its place among the caller's marks.
    pub position: usize,
    slot: Slot,
    partition: Partition,
    mark: Mark,
    bounds: DayBounds,
    /// The time that the caller gave, if any.
    at: Option<Timestamp>,
    /// The day that it was taken to be. The script confirms it.
    today: DaySpan,
}

impl PendingMark {
    pub fn new(
        context: &Context,
        calendar: &Calendar,
        activity: Activity,
        position: usize,
        now: Timestamp,
    ) -> Result<Self, OutsideRetention> {
        let at = activity.at;
        let mark = activity.into_mark(calendar, now)?;
        let partition = Partition::of(&mark.actor);
        Ok(Self {
            position,
            slot: context.redis.slot(&PartitionKeys::new(&context.namespace, partition).offsets()),
            partition,
            bounds: calendar.bounds_of(mark.of.day),
            mark,
            at,
            today: DaySpan::new(&calendar.zone, calendar.zone.day_of(now)),
        })
    }

    pub fn pick_day_again(
        &mut self,
        calendar: &Calendar,
        now: Timestamp,
    ) -> Result<(), OutsideRetention> {
        self.mark.of.day = calendar.day_of(self.at, now)?;
        self.bounds = calendar.bounds_of(self.mark.of.day);
        self.today = DaySpan::new(&calendar.zone, calendar.zone.day_of(now));
        Ok(())
    }

    fn sort_key(&self) -> impl Ord {
        (self.partition, self.today, &self.mark.of)
    }

    fn has_same_target(&self, other: &Self) -> bool {
        self.mark.of == other.mark.of && self.bounds == other.bounds
    }
}

pub struct MarkBatch {
    namespace: Namespace,
    /// How many offsets each partition had given at its latest reply. A script has to be told its
    /// keys, and only it can know an actor's chunk, so a call names every chunk in use.
    offsets_given: [AtomicU64; Partition::COUNT],
}

impl MarkBatch {
    pub fn new(namespace: Namespace) -> Self {
        Self { namespace, offsets_given: Default::default() }
    }
}

impl BatchScript for MarkBatch {
    type Operation = PendingMark;
    type Answer = MarkStatus;

    fn slot(pending: &PendingMark) -> Slot {
        pending.slot
    }

    fn order(first: &PendingMark, second: &PendingMark) -> Ordering {
        first.sort_key().cmp(&second.sort_key())
    }

    fn can_share(first: &PendingMark, second: &PendingMark) -> bool {
        first.partition == second.partition && first.today == second.today
    }

    /// A new actor in a new event-day takes about ten commands.
    fn weight(_: &PendingMark) -> usize {
        4
    }

    fn call(&self, marks: &[PendingMark]) -> Call {
        let PendingMark { slot, partition, today, .. } = marks[0];
        let offsets_given = self.offsets_given[partition.number()].load(Relaxed);
        let chunk_count = (offsets_given + OFFSET_HEADROOM).div_ceil(CHUNK_ACTORS);

        let mut call =
            MarkCall::new(PartitionKeys::new(&self.namespace, partition), chunk_count, today);
        for group in marks.chunk_by(PendingMark::has_same_target) {
            let actors = group.iter().map(|pending| pending.mark.actor.as_str()).collect();
            call.add_target(&group[0].mark.of, &group[0].bounds, actors);
        }
        call.finish(slot)
    }

    fn answers(&self, marks: &[PendingMark], reply: Value) -> Option<Vec<MarkStatus>> {
        if let Some(now) = read_wrong_day(&reply) {
            return Some(vec![MarkStatus::WrongDay { now }; marks.len()]);
        }
        let reply = MarkReply::decode(reply)?;
        self.offsets_given[marks[0].partition.number()].store(reply.offsets_given, Relaxed);
        Some(vec![reply.status; marks.len()])
    }
}
