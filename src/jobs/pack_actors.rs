//! Moves the actors that formats 1 and 2 have stored, each in a field of their own, into chunks.

use std::sync::Arc;

use futures_util::TryStreamExt;

use super::steps::{Damage, Mended, Observer, deadline, pace, progress};
use super::store::Store;
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::Lineage;
use crate::records::store::actors::edits::Edit;
use crate::records::store::placement::interface::KeyKind;
use crate::redis::Unreadable;

/// Counts the actors that it moves. It keeps no state, so a rerun skips what is done.
pub async fn pack(
    store: &Store,
    lineage: &Arc<Lineage>,
    dry_run: bool,
    observer: &dyn Observer,
) -> anyhow::Result<Mended> {
    let layout = lineage.latest();
    let (maintenance, actors) = (&store.records.maintenance, &store.records.actors);
    let progress = progress(observer, layout.name(), "actors packed");
    let damage = Damage::new(observer);
    let warn = |record: &RecordId, cause: &Unreadable| {
        damage.note(&format!("the actors of id {:?}", record.id.as_str()), cause)
    };
    let scan = maintenance.scan_for(layout, |keys| keys.actors_pattern(), pace()).await?;
    let mut found = scan.into_pages(pace());
    while let Some(keys) = found.try_next().await? {
        let record = |key: &Vec<u8>| match maintenance.identify(layout, key).kind? {
            KeyKind::Actors(record) => Some(record),
            _ => None,
        };
        let mut pages =
            actors.all_pages(layout, keys.iter().filter_map(record).collect()).up_to_chunks();
        while let Some(step) = pages.next(deadline()).await? {
            let mut edits = Vec::new();
            for (record, page) in &step {
                let Ok(page) = page.as_ref().inspect_err(|cause| warn(record, cause)) else {
                    continue;
                };
                let unchanged =
                    |actor| Edit { record, actor, leaves: Some(Vec::new()), joins: Vec::new() };
                edits.extend(
                    page.actors[..page.plain_count].iter().map(|(actor, _)| unchanged(actor)),
                );
            }
            progress.advance(edits.len() as u64);
            if !dry_run {
                let damaged = actors.edit(lineage, &edits, deadline()).await?;
                damaged.iter().for_each(|(record, cause)| warn(record, cause));
            }
        }
    }
    Ok(Mended { count: progress.done(), unreadable: damage.count() })
}
