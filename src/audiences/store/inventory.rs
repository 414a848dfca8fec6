//! What has to be known of the partitions before a bitmap is read: their chunks, their events, how their
//! days were bounded, and the time on their servers.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use tokio::time::Instant;

use super::keys::{Chunk, Partition, PartitionKeys};
use crate::audiences::days::{Calendar, DayBounds, OutsideRetention};
use crate::audiences::event::{Event, EventDay};
use crate::calendar::Day;
use crate::redis::{
    Access, Call, Channel, Context, Namespace, Redis, Result, ServerTime, Unreadable, parse,
};

/// Redis searches a small Set from end to end for each name, so this keeps a call short.
const EVENTS_PER_CALL: usize = 256;

pub struct Inventory {
    /// Every chunk in use, in order.
    pub chunks: Vec<Chunk>,
    /// The query's events that were never marked, in order of name.
    pub unseen: Vec<Event>,
    days: BTreeSet<Day>,
    stored_bounds: Vec<DayBounds>,
}

impl Inventory {
    /// `reads` must not be empty.
    pub async fn read(
        redis: &Redis,
        namespace: &Namespace,
        reads: &[EventDay],
        deadline: Instant,
    ) -> Result<Self> {
        let days: BTreeSet<Day> = reads.iter().map(|read| read.day).collect();
        let events: BTreeSet<&Event> = reads.iter().map(|read| &read.event).collect();
        let events = Vec::from_iter(events);

        let calls = calls(redis, namespace, &days, &events);
        let mut replies = redis.run(Access::ReplicaRead, calls, deadline).await.into_iter();
        let mut next_reply = || replies.next().expect("each call has a result");

        let mut chunks = Vec::new();
        let mut stored_bounds = BTreeSet::new();
        let mut unseen = BTreeSet::from_iter(events.iter().copied());
        for partition in Partition::all() {
            let offsets_given = parse(next_reply()?)?;
            chunks.extend(Chunk::in_use(partition, offsets_given));
            stored_bounds.extend(parse::<Vec<String>>(next_reply()?)?);
            for group in events.chunks(EVENTS_PER_CALL) {
                let are_marked: Vec<bool> = parse(next_reply()?)?;
                for (event, is_marked) in group.iter().zip(are_marked) {
                    if is_marked {
                        unseen.remove(event);
                    }
                }
            }
        }
        Ok(Self {
            chunks,
            unseen: unseen.into_iter().cloned().collect(),
            days,
            stored_bounds: decode_day_bounds(stored_bounds)?,
        })
    }

    /// Refuses the query if the bitmaps of any of its days cannot be trusted at `now`.
    pub fn check_days(&self, calendar: &Calendar, now: Timestamp) -> Result<(), OutsideRetention> {
        calendar.check_days(&self.days, &self.stored_bounds, now)
    }
}

/// Asks each partition how many offsets it has given, how its days were bounded, and which of
/// `events` it has marked.
fn calls(
    redis: &Redis,
    namespace: &Namespace,
    days: &BTreeSet<Day>,
    events: &[&Event],
) -> Vec<Call> {
    let first_day = *days.first().expect("a query reads at least one day");
    let last_day = *days.last().expect("a query reads at least one day");
    let names: Vec<&str> = events.iter().map(|event| event.as_str()).collect();

    let mut calls = Vec::new();
    for partition in Partition::all() {
        let keys = PartitionKeys::new(namespace, partition);
        calls.push(redis.command("LLEN", &keys.actors()));
        calls.push(day_bounds_call(redis, &keys, first_day..=last_day));
        for group in names.chunks(EVENTS_PER_CALL) {
            calls.push(redis.command("SMISMEMBER", &keys.events()).arg(group));
        }
    }
    calls.into_iter().map(|call| call.channel(Channel::Pool)).collect()
}

/// Asks for the bounds of every stored day that can overlap one of `days`, in any zone.
pub fn day_bounds_call(redis: &Redis, keys: &PartitionKeys, days: RangeInclusive<Day>) -> Call {
    let first = *days.start() - DayBounds::REACH;
    let last = *days.end() + DayBounds::REACH;
    redis.command("ZRANGE", &keys.days()).arg(first.number()).arg(last.number()).arg("BYSCORE")
}

pub fn decode_day_bounds(
    stored: impl IntoIterator<Item = String>,
) -> Result<Vec<DayBounds>, Unreadable> {
    stored.into_iter().map(|text| DayBounds::parse(&text).ok_or(Unreadable::Malformed)).collect()
}

/// The clock that is furthest ahead is the first to expire a day's bitmaps, so it decides.
pub async fn latest_time(
    context: &Context,
    access: Access,
    deadline: Instant,
) -> Result<ServerTime> {
    let Context { redis, namespace, .. } = context;
    let slot_of = |partition| redis.slot(&PartitionKeys::new(namespace, partition).offsets());
    let slots: Vec<_> = Partition::all().map(slot_of).collect();
    let readings = ServerTime::of_each(redis, &slots, access, deadline).await?;
    Ok(readings.into_iter().max_by_key(|reading| reading.time).expect("there are partitions"))
}
