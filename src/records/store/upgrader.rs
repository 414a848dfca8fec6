//! Brings stored keys up to the latest version of their layout.

use std::collections::BTreeMap;

use redis::Value;
use serde::Serialize;
use tokio::time::Instant;

use super::placement;
use super::placement::interface::Shape;
use crate::calendar::Day;
use crate::layouts::cells::Part;
use crate::layouts::layout::Layout;
use crate::layouts::lineage::Lineage;
use crate::redis::{Access, CALL_WEIGHT_MAX, Cause, Context, Result, Unreadable, parse};

/// Redis runs a pipeline without a break, so this bounds how long its other callers wait.
const BYTES_PER_PIPELINE: usize = 8_192;

/// A key that holds totals or, with a day, slices.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ValuesKey {
    pub name: String,
    pub day: Option<Day>,
}

pub enum Upgrade {
    Upgraded,
    /// The key is of the latest version already, or does not exist.
    Current,
    Unreadable(Unreadable),
}

/// The argument of `lua/records/upgrade.lua` and `lua/records/buckets/upgrade.lua`.
#[derive(Serialize)]
struct Versions {
    latest: Shape,
    older: Vec<OlderVersion>,
}

#[derive(Serialize)]
struct OlderVersion {
    shape: Shape,
    moves: Vec<Move>,
}

/// Takes one field's values from their old bits to their new ones.
#[derive(Serialize)]
struct Move {
    from: usize,
    from_width: usize,
    signed: bool,
    count: usize,
    to: usize,
    width: usize,
}

pub struct Upgrader {
    context: Context,
}

impl Upgrader {
    pub(super) fn new(context: &Context) -> Self {
        Self { context: context.clone() }
    }

    /// Each key is upgraded in one step, and no value changes, so this can be repeated or cut short.
    pub async fn upgrade(
        &self,
        lineage: &Lineage,
        keys: &[ValuesKey],
        deadline: Instant,
    ) -> Vec<Result<Upgrade>> {
        let redis = &self.context.redis;
        let latest = lineage.latest();
        let placement = placement::of(latest);
        let script = placement.container().upgrade_script();
        let keys_per_pipeline = match placement.shape(latest, None) {
            Shape::String(shape) => {
                (BYTES_PER_PIPELINE / shape.key_bytes).clamp(1, CALL_WEIGHT_MAX)
            }
            // Only a bucket's header changes.
            Shape::Bucket(_) => CALL_WEIGHT_MAX,
        };

        let mut versions_by_day = BTreeMap::new();
        let mut upgrades = Vec::with_capacity(keys.len());
        for keys in keys.chunks(keys_per_pipeline) {
            let mut calls = Vec::with_capacity(keys.len());
            for ValuesKey { name, day } in keys {
                let versions =
                    versions_by_day.entry(*day).or_insert_with(|| Versions::new(lineage, *day));
                calls.push(redis.script(script, &[name]).packed(versions));
            }
            for reply in redis.run(Access::Write, calls, deadline).await {
                upgrades.push(reply.map_err(Into::into).and_then(read_reply));
            }
        }
        upgrades
    }
}

fn read_reply(reply: Value) -> Result<Upgrade> {
    let (word, fingerprint): (String, u32) = parse(reply)?;
    match word.as_str() {
        "upgraded" => Ok(Upgrade::Upgraded),
        "current" => Ok(Upgrade::Current),
        "malformed" => Ok(Upgrade::Unreadable(Unreadable::Malformed)),
        "unknown" => Ok(Upgrade::Unreadable(Unreadable::UnknownFingerprint(fingerprint))),
        _ => Err(Cause::UnexpectedReply.into()),
    }
}

impl Versions {
    fn new(lineage: &Lineage, day: Option<Day>) -> Self {
        let latest = lineage.latest();
        let placement = placement::of(latest);
        let older = lineage.placed_layouts().rev().skip(1).map(|old| OlderVersion {
            shape: placement.shape(old, day),
            moves: moves(old, latest, Part::of(day)),
        });
        Self { latest: placement.shape(latest, day), older: older.collect() }
    }
}

fn moves(old: &Layout, new: &Layout, part: Part) -> Vec<Move> {
    let mut moves = Vec::new();
    for field in &new.fields {
        if let Some(ancestor) = old.numbered(field.number)
            && let Some(from) = ancestor.cells(part)
            && let Some(to) = field.cells(part)
        {
            moves.push(Move {
                from: from.offset,
                from_width: from.kind.bits(),
                signed: from.kind.signed(),
                count: ancestor.count(),
                to: to.offset,
                width: to.kind.bits(),
            });
        }
    }
    moves
}
