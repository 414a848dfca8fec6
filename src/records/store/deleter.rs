//! Deletes one record, with its slices, its actors, its viewers and its link.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use serde::Serialize;
use tokio::time::Instant;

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
#[derive(PartialEq)]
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
        lineage: &Lineage,
        record: &RecordId,
        idempotency_key: Option<IdempotencyKey>,
        deadline: Instant,
    ) -> Result<Deletion> {
        self.remove(lineage, record, idempotency_key, &Spared::default(), deadline).await
    }

    /// Deletes all of the record but what is `spared`.
    pub async fn clear(
        &self,
        lineage: &Lineage,
        record: &RecordId,
        spared: &Spared,
        deadline: Instant,
    ) -> Result<()> {
        self.remove(lineage, record, None, spared, deadline).await.map(drop)
    }

    async fn remove(
        &self,
        lineage: &Lineage,
        record: &RecordId,
        idempotency_key: Option<IdempotencyKey>,
        spared: &Spared,
        deadline: Instant,
    ) -> Result<Deletion> {
        let _admission = self.context.redis.admit(Workload::Writes, 1)?;
        let first_try =
            self.send(lineage, record, idempotency_key, spared, IfUnknown::Stop, deadline);
        if let Some(deletion) = first_try.await? {
            return Ok(deletion);
        }
        // A newer version may keep more days, whose slices have to be named too.
        let lineage = self.registry.renew(lineage, deadline).await?;
        let second_try =
            self.send(&lineage, record, idempotency_key, spared, IfUnknown::Delete, deadline);
        second_try
            .await?
            .ok_or_else(|| report::unreadable(&lineage, record, &Unreadable::Malformed))
    }

    /// `None` if nothing was deleted, because the total is of no known version.
    async fn send(
        &self,
        lineage: &Lineage,
        record: &RecordId,
        idempotency_key: Option<IdempotencyKey>,
        spared: &Spared,
        if_unknown: IfUnknown,
        deadline: Instant,
    ) -> Result<Option<Deletion>> {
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
        let call = redis.script(&RECORD_DELETE, &names).packed(&DeleteArguments {
            id: record.id.as_str(),
            shapes: lineage.layouts().rev().map(|layout| placement.shape(layout, None)).collect(),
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
        let words: Vec<String> = parse(reply?).map_err(StoreError::outcome_unknown)?;
        match words.first().map(String::as_str) {
            Some("deleted") => Ok(Some(Deletion::Done { replayed: false })),
            Some("replayed") => Ok(Some(Deletion::Done { replayed: true })),
            Some("mismatch") => Ok(Some(Deletion::Mismatch)),
            Some("has_children") => Ok(words.last().cloned().map(Deletion::HasChildren)),
            Some("stale") => Ok(None),
            Some("damaged") => Err(report::unreadable(lineage, record, &Unreadable::Malformed)),
            _ => Err(StoreError::outcome_unknown(Cause::UnexpectedReply)),
        }
    }
}
