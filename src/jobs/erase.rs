//! Removes an actor from every record and every audience.
//!
//! No index leads from an actor to their records or marks, so this walks the keys. It keeps no
//! state: each membership goes together with its count, and the id goes last.

use std::sync::Arc;

use anyhow::ensure;

use super::steps::{Observer, confirm_replicated, deadline, pace, progress, registered};
use super::store::Store;
use crate::id::Id;
use crate::layouts::cells::Element;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::Lineage;
use crate::records::store::actors::edits::Edit;
use crate::records::store::actors::walk::{FoundLists, RecordsWithActors};
use crate::records::store::placement::interface::KeyKind;
use crate::records::store::viewers;
use crate::records::update::{Action, Receipt, Update, Write, WriteResult};
use crate::redis::{Access, Unreadable, isolate_damage};

/// One pass is for the live fields, one for the dropped, and one to see that nothing is left. The
/// rest are for an actor who is still active.
const PASSES_MAX: usize = 8;

#[derive(Default)]
pub struct Erasure {
    pub memberships: u64,
    /// How often the actor was remembered in a field with `once`. Those counts stay.
    pub visits: u64,
    pub marks: u64,
    /// The records that may still name the actor, each with the reason.
    pub unreadable: Vec<String>,
}

struct Eraser<'a> {
    store: &'a Store,
    actor: &'a Id,
    observer: &'a dyn Observer,
    report: Erasure,
}

/// The elements of one record in which the actor is a member.
struct Memberships {
    record: RecordId,
    elements: Vec<Element>,
}

pub async fn erase(store: &Store, actor: &Id, observer: &dyn Observer) -> anyhow::Result<Erasure> {
    let mut eraser = Eraser { store, actor, observer, report: Erasure::default() };
    let catalog = store.registry.refresh(deadline()).await?;
    for lineage in catalog.lineages() {
        let definition = &lineage.latest().definition;
        let can_have_actors = definition.total && !definition.mask;
        if can_have_actors || lineage.layouts().any(|layout| layout.once_fields().next().is_some())
        {
            eraser.erase_from_layout(lineage).await?;
            // The copy that a move makes, or the keys that it has left, can still name the actor.
            let name = lineage.latest().name();
            if registered(store, name).await?.moving.is_some() {
                let cause =
                    "it has not finished moving: let `tallybit migrate` finish, and erase again";
                eraser.report.unreadable.push(format!("{name}: {cause}"));
            }
        }
    }
    let had_marks = eraser.erase_from_audiences().await?;
    ensure!(
        had_marks || catalog.lineages().next().is_some(),
        "this Redis has neither a layout nor this actor: check --redis and --namespace"
    );
    confirm_replicated(store).await?;
    Ok(eraser.report)
}

