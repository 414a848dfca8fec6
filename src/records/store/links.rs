//! Reads and changes the links from records to their parents.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use redis::Value;
use serde::Serialize;
use tokio::time::Instant;

use super::fence::{self, Changed, Fenced, MOVED, Pass};
use super::keys::{Annex, LayoutKeys, RecordKeys};
use super::placement::interface::{Place, Shape};
use super::upgrader::{Upgrade, ValuesKey};
use super::{Records, placement, report};
use crate::deadline::Pace;
use crate::digest::Digest;
use crate::id::Id;
use crate::idempotency::{IdempotencyKey, KeyedRequest};
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::{Lineage, Turn};
use crate::layouts::link::{Link, ParentIds};
use crate::records::journal::entry;
use crate::redis::{
    Access, CallError, Cause, Channel, Context, Result, Script, StoreError, Unreadable, Workload,
    isolate_damage, parse, script,
};

static RECORD_LINK: LazyLock<Script> = script!("records/link");

/// A step of this many takes Redis, and then the service, about half a millisecond.
const READS_PER_STEP: usize = 256;

/// For each parent that is to change, its new id or none. The others stay.
pub type ParentChanges = BTreeMap<String, Option<Id>>;

pub enum Linking {
    Done {
        parents: ParentIds,
        replayed: bool,
    },
    /// The idempotency key belongs to another change.
    Mismatch,
}

/// The first argument of `lua/records/link.lua`.
#[derive(Serialize)]
struct LinkArguments<'a> {
    shape: Shape,
    place: Place<'a>,
    id: &'a str,
    idempotency: Option<&'a KeyedRequest>,
    days: Vec<String>,
    fence_turn: Option<Turn>,
}

/// It gains the versions that the links turn out to name.
pub struct Links<'a> {
    pub(super) records: &'a Records,
    pub(super) lineage: Arc<Lineage>,
    pub(super) pace: Pace,
}

