//! Leaves each actor one value of a choice that a later version has added: the one that they took last.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::steps::{Damage, Mended, Observer, deadline, pace, progress};
use super::store::Store;
use crate::id::Id;
use crate::layouts::cells::Element;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::Lineage;
use crate::records::store::actors::walk::RecordsWithActors;
use crate::records::update::{Action, Target, Update, Write};
use crate::redis::{CALL_WEIGHT_MAX, isolate_damage};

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
    let damage = Damage::new(observer);
    let name = |record: &RecordId| format!("id {:?}, to settle its votes", record.id.as_str());
    let mut lists = RecordsWithActors::start(maintenance, layout, pace()).await?;
    while let Some(found) = lists.next().await? {
        found.unreadable.iter().for_each(|(key, cause)| damage.note(key, cause));
        let mut pages = store.records.actors.all_pages(layout, found.records);
        while let Some(step) = pages.next(deadline()).await? {
            let mut writes = Vec::new();
            for (record, page) in step {
                let page = page.inspect_err(|cause| damage.note(&name(&record), cause));
                for (actor, held) in page.iter().flat_map(|page| &page.actors) {
                    let kept = last_of_several(layout, held);
                    writes.extend(kept.map(|element| keep(&record, actor, element)));
                }
            }
            progress.advance(writes.len() as u64);
            for writes in writes.chunks(CALL_WEIGHT_MAX).filter(|_| !dry_run) {
                let receipts = store.records.writer.apply_all(lineage, writes.to_vec(), deadline());
                for (write, receipt) in writes.iter().zip(receipts.await?) {
                    if let Err(cause) = isolate_damage(receipt)? {
                        damage.note(&name(&write.record), &cause);
                    }
                }
            }
        }
    }
    Ok(Mended { count: progress.done(), unreadable: damage.count() })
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
