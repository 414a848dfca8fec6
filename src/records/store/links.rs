//! Reads and changes the links from records to their parents.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::Serialize;
use tokio::time::Instant;

use super::keys::{Annex, LayoutKeys, RecordKeys};
use super::placement::interface::{Place, Shape};
use super::upgrader::{Upgrade, ValuesKey};
use super::{Records, placement, report};
use crate::deadline::Pace;
use crate::digest::Digest;
use crate::id::Id;
use crate::idempotency::{IdempotencyKey, KeyedRequest};
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::Lineage;
use crate::layouts::link::{Link, ParentIds};
use crate::records::journal::entry;
use crate::redis::{
    Access, Cause, Channel, Context, Result, Script, StoreError, Unreadable, Workload,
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
        let redis = &self.records.context.redis;
        let mut all = Vec::with_capacity(records.len());
        for records in records.chunks(READS_PER_STEP) {
            let ask = |record: &RecordId| {
                let call = redis.command("HGET", &self.keys(record).annex(Annex::Links));
                call.arg(record.id.as_str()).channel(Channel::Pool)
            };
            let calls = records.iter().map(ask).collect();
            let replies = redis.run(Access::Read, calls, self.pace.next_deadline()).await;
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
            let reply = self.send(record, [&stored, &new], request.as_ref(), deadline).await?;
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
        idempotency: Option<&KeyedRequest>,
        deadline: Instant,
    ) -> Result<Vec<Vec<u8>>> {
        let Context { redis, namespace, clock } = &self.records.context;
        let layout = self.lineage.latest();
        let keys = self.keys(record);
        let slot = redis.slot(keys.total());
        let days = self.lineage.possible_days(clock.now());
        let mut names = vec![keys.total().to_owned(), keys.annex(Annex::Links)];
        names.extend(idempotency.map(|request| keys.marker(request.key)));
        names.extend(days.iter().map(|&day| keys.slice(day)));
        names.push(LayoutKeys::new(namespace, layout.name()).journal(redis.tag(slot)));

        let placement = placement::of(layout);
        let call = redis.script(&RECORD_LINK, &names).packed(&LinkArguments {
            shape: placement.shape(layout, None),
            place: placement.place(record),
            id: record.id.as_str(),
            idempotency,
            days: entry::slice_labels(&days),
        });
        let reply = redis.call(Access::Write, call.arg(stored).arg(new), deadline).await;
        self.records.agendas.note(layout, slot, true);
        parse(reply?).map_err(StoreError::outcome_unknown)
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
