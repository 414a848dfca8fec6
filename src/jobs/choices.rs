//! Leaves each actor one value of a choice that a later version has added: the one that they took last.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::steps::{Mended, Observer, Warning, deadline, progress};
use super::store::Store;
use crate::id::Id;
use crate::layouts::cells::Element;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::Lineage;
use crate::records::store::hash_page::HashPosition;
use crate::records::store::placement::interface::KeyKind;
use crate::records::update::{Action, Target, Update, Write};
use crate::redis::{CALL_WEIGHT_MAX, Unreadable, isolate_damage};

/// Records read at a time. A page of actors can take 100 KB.
const RECORDS_PER_STEP: usize = 32;

/// Whether an earlier version let an actor hold two values of one of the latest's choices.
pub fn may_be_broken(lineage: &Lineage) -> bool {
    lineage.latest().fields.iter().filter(|field| field.choice.is_some()).any(|field| {
        let mut earlier = lineage.layouts().filter_map(|layout| layout.numbered(field.number));
        earlier.any(|earlier| earlier.choice != field.choice)
    })
}

/// Counts the votes that were more than one. The values that are taken back are corrections, and
/// leave the days alone.
pub async fn settle(
    store: &Store,
    lineage: &Arc<Lineage>,
    dry_run: bool,
    observer: &dyn Observer,
) -> anyhow::Result<Mended> {
    let layout = lineage.latest();
    let maintenance = &store.records.maintenance;
    let progress = progress(observer, layout.name(), "votes settled");
    let mut unreadable = BTreeSet::new();
    let mut note_damage = |record: &RecordId, cause: &Unreadable| {
        if unreadable.insert(record.clone()) {
            let what = format!("id {:?}, to settle its votes", record.id.as_str());
            observer.warn(Warning::Unreadable { what: &what, cause });
        }
    };
    let mut scan = maintenance.scan(layout.name(), deadline()).await?;
    while let Some(keys) = scan.next(deadline()).await? {
        let start = |key: &Vec<u8>| match maintenance.identify(layout, key).kind? {
            KeyKind::Actors(record) => Some((record, HashPosition::default())),
            _ => None,
        };
        let mut cursors: Vec<_> = keys.iter().filter_map(start).collect();
        while !cursors.is_empty() {
            let step = cursors.split_off(cursors.len().saturating_sub(RECORDS_PER_STEP));
            let pages = store.records.actors.pages(layout, &step, deadline()).await;
            let mut writes = Vec::new();
            for ((record, _), page) in step.into_iter().zip(pages) {
                let page = isolate_damage(page)?.inspect_err(|cause| note_damage(&record, cause));
                let Ok(page) = page else { continue };
                for (actor, held) in &page.actors {
                    writes.extend(
                        last_of_several(layout, held).map(|element| keep(&record, actor, element)),
                    );
                }
                cursors.extend(page.next.map(|position| (record, position)));
            }
            progress.advance(writes.len() as u64);
            for writes in writes.chunks(CALL_WEIGHT_MAX).filter(|_| !dry_run) {
                let receipts = store.records.writer.apply_all(lineage, writes.to_vec(), deadline());
                for (write, receipt) in writes.iter().zip(receipts.await?) {
                    if let Err(cause) = isolate_damage(receipt)? {
                        note_damage(&write.record, &cause);
                    }
                }
            }
        }
    }
    Ok(Mended { count: progress.done(), unreadable: unreadable.len() as u64 })
}

/// For each choice of which several values are `held`, the one that was taken last.
fn last_of_several(layout: &Layout, held: &[Element]) -> impl Iterator<Item = Element> {
    let mut by_choice = BTreeMap::<_, Vec<_>>::new();
    for &element in held {
        if let Some(choice) = layout.numbered(element.field).and_then(|field| field.choice.as_ref())
        {
            by_choice.entry(choice).or_default().push(element);
        }
    }
    by_choice.into_values().filter(|held| held.len() > 1).filter_map(|mut held| held.pop())
}

fn keep(record: &RecordId, actor: &Id, element: Element) -> Write {
    let change = Update::single(element, Action::Add(0));
    let update = Update { actor: Some(actor.clone()), target: Target::Total, ..change };
    Write { record: record.clone(), update, idempotency_key: None }
}
