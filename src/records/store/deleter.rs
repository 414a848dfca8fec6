//! Deletes one record, with its slices, its actors, its viewers and its link.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use redis::Value;
use serde::Serialize;
use tokio::time::Instant;

use super::fence::{Changed, Fenced, Pass};
use super::keys::{Annex, LayoutKeys};
use super::placement::interface::{Place, Shape};
use super::{placement, report, viewers};
use crate::calendar::Day;
use crate::digest::Digest;
use crate::idempotency::{IdempotencyKey, KeyedRequest};
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::Lineage;
use crate::layouts::registry::Registry;
use crate::records::journal::agenda::Agendas;
use crate::records::journal::entry::DeletionEntries;
use crate::redis::{
    Access, Cause, Context, Result, Script, StoreError, Unreadable, Workload, parse, script,
};

static RECORD_DELETE: LazyLock<Script> = script!("records/delete");

pub enum Deletion {
    Done {
        replayed: bool,
    },
    /// The idempotency key belongs to another change.
    Mismatch,
    /// This many links lead to it, so it stays.
    HasChildren(String),
}

/// The parts of a record that stay.
#[derive(Default)]
pub struct Spared {
    pub total: bool,
    pub days: BTreeSet<Day>,
    /// The link has to stay if any other part does, since the parents count that. With this, the
    /// record may have children.
    pub link_and_viewers: bool,
}

/// What to do with a total that is of no version that this instance knows.
#[derive(Clone, Copy, PartialEq)]
enum IfUnknown {
    Stop,
    Delete,
}

/// The argument of `lua/records/delete.lua`.
#[derive(Serialize)]
struct DeleteArguments<'a> {
    id: &'a str,
    shapes: Vec<Shape>,
    place: Place<'a>,
    idempotency: Option<KeyedRequest>,
    force: bool,
    spare_total: bool,
    viewer_keys: usize,
    childless: bool,
    has_short_lists: bool,
    link: Option<LinkArguments>,
    journal: Option<DeletionEntries>,
}

#[derive(Serialize)]
struct LinkArguments {
    is_spared: bool,
}

pub struct Deleter {
    context: Context,
    registry: Arc<Registry>,
    agendas: Arc<Agendas>,
}

impl Deleter {
    pub(super) fn new(context: &Context, registry: &Arc<Registry>, agendas: &Arc<Agendas>) -> Self {
        Self {
            context: context.clone(),
            registry: Arc::clone(registry),
            agendas: Arc::clone(agendas),
        }
    }

    /// This is also the way to be rid of a record whose key is damaged, unless others share the
    /// damaged part.
    pub async fn delete(
        &self,
        lineage: &Arc<Lineage>,
        record: &RecordId,
        idempotency_key: Option<IdempotencyKey>,
        deadline: Instant,
    ) -> Result<Deletion> {
        self.remove(lineage, record, idempotency_key, &Spared::default(), deadline).await
    }

    /// Deletes all of the record but what is `spared`.
    pub async fn clear(
        &self,
        lineage: &Arc<Lineage>,
        record: &RecordId,
        spared: &Spared,
        deadline: Instant,
    ) -> Result<()> {
        self.remove(lineage, record, None, spared, deadline).await.map(drop)
    }

    async fn remove(
        &self,
        lineage: &Arc<Lineage>,
        record: &RecordId,
        idempotency_key: Option<IdempotencyKey>,
        spared: &Spared,
        deadline: Instant,
    ) -> Result<Deletion> {
        let _admission = self.context.redis.admit(Workload::Writes, 1)?;
        let (mut lineage, mut if_unknown) = (Arc::clone(lineage), IfUnknown::Stop);
        loop {
            let reply =
                self.send(&lineage, record, idempotency_key, spared, if_unknown, deadline).await?;
            if let Some(fenced) = Fenced::read(&reply) {
                fenced.wait(&self.registry, &mut lineage, deadline).await?;
                continue;
            }
            let words: Vec<String> = parse(reply).map_err(StoreError::outcome_unknown)?;
            return match Vec::from_iter(words.iter().map(String::as_str))[..] {
                ["deleted"] => Ok(Deletion::Done { replayed: false }),
                ["replayed", ..] => Ok(Deletion::Done { replayed: true }),
                ["mismatch"] => Ok(Deletion::Mismatch),
                ["has_children", count] => Ok(Deletion::HasChildren(count.to_owned())),
                ["stale"] if if_unknown == IfUnknown::Stop => {
                    // A newer version may keep more days, whose slices have to be named too.
                    lineage = self.registry.renew(&lineage, deadline).await?;
                    if_unknown = IfUnknown::Delete;
                    continue;
                }
                ["stale" | "damaged"] => {
                    Err(report::unreadable(&lineage, record, &Unreadable::Malformed))
                }
                _ => Err(StoreError::outcome_unknown(Cause::UnexpectedReply)),
            };
        }
    }

    async fn send(
        &self,
        lineage: &Lineage,
        record: &RecordId,
        idempotency_key: Option<IdempotencyKey>,
        spared: &Spared,
        if_unknown: IfUnknown,
        deadline: Instant,
    ) -> Result<Value> {
        let Context { redis, namespace, clock } = &self.context;
        let layout = lineage.latest();
        let keys = placement::record_keys(namespace, layout, record);
        let mut names = vec![keys.total().to_owned()];
        names.extend(idempotency_key.map(|idempotency_key| keys.marker(idempotency_key.key)));
        let is_parent = self.registry.catalog()?.children(layout.name()).next().is_some();
        let childless = is_parent && !spared.link_and_viewers;
        names.extend(childless.then(|| keys.annex(Annex::Children)));
        names.extend(keys.short_lists());
        names.push(keys.actors());
        let viewer_keys: Vec<_> = layout
            .once_fields()
            .filter(|_| !spared.link_and_viewers)
            .flat_map(|(field, _)| viewers::all_keys(layout, &keys, field, clock))
            .collect();
        names.extend_from_slice(&viewer_keys);
        let mut days = lineage.possible_days(clock.now());
        days.retain(|day| !spared.days.contains(day));
        names.extend(days.iter().map(|&day| keys.slice(day)));
        let link = layout.has_links().then(|| {
            names.push(keys.annex(Annex::Links));
            LinkArguments { is_spared: spared.link_and_viewers }
        });
        let slot = redis.slot(keys.total());
        let journal = layout.has_journal().then(|| {
            names.push(LayoutKeys::new(namespace, layout.name()).journal(redis.tag(slot)));
            DeletionEntries::new(&record.id, &days)
        });

        let placement = placement::of(layout);
        let changes = || {
            let marker = idempotency_key.map(|key| Changed::marker(record, &keys, key));
            [Changed::Record(record.id.clone())].into_iter().chain(marker).collect()
        };
        let names = names.into_iter().map(Into::into).collect();
        let call = Pass::of(lineage).call(&self.context, &RECORD_DELETE, slot, names, changes);
        let call = call.packed(&DeleteArguments {
            id: record.id.as_str(),
            shapes: lineage
                .placed_layouts()
                .rev()
                .map(|layout| placement.shape(layout, None))
                .collect(),
            place: placement.place(record),
            idempotency: idempotency_key.map(|key| KeyedRequest::new(key, Digest::of("delete"))),
            force: if_unknown == IfUnknown::Delete,
            spare_total: spared.total,
            viewer_keys: viewer_keys.len(),
            childless,
            has_short_lists: keys.shares_total(),
            link,
            journal,
        });
        let reply = redis.call(Access::Write, call, deadline).await;
        self.agendas.note(layout, slot, layout.has_journal());
        Ok(reply?)
    }
}
