//! Changes the links of many records: those that an import names, or all of a layout's.

use std::sync::Arc;

use futures_util::future::join_all;

use super::steps::{Damage, Mended, Observer, deadline, pace, progress};
use super::store::Store;
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::Lineage;
use crate::layouts::link::Link;
use crate::records::store::keys::Annex;
use crate::records::store::links::ParentChanges;
use crate::records::store::placement::interface::KeyKind;
use crate::redis::{Result, Unreadable, isolate_damage};

/// Each record names all its possible days, and live requests wait behind a pipeline.
const RECORDS_PER_PIPELINE: usize = 32;

pub struct Relink {
    pub record: RecordId,
    /// The link that the record is taken to have.
    pub stored: Vec<u8>,
    pub changes: ParentChanges,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// Only counts the links that [`Self::Update`] would change.
    Count,
    /// Has each record add to its parents what the latest version says.
    Update,
    /// Takes back from the parents all that each record has added.
    Remove,
}

/// A damaged record fails alone.
pub async fn relink_all(
    store: &Store,
    lineage: &Arc<Lineage>,
    relinks: &[Relink],
) -> Result<Vec<Result<(), Unreadable>>> {
    let mut results = Vec::with_capacity(relinks.len());
    for relinks in relinks.chunks(RECORDS_PER_PIPELINE) {
        let linking = relinks.iter().map(|Relink { record, stored, changes }| {
            store.records.links(lineage, pace()).change(record, stored.clone(), changes, None)
        });
        for result in join_all(linking).await {
            results.push(isolate_damage(result)?.map(drop));
        }
    }
    Ok(results)
}

/// Returns once the parents have been told. It keeps no state, so a rerun skips what is done.
pub async fn relink_layout(
    store: &Store,
    lineage: &Arc<Lineage>,
    goal: Goal,
    observer: &dyn Observer,
) -> anyhow::Result<Mended> {
    let layout = lineage.latest();
    let maintenance = &store.records.maintenance;
    let removed = layout.parents.iter().filter(|_| goal == Goal::Remove);
    let changes: ParentChanges = removed.map(|parent| (parent.name.clone(), None)).collect();
    let is_done = |stored: &[u8]| {
        let version = Link::decode(lineage, stored).map(|link| link.version.definition.version);
        goal != Goal::Remove && version == Some(layout.parents_since)
    };

    let progress = progress(observer, layout.name(), "links");
    let damage = Damage::new(observer);
    let mut scan = maintenance.scan(layout, deadline()).await?;
    while let Some(keys) = scan.next(deadline()).await? {
        let keys = keys.iter().map(|key| maintenance.identify(layout, key));
        let keys = keys.filter(|key| key.kind == Some(KeyKind::Annex(Annex::Links)));
        let keys: Vec<_> = keys.map(|key| key.name).collect();
        let mut relinks = Vec::new();
        for (key, contents) in
            keys.iter().zip(maintenance.read_annexes(layout, &keys, pace()).await?)
        {
            let contents = contents.inspect_err(|cause| damage.note(key, cause));
            let pending = contents.into_iter().flatten().filter(|(_, stored)| !is_done(stored));
            relinks.extend(pending.map(|(record, stored)| Relink {
                record,
                stored,
                changes: changes.clone(),
            }));
        }
        progress.advance(relinks.len() as u64);
        if goal != Goal::Count {
            for (relink, result) in relinks.iter().zip(relink_all(store, lineage, &relinks).await?)
            {
                if let Err(cause) = result {
                    damage.note(
                        &format!("id {:?}, to move its parents' sums", relink.record.id.as_str()),
                        &cause,
                    );
                }
            }
        }
    }
    store.journal.flush(deadline()).await?;
    Ok(Mended { count: progress.done(), unreadable: damage.count() })
}
