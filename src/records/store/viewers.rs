//! Who has been counted in a field with `once`: their keys, and the arguments of `lua/records/viewers.lua`.

use redis::Value;
use serde::Serialize;
use tokio::time::Instant;

use super::keys::RecordKeys;
use super::placement;
use super::prepared::PreparedWrite;
use crate::bounds::SLICE_GRACE_SECONDS;
use crate::calendar::Day;
use crate::clock::Clock;
use crate::digest::Digest;
use crate::id::Id;
use crate::layouts::cells::Field;
use crate::layouts::counting::Once;
use crate::layouts::layout::{Layout, RecordId};
use crate::records::update::Update;
use crate::redis::{Access, CallError, Context, Result, isolate_damage, parse};

/// A period's later viewers are spread over this many keys, so a million make none slow to free.
const SHARDS: u64 = 64;
/// The periods of a span of seconds use this many sets of keys in turn.
const TURNS: u32 = 3;
/// From the expiry of one shard to that of the next, unless the span is too short for it.
const SHARD_DELAY_MS: u64 = 1_000;

/// One actor's increments to one record.
#[derive(Serialize)]
pub struct Viewer {
    hash_high: u32,
    hash_low: u32,
    fields: Vec<Visit>,
    #[serde(skip)]
    pub keys: Vec<String>,
}

#[derive(Serialize)]
struct Visit {
    /// The numbers of the field's increments among the update's changes, from 1.
    changes: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    span_ms: Option<u64>,
    /// For a day, in Unix milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<i64>,
    /// How much later the actor's shard expires than the first key.
    delay_ms: u64,
}

impl Viewer {
    /// `day` is that of the event. `None` unless the write has a viewer who may be a repeat.
    pub fn new(prepared: &PreparedWrite, day: Option<Day>) -> Option<Self> {
        let update = &prepared.write.update;
        let hash = hash(&prepared.write.record, update.viewer.as_ref()?);
        let (hash_high, hash_low) = ((hash >> 32) as u32, hash as u32);
        let mut viewer = Self { hash_high, hash_low, fields: Vec::new(), keys: Vec::new() };
        let shard = hash % SHARDS;
        for (field, once, changes) in counted_once(prepared.lineage.latest(), update) {
            let (span_ms, expires_at) = match once {
                Once::Seconds(seconds) => (Some(u64::from(seconds) * 1_000), None),
                Once::Day => {
                    let end = prepared.lineage.zone()?.start_of(day? + 2).as_second();
                    (None, Some((end + SLICE_GRACE_SECONDS) * 1_000))
                }
            };
            // Every shard is gone well before its turn comes again.
            let delay_ms =
                span_ms.map_or(SHARD_DELAY_MS, |span| SHARD_DELAY_MS.min(span / 2 / SHARDS));
            viewer.fields.push(Visit { changes, span_ms, expires_at, delay_ms: shard * delay_ms });
            for period in periods(field, day) {
                let first = prepared.keys.viewers(field.number, &period);
                viewer.keys.extend([first.clone(), format!("{first}:{shard}")]);
            }
        }
        (!viewer.fields.is_empty()).then_some(viewer)
    }

    pub fn hash(&self) -> u64 {
        u64::from(self.hash_high) << 32 | u64::from(self.hash_low)
    }
}

/// The fields with `once` that the update increments, each with the numbers of those changes.
pub fn counted_once<'a>(
    layout: &'a Layout,
    update: &Update,
) -> impl Iterator<Item = (&'a Field, Once, Vec<usize>)> {
    layout.once_fields().filter_map(|(field, once)| {
        let numbered = (1..).zip(&update.changes);
        let own = numbered
            .filter(|(_, change)| change.element.field == field.number && change.is_increment());
        let numbers: Vec<_> = own.map(|(number, _)| number).collect();
        (!numbers.is_empty()).then_some((field, once, numbers))
    })
}

/// Every key in which a record can have viewers of one field.
pub fn all_keys(layout: &Layout, keys: &RecordKeys, field: &Field, clock: &Clock) -> Vec<String> {
    let today = layout.definition.daily.as_ref().map(|daily| daily.zone.day_of(clock.now()));
    let days = today.into_iter().flat_map(|today| (today - 2).through(today + 1));
    let periods = periods(field, days);
    let with_shards = |first: String| {
        let shards: Vec<_> = (0..SHARDS).map(|shard| format!("{first}:{shard}")).collect();
        [first].into_iter().chain(shards)
    };
    periods.iter().map(|period| keys.viewers(field.number, period)).flat_map(with_shards).collect()
}

/// How many viewers a record has in each field with `once`. One can be in several periods.
pub async fn count<'a>(
    context: &Context,
    layout: &'a Layout,
    record: &RecordId,
    deadline: Instant,
) -> Result<Vec<(&'a Field, u64)>> {
    let Context { redis, namespace, clock } = context;
    let keys = placement::record_keys(namespace, layout, record);
    let mut counts = Vec::new();
    for (field, _) in layout.once_fields() {
        let calls = all_keys(layout, &keys, field, clock)
            .into_iter()
            .map(|key| redis.command("HLEN", &key));
        counts.push((field, add_up(redis.run(Access::Read, calls.collect(), deadline).await)?));
    }
    Ok(counts)
}

/// Removes `actor` from each of the keys of viewers, and returns in how many they were.
pub async fn forget(
    context: &Context,
    keys: &[(String, RecordId)],
    actor: &Id,
    deadline: Instant,
) -> Result<u64> {
    let remove = |(key, record): &(String, RecordId)| {
        context.redis.command("HDEL", key).arg(&hash(record, actor).to_be_bytes())
    };
    add_up(context.redis.run(Access::Write, keys.iter().map(remove).collect(), deadline).await)
}

/// A key of another type has no viewers.
fn add_up(replies: Vec<Result<Value, CallError>>) -> Result<u64> {
    replies.into_iter().map(|reply| Ok(isolate_damage(reply)?.map_or(Ok(0), parse::<u64>)?)).sum()
}

/// A change of `once` starts afresh, even if it goes back to an earlier one.
fn periods(field: &Field, days: impl IntoIterator<Item = Day>) -> Vec<String> {
    let since = field.once_since;
    match field.once {
        Some(Once::Day) => {
            days.into_iter().map(|day| format!("{since}.{}", day.number())).collect()
        }
        _ => (0..TURNS).map(|turn| format!("{since}.{turn}")).collect(),
    }
}

/// It differs from record to record, so stored hashes do not show what one actor has seen.
fn hash(record: &RecordId, actor: &Id) -> u64 {
    Digest::of([record.id.as_str(), "\n", actor.as_str()].concat()).number()
}