impl Eraser<'_> {
    async fn erase_from_layout(&mut self, lineage: &Arc<Lineage>) -> anyhow::Result<()> {
        let maintenance = &self.store.records.maintenance;
        let layout = lineage.latest();
        let progress = progress(self.observer, layout.name(), "records and keys");
        let mut lists = RecordsWithActors::start(maintenance, layout, pace()).await?;
        while let Some(FoundLists { records, unreadable }) = lists.next().await? {
            let named = unreadable.iter().map(|(key, cause)| format!("{key}: {cause}"));
            self.report.unreadable.extend(named);
            progress.advance(records.len() as u64);
            self.erase_from_records(lineage, records).await?;
        }
        if lineage.layouts().all(|layout| layout.once_fields().next().is_none()) {
            return Ok(());
        }
        let mut scan = maintenance.scan(layout, deadline()).await?;
        while let Some(keys) = scan.next(deadline()).await? {
            let mut viewer_keys = Vec::new();
            for key in keys.iter().map(|key| maintenance.identify(layout, key)) {
                if let Some(KeyKind::Viewers(record)) = key.kind {
                    viewer_keys.push((key.name, record));
                }
            }
            let context = &self.store.context;
            self.report.visits +=
                viewers::forget(context, &viewer_keys, self.actor, deadline()).await?;
            progress.advance(keys.len() as u64);
        }
        Ok(())
    }

    /// Returns once none of `records` names the actor, but for the unreadable ones.
    async fn erase_from_records(
        &mut self,
        lineage: &Arc<Lineage>,
        mut records: Vec<RecordId>,
    ) -> anyhow::Result<()> {
        for pass in 1.. {
            let memberships = self.find_memberships(lineage, records).await?;
            if memberships.is_empty() {
                break;
            }
            ensure!(pass < PASSES_MAX, "the actor is still being counted: stop that, then erase");
            records = self.take_back(lineage.latest().name(), memberships).await?;
        }
        Ok(())
    }

    async fn find_memberships(
        &mut self,
        lineage: &Arc<Lineage>,
        records: Vec<RecordId>,
    ) -> anyhow::Result<Vec<Memberships>> {
        let actors = &self.store.records.actors;
        let results = actors.memberships(lineage, &records, self.actor, deadline()).await?;
        let mut found = Vec::new();
        for (record, result) in records.into_iter().zip(results) {
            match isolate_damage(result)? {
                Ok(elements) if elements.is_empty() => {}
                Ok(elements) => found.push(Memberships { record, elements }),
                Err(cause) => self.note_unreadable(lineage.latest(), &record, &cause),
            }
        }
        Ok(found)
    }

    /// Returns the records that are worth another look.
    async fn take_back(
        &mut self,
        layout: &str,
        memberships: Vec<Memberships>,
    ) -> anyhow::Result<Vec<RecordId>> {
        // Read after the memberships, so that a field added meanwhile is not taken for a dropped one.
        let lineage = registered(self.store, layout).await?;
        let layout = lineage.latest();
        let store = &self.store.records;
        let mut writes = Vec::new();
        for Memberships { record, elements } in &memberships {
            let is_live = |element: &&Element| layout.numbered(element.field).is_some();
            let live: Vec<_> = elements.iter().filter(is_live).collect();
            if live.is_empty() {
                // They count in no value.
                let leaves = Some(elements.clone());
                let edit = Edit { record, actor: self.actor, leaves, joins: Vec::new() };
                store.actors.edit(&lineage, &[edit], deadline()).await?;
            }
            writes.extend(live.into_iter().map(|&element| self.unlike(record, element)));
        }

        let mut records: Vec<_> = memberships.into_iter().map(|found| found.record).collect();
        let receipts = store.writer.apply_all(&lineage, writes.clone(), deadline()).await?;
        for (Write { record, .. }, receipt) in writes.iter().zip(receipts) {
            match isolate_damage(receipt)? {
                Ok(Receipt { result: WriteResult::Applied(_), .. }) => self.report.memberships += 1,
                Ok(_) => {}
                Err(cause) => {
                    self.note_unreadable(layout, record, &cause);
                    records.retain(|other| other != record);
                }
            }
        }
        Ok(records)
    }

    fn unlike(&self, record: &RecordId, element: Element) -> Write {
        let actor = Some(self.actor.clone());
        let update = Update { actor, ..Update::single(element, Action::Add(-1)) };
        Write { record: record.clone(), update, idempotency_key: None }
    }

    /// One damaged record must not keep the actor in all the others, so it is only reported.
    fn note_unreadable(&mut self, layout: &Layout, record: &RecordId, cause: &Unreadable) {
        let unreadable = &mut self.report.unreadable;
        unreadable.push(format!("{} {:?}: {cause}", layout.name(), record.id.as_str()));
        unreadable.dedup();
    }

    /// Returns whether the audiences knew the actor.
    async fn erase_from_audiences(&mut self) -> anyhow::Result<bool> {
        let audiences = &self.store.audiences.actors;
        let Some(known) = audiences.find(self.actor, Access::Read, deadline()).await? else {
            return Ok(false);
        };
        let progress = progress(self.observer, "audiences", "bitmaps");
        let mut scan = audiences.scan_bitmaps(&known, deadline()).await?;
        while let Some(keys) = scan.next(deadline()).await? {
            progress.advance(keys.len() as u64);
            let bitmaps = keys.into_iter().filter_map(|key| String::from_utf8(key).ok());
            self.report.marks += audiences.clear_bits(&known, bitmaps, deadline()).await?;
        }
        audiences.erase(&known, deadline()).await?;
        Ok(true)
    }
}
