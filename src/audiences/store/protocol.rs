//! What goes to the scripts in `lua/audiences/`, and what comes back. Each script opens with its
//! side of the contract.

use std::sync::LazyLock;

use jiff::Timestamp;
use redis::Value;
use serde::Serialize;

use super::keys::{CHUNK_ACTORS, KnownActor, PartitionKeys};
use crate::audiences::days::DayBounds;
use crate::audiences::event::EventDay;
use crate::bounds::DAYS_MAX;
use crate::redis::{Call, DaySpan, Namespace, Redis, Script, Slot, parse, script};

static AUDIENCE_ERASE: LazyLock<Script> = script!("audiences/erase");
static AUDIENCE_MARK: LazyLock<Script> = script!("audiences/mark");
static AUDIENCE_UNMARK: LazyLock<Script> = script!("audiences/unmark");

/// Builds a call of `mark.lua`, for one partition.
pub struct MarkCall<'a> {
    partition_keys: PartitionKeys,
    script_keys: Vec<String>,
    arguments: MarkArguments<'a>,
}

#[derive(Serialize)]
struct MarkArguments<'a> {
    chunk_count: u64,
    chunk_actors: u64,
    today: DaySpan,
    targets: Vec<MarkTarget<'a>>,
}

#[derive(Serialize)]
struct MarkTarget<'a> {
    event: &'a str,
    day: i32,
    bounds: String,
    expires_at: i64,
    /// No config reaches back to a day before this, so the bounds of those days can be deleted.
    forget_before: i32,
    actors: Vec<&'a str>,
}

impl<'a> MarkCall<'a> {
    /// Starts a call that names the first `chunk_count` chunks of each bitmap.
    pub fn new(keys: PartitionKeys, chunk_count: u64, today: DaySpan) -> Self {
        let mut script_keys = vec![keys.offsets(), keys.actors(), keys.events(), keys.days()];
        script_keys.extend((0..chunk_count).map(|chunk| keys.everyone(chunk)));
        let arguments =
            MarkArguments { chunk_count, chunk_actors: CHUNK_ACTORS, today, targets: Vec::new() };
        Self { partition_keys: keys, script_keys, arguments }
    }

    pub fn add_target(&mut self, target: &'a EventDay, bounds: &DayBounds, actors: Vec<&'a str>) {
        for chunk in 0..self.arguments.chunk_count {
            self.script_keys.push(self.partition_keys.marks(target, chunk));
        }
        self.arguments.targets.push(MarkTarget {
            event: target.event.as_str(),
            day: target.day.number(),
            bounds: bounds.to_string(),
            expires_at: bounds.expires_at,
            forget_before: (target.day - DAYS_MAX - 2 * DayBounds::REACH).number(),
            actors,
        });
    }

    pub fn finish(self, slot: Slot) -> Call {
        Call::script(slot, &AUDIENCE_MARK, &self.script_keys).packed(&self.arguments)
    }
}

#[derive(Clone, Copy)]
pub enum MarkStatus {
    Marked,
    /// The call named too few chunks, so nothing was written.
    Outgrown,
    /// For Redis it is another day, so nothing was written.
    WrongDay {
        now: Timestamp,
    },
}

pub struct MarkReply {
    pub status: MarkStatus,
    pub offsets_given: u64,
}

impl MarkReply {
    /// Returns `None` if the reply has an unexpected form.
    pub fn decode(reply: Value) -> Option<Self> {
        let (word, offsets_given): (String, u64) = parse(reply).ok()?;
        let status = match word.as_str() {
            "marked" => MarkStatus::Marked,
            "outgrown" => MarkStatus::Outgrown,
            _ => return None,
        };
        Some(Self { status, offsets_given })
    }
}

/// A call of `unmark.lua`. `bitmap` is the key of the actor's chunk.
pub fn unmark_call(
    redis: &Redis,
    namespace: &Namespace,
    actor: &KnownActor,
    bitmap: String,
) -> Call {
    let script_keys = [PartitionKeys::new(namespace, actor.position.partition).offsets(), bitmap];
    with_actor(redis.script(&AUDIENCE_UNMARK, &script_keys), actor)
}

/// Whether a reply of `unmark.lua` says that the bit had been set.
pub fn was_cleared(reply: Value) -> bool {
    parse::<String>(reply).is_ok_and(|word| word == "cleared")
}

/// A call of `erase.lua`.
pub fn erase_call(redis: &Redis, namespace: &Namespace, actor: &KnownActor) -> Call {
    let keys = PartitionKeys::new(namespace, actor.position.partition);
    let script_keys = [keys.offsets(), keys.actors(), keys.everyone(actor.position.chunk())];
    with_actor(redis.script(&AUDIENCE_ERASE, &script_keys), actor)
}

fn with_actor(call: Call, actor: &KnownActor) -> Call {
    call.arg(actor.id.as_str()).arg(actor.position.offset).arg(actor.position.bit())
}
