//! Keeps a process that is behind the registry from writing, and from trusting what it has read.
//!
//! A stored fingerprint stops an old version only where a key exists. So each slot can have a fence,
//! which every script that changes records reads first. It holds the turn that a writer has to know of.
//! Most layouts never get one.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use redis::Value;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::keys::{Annex, LayoutKeys, RecordKeys};
use crate::id::Id;
use crate::idempotency::IdempotencyKey;
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::{Lineage, Turn};
use crate::layouts::registry::Registry;
use crate::layouts::registry::hash::RegistryError;
use crate::redis::{
    Access, Call, Context, Result, Script, Slot, StoreError, isolate_damage, parse,
};

pub const MOVED: StoreError =
    StoreError::Unavailable("the layout has moved to other keys meanwhile, so try again");
const PAUSED: StoreError = StoreError::Unavailable("writes are paused while the layout moves");

const REGISTRY_POLL: Duration = Duration::from_millis(10);
/// Whatever a fence says, since Redis's clock can step back.
const WAIT_MAX: Duration = Duration::from_secs(10);

/// Something that a write may have changed, and that a move therefore has to copy again.
#[derive(Serialize, Deserialize)]
pub enum Changed {
    /// The slice of a day, by its number, or else the total.
    Part(Id, Option<i32>),
    Actor {
        record: Id,
        actor: Id,
    },
    /// These two have the suffix of their key.
    Marker(Id, String),
    Viewer {
        record: Id,
        suffix: String,
        hash: u64,
    },
    Annex(Id, Annex),
    /// All of it but its markers.
    Record(Id),
    /// By their key.
    Receipts(String),
}

impl Changed {
    pub fn marker(record: &RecordId, keys: &RecordKeys, key: IdempotencyKey) -> Self {
        Self::Marker(record.id.clone(), keys.suffix_of(&keys.marker(key.key)))
    }
}

/// What a writer shows at a fence.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub layout: &'a str,
    pub turn: Turn,
    /// The claim of the `migrate` for which the changes are noted.
    pub noting_for: Option<u64>,
}

/// A fence's refusal. Nothing of the call was written.
#[derive(Clone, Copy)]
pub struct Fenced {
    turn: Turn,
    /// From then on, the writer may end the pause.
    waits_until: Instant,
}

impl<'a> Pass<'a> {
    pub fn of(lineage: &'a Lineage) -> Self {
        let layout = lineage.latest().name();
        Self { layout, turn: lineage.turn(), noting_for: lineage.copying_claim() }
    }

    /// Starts the call of a script that begins with `lua/records/fence.lua`.
    pub fn call(
        self,
        Context { redis, namespace, .. }: &Context,
        script: &'static Script,
        slot: Slot,
        mut keys: Vec<Cow<str>>,
        changes: impl FnOnce() -> Vec<Changed>,
    ) -> Call {
        let (layout_keys, tag) = (LayoutKeys::new(namespace, self.layout), redis.tag(slot));
        let fence_position = keys.len();
        keys.push(layout_keys.fence(tag).into());
        let notes = self.noting_for.map(|claim| {
            keys.push(layout_keys.changes_to_copy(claim, tag).into());
            let note = |changed| serde_json::to_string(&changed).expect("a change is plain data");
            changes().into_iter().map(note).collect::<Vec<_>>()
        });
        Call::script(slot, script, &keys)
            .unrolled(&(self.turn, notes))
            .optional_keys([fence_position])
    }
}

impl Fenced {
    pub fn read(reply: &Value) -> Option<Self> {
        match *reply.as_sequence()? {
            [Value::BulkString(ref word), Value::Int(turn), Value::Int(wait_ms)]
                if word == b"fenced" =>
            {
                let wait = Duration::from_millis(wait_ms.max(0) as u64).min(WAIT_MAX);
                Some(Self { turn: Turn(turn as u64), waits_until: Instant::now() + wait })
            }
            _ => None,
        }
    }

    /// Renews `lineage` until it gets past this fence. It may then have another placement.
    pub async fn wait(
        self,
        registry: &Registry,
        lineage: &mut Arc<Lineage>,
        deadline: Instant,
    ) -> Result<()> {
        loop {
            *lineage = registry.renew(lineage, deadline).await?;
            if lineage.turn() >= self.turn {
                return Ok(());
            }
            if Instant::now() >= self.waits_until
                && let Err(RegistryError::Store(error)) =
                    registry.end_pause(lineage.latest().name(), self.turn, deadline).await
            {
                return Err(error.into_not_applied());
            }
            // The rest is for the write itself, whose outcome would otherwise be unknown.
            if Instant::now() + 10 * REGISTRY_POLL >= deadline {
                return Err(PAUSED);
            }
            sleep(REGISTRY_POLL).await;
        }
    }
}

/// Comes after a read from `slot`, among others. Returns whether the layout has moved, so that the read
/// has to be made again with the renewed `lineage`.
///
/// A move is in the registry for the lag allowed before it switches, and raises every fence first. So
/// only a process that knows of one, or whose registry is old, has to ask Redis.
pub async fn has_moved(
    Context { redis, namespace, .. }: &Context,
    registry: &Registry,
    lineage: &mut Arc<Lineage>,
    (slot, access): (Slot, Access),
    deadline: Instant,
) -> Result<bool> {
    let name = lineage.latest().name();
    let is_staying =
        |known: &Arc<Lineage>| known.is_placed_as(lineage) && known.copying_claim().is_none();
    if registry.recent_catalog().is_some_and(|catalog| catalog.get(name).is_none_or(is_staying)) {
        return Ok(false);
    }
    let call = redis.command("GET", &LayoutKeys::new(namespace, name).fence(redis.tag(slot)));
    // Boxed, so that these rare steps do not enlarge the future of every read.
    Box::pin(async {
        let fence = isolate_damage(redis.call(access, call, deadline).await)?;
        let fence: Option<String> = fence.map_or(Ok(None), parse)?;
        let turn = fence.and_then(|fence| fence.split_once(' ')?.0.parse().ok()).map(Turn);
        if turn <= Some(lineage.turn()) {
            return Ok(false);
        }
        let renewed = registry.renew(lineage, deadline).await?;
        if turn.map(Turn::version) > Some(renewed.turn().version()) {
            return Err(StoreError::Unavailable(
                "the registry lacks a version that the records have",
            ));
        }
        let has_moved = !renewed.is_placed_as(lineage);
        if has_moved {
            *lineage = renewed;
        }
        Ok(has_moved)
    })
    .await
}