impl Links<'_> {
    /// Each record's parents, from the primaries. A damaged link fails alone.
    pub async fn read(
        &mut self,
        records: &[RecordId],
    ) -> Result<Vec<Result<ParentIds, Unreadable>>> {
        let mut all = Vec::with_capacity(records.len());
        for records in records.chunks(READS_PER_STEP) {
            let replies = self.fetch(records).await?;
            for (record, reply) in records.iter().zip(replies) {
                all.push(match isolate_damage(reply)? {
                    Ok(reply) => {
                        let link: Option<Vec<u8>> = parse(reply)?;
                        isolate_damage(self.decode(record, &link.unwrap_or_default()).await)?
                    }
                    Err(cause) => Err(cause),
                });
            }
        }
        Ok(all)
    }

    async fn fetch(&mut self, records: &[RecordId]) -> Result<Vec<Result<Value, CallError>>> {
        let Records { context, registry, .. } = self.records;
        loop {
            let deadline = self.pace.next_deadline();
            let keys: Vec<_> = records.iter().map(|it| self.keys(it).annex(Annex::Links)).collect();
            let calls = keys.iter().zip(records).map(|(key, record)| {
                context.redis.command("HGET", key).arg(record.id.as_str()).channel(Channel::Pool)
            });
            let replies = context.redis.run(Access::Read, calls.collect(), deadline).await;
            let read = (context.redis.slot(&keys[0]), Access::Read);
            if !fence::has_moved(context, registry, &mut self.lineage, read, deadline).await? {
                return Ok(replies);
            }
        }
    }

    /// The parents in a stored link. An empty one has none.
    pub async fn decode(&mut self, record: &RecordId, link: &[u8]) -> Result<ParentIds> {
        if link.is_empty() {
            return Ok(ParentIds::new());
        }
        let mut decoded = Link::decode(&self.lineage, link);
        if decoded.is_none() {
            self.renew().await?;
            decoded = Link::decode(&self.lineage, link);
        }
        let link = decoded.ok_or_else(|| self.damage(record, &Unreadable::Malformed))?;
        Ok(link.ids(self.lineage.latest()))
    }

    /// Gives the record a link of the latest version, with these changes. `stored` is the link that
    /// it is taken to have now, and a wrong guess costs one more call.
    pub async fn change(
        mut self,
        record: &RecordId,
        mut stored: Vec<u8>,
        changes: &ParentChanges,
        key: Option<IdempotencyKey>,
    ) -> Result<Linking> {
        let Records { context, agendas, .. } = self.records;
        let deadline = self.pace.next_deadline();
        let _admission = context.redis.admit(Workload::Writes, 1)?;
        agendas.let_drain_catch_up(self.lineage.latest(), deadline).await;
        let request = key.map(|key| KeyedRequest::new(key, digest(changes)));
        loop {
            let mut parents = self.decode(record, &stored).await?;
            parents.retain(|name, _| !changes.contains_key(name));
            parents
                .extend(changes.iter().filter_map(|(name, id)| Some((name.clone(), id.clone()?))));
            let new = Link::encode(self.lineage.latest(), &parents);
            self.lineage.latest().record_id(record.id.clone()).map_err(|_| MOVED)?;
            let reply =
                self.send(record, [&stored, &new], key.zip(request.as_ref()), deadline).await?;
            if let Some(fenced) = Fenced::read(&reply) {
                fenced.wait(&self.records.registry, &mut self.lineage, deadline).await?;
                continue;
            }
            let reply: Vec<Vec<u8>> = parse(reply).map_err(StoreError::outcome_unknown)?;
            match Vec::from_iter(reply.iter().map(Vec::as_slice))[..] {
                [b"linked", link] | [b"replayed", _, link] => {
                    let parents = self.decode(record, link).await?;
                    return Ok(Linking::Done { parents, replayed: reply[0] == b"replayed" });
                }
                [b"mismatch"] => return Ok(Linking::Mismatch),
                [b"other", link] => stored = link.to_vec(),
                [b"stale"] => self.upgrade(record, deadline).await?,
                [b"damaged"] => return Err(self.damage(record, &Unreadable::Malformed)),
                _ => return Err(StoreError::outcome_unknown(Cause::UnexpectedReply)),
            }
        }
    }

    async fn send(
        &self,
        record: &RecordId,
        [stored, new]: [&[u8]; 2],
        idempotency: Option<(IdempotencyKey, &KeyedRequest)>,
        deadline: Instant,
    ) -> Result<Value> {
        let context @ Context { redis, namespace, clock } = &self.records.context;
        let (key, idempotency) = idempotency.unzip();
        let layout = self.lineage.latest();
        let keys = self.keys(record);
        let slot = redis.slot(keys.total());
        let days = self.lineage.possible_days(clock.now());
        let mut names = vec![keys.total().to_owned(), keys.annex(Annex::Links)];
        names.extend(idempotency.map(|request| keys.marker(request.key)));
        names.extend(days.iter().map(|&day| keys.slice(day)));
        names.push(LayoutKeys::new(namespace, layout.name()).journal(redis.tag(slot)));

        let placement = placement::of(layout);
        let changes = || {
            let marker = key.map(|key| Changed::marker(record, &keys, key));
            [Changed::Annex(record.id.clone(), Annex::Links)].into_iter().chain(marker).collect()
        };
        let names = names.into_iter().map(Into::into).collect();
        let call = Pass::of(&self.lineage).call(context, &RECORD_LINK, slot, names, changes);
        let call = call.packed(&LinkArguments {
            shape: placement.shape(layout, None),
            place: placement.place(record),
            id: record.id.as_str(),
            idempotency,
            days: entry::slice_labels(&days),
            fence_turn: (layout.parents_since > 1).then(|| Turn::new(layout.parents_since, 0)),
        });
        let reply = redis.call(Access::Write, call.arg(stored).arg(new), deadline).await;
        self.records.agendas.note(layout, slot, true);
        Ok(reply?)
    }

    /// Brings the record's total up to the latest version, or learns of a newer one.
    async fn upgrade(&mut self, record: &RecordId, deadline: Instant) -> Result<()> {
        let keys = [ValuesKey { name: self.keys(record).total().to_owned(), day: None }];
        let upgrade = self.records.upgrader.upgrade(&self.lineage, &keys, deadline).await.remove(0);
        match upgrade.map_err(StoreError::into_not_applied)? {
            Upgrade::Unreadable(cause) if !self.renew().await? => Err(self.damage(record, &cause)),
            _ => Ok(()),
        }
    }

    /// Returns whether the registry had a new version.
    async fn renew(&mut self) -> Result<bool> {
        self.records.registry.learn_new_versions(&mut self.lineage, self.pace.next_deadline()).await
    }

    fn damage(&self, record: &RecordId, cause: &Unreadable) -> StoreError {
        report::unreadable(&self.lineage, record, cause)
    }

    fn keys(&self, record: &RecordId) -> RecordKeys {
        placement::record_keys(&self.records.context.namespace, self.lineage.latest(), record)
    }
}

/// Tells a repeat from another request under the same key. It is stored, so its text is pinned.
fn digest(changes: &ParentChanges) -> Digest {
    let line = |(name, id): (_, &Option<Id>)| {
        format!("parent {name} {}\n", id.as_ref().map_or("", Id::as_str))
    };
    Digest::of(changes.iter().map(line).collect::<String>())
}
