//! Rebuilds a layout's rankings from its stored records, and deletes those of fields that are no
//! longer ranked.

use std::sync::Arc;

use anyhow::Context;

use super::observer::{Observer, Warning, progress};
use super::steps::{deadline, pace};
use crate::domain::lineage::Lineage;
use crate::store::Store;
use crate::store::records::Finding;
use crate::store::records::placement::KeyKind;

#[derive(Default)]
pub struct Ranked {
    /// Totals and day slices.
    pub read: u64,
    pub unreadable: u64,
}

/// Every instance must know the latest version by now, or its writes could go unranked. It returns
/// `None` if that version ranks no field.
pub async fn rank(
    store: &Store,
    lineage: &Arc<Lineage>,
    observer: &dyn Observer,
) -> anyhow::Result<Option<Ranked>> {
    let layout = lineage.latest();
    if !lineage.layouts().any(|version| version.has_ranked_fields()) {
        return Ok(None);
    }
    let maintenance = &store.records.maintenance;
    let progress = progress(observer, layout.name(), "totals and days ranked");
    let rebuild = store.rankings.begin_rebuild(lineage, pace()).await;
    let rebuild = rebuild.with_context(|| format!("the rankings of {}", layout.name()))?;

    let mut unreadable = 0;
    let mut reader = store.records.key_reader(lineage);
    let mut scan = maintenance.scan(layout.name(), deadline()).await?;
    while let Some(keys) = scan.next(deadline()).await? {
        for key in keys.iter().map(|key| maintenance.identify(layout, key)) {
            match key.kind {
                Some(KeyKind::Ranking(element)) if !layout.is_ranked(element) => {
                    maintenance.unlink(&[&key.name], deadline()).await?;
                }
                _ if layout.has_ranked_fields() => reader.add(key),
                _ => {}
            }
        }
        while let Some(findings) = reader.next(deadline()).await? {
            for finding in findings {
                match finding {
                    Finding::Values { record, day, values } => {
                        rebuild.offer(&record.id, day, &values);
                        progress.advance(1);
                    }
                    Finding::Unreadable { what, cause, .. } => {
                        observer.warn(Warning::Unreadable { what: &what, cause: &cause });
                        unreadable += 1;
                    }
                }
            }
        }
    }
    if unreadable > 0 {
        rebuild.allow_for_unknown_values().await?;
    }
    rebuild.finish().await?;
    Ok(layout.has_ranked_fields().then(|| Ranked { read: progress.done(), unreadable }))
}
