//! Counts each parent's children, so that a parent is not deleted from under them.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use redis::Value;
use tokio::time::Instant;

use super::fence::{Changed, Fenced, MOVED, Pass};
use super::keys::{Annex, LayoutKeys};
use super::writer::LATE;
use super::{placement, report};
use crate::id::Id;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::Lineage;
use crate::layouts::registry::Registry;
use crate::records::update::Delivery;
use crate::redis::{
    Access, CALL_WEIGHT_MAX, Channel, Context, Result, Script, Unreadable, isolate_damage, parse,
    script,
};

static RECORD_COUNT_CHILDREN: LazyLock<Script> = script!("records/count_children");

/// Adds to each parent's count, unless it has had that from this batch.
pub async fn count(
    context @ Context { redis, namespace, .. }: &Context,
    registry: &Registry,
    lineage: &Arc<Lineage>,
    changes: impl Iterator<Item = (&Id, i64)>,
    Delivery { batch, in_time_until }: Delivery,
    deadline: Instant,
) -> Result<()> {
    let layout = lineage.latest();
    let mut by_slot = BTreeMap::<_, Vec<_>>::new();
    for (id, amount) in changes {
        let Ok(record) = layout.record_id(id.clone()) else { continue };
        let key = placement::record_keys(namespace, layout, &record).annex(Annex::Children);
        by_slot.entry(redis.slot(&key)).or_default().push((key, id, amount));
    }
    let mut calls = Vec::new();
    for (&slot, changes) in &by_slot {
        let receipts = LayoutKeys::new(namespace, layout.name()).receipts(batch, redis.tag(slot));
        for changes in changes.chunks(CALL_WEIGHT_MAX) {
            let keys =
                changes.iter().map(|(key, ..)| key).chain([&receipts]).map(Into::into).collect();
            let changes: Vec<_> = changes.iter().map(|&(_, id, amount)| (id, amount)).collect();
            let changed = || {
                let counts =
                    changes.iter().map(|&(id, _)| Changed::Annex(id.clone(), Annex::Children));
                counts
                    .chain(redis.is_sharded().then(|| Changed::Receipts(receipts.clone())))
                    .collect()
            };
            let call = Pass::of(lineage).call(context, &RECORD_COUNT_CHILDREN, slot, keys, changed);
            let call = call.packed(&changes);
            calls.push(call.arg(in_time_until.as_millisecond()).channel(Channel::BackgroundWrites));
        }
    }
    for reply in redis.run(Access::Write, calls, deadline).await {
        let reply = reply?;
        if let Some(fenced) = Fenced::read(&reply) {
            // The batch is drained again, with the layout as it then is.
            return fenced.wait(registry, &mut Arc::clone(lineage), deadline).await.and(Err(MOVED));
        }
        let damaged_keys: Option<Vec<String>> = parse(reply)?;
        for key in damaged_keys.ok_or(LATE)? {
            report::unreadable_key(lineage, &key, &Unreadable::Malformed);
        }
    }
    Ok(())
}

/// How many links lead to each record. A damaged count fails alone.
pub async fn read(
    Context { redis, namespace, .. }: &Context,
    layout: &Layout,
    records: &[&RecordId],
    deadline: Instant,
) -> Result<Vec<Result<i64, Unreadable>>> {
    let ask = |record: &&RecordId| {
        let key = placement::record_keys(namespace, layout, record).annex(Annex::Children);
        redis.command("HGET", &key).arg(record.id.as_str())
    };
    let count = |reply: Value| match parse::<Option<i64>>(reply) {
        Ok(count) => Ok(count.unwrap_or_default()),
        Err(_) => Err(Unreadable::Malformed),
    };
    let replies = redis.run(Access::Read, records.iter().map(ask).collect(), deadline).await;
    replies.into_iter().map(|reply| Ok(isolate_damage(reply)?.and_then(count))).collect()
}
