//! Sweeps a layout's stored keys up to its latest version, and rebuilds its rankings.
//!
//! Each key says its own version, so a sweep keeps no state: a rerun skips what is done.

use std::sync::Arc;

use anyhow::Context;

use super::steps::{Observer, Warning, deadline, pace, progress};
use super::store::Store;
use crate::layouts::layout::Layout;
use crate::layouts::lineage::Lineage;
use crate::records::store::buckets::BucketCursor;
use crate::records::store::maintenance::Finding;
use crate::records::store::placement::interface::KeyKind;
use crate::records::store::upgrader::{Upgrade, ValuesKey};
use crate::redis::Unreadable;

/// The keys of a step share one deadline, and a page is much work.
const KEYS_PER_STEP: usize = 64;
/// Buckets pruned at a time. Redis serves nobody else meanwhile, and one can have 512 records.
const BUCKETS_PER_STEP: usize = 8;
/// How many unreadable keys and entries are named. The rest are only counted.
const EXAMPLES_MAX: usize = 20;

#[derive(Default)]
pub struct Sweep {
    pub keys: u64,
    /// In a dry run, those that would be.
    pub upgraded: u64,
    pub unreadable: u64,
    pub examples: Vec<String>,
}

pub async fn sweep(
    store: &Store,
    lineage: &Lineage,
    dry_run: bool,
    observer: &dyn Observer,
) -> anyhow::Result<Sweep> {
    let maintenance = &store.records.maintenance;
    let latest = lineage.latest();
    let progress = progress(observer, latest.name(), "keys");

    let mut sweep = Sweep::default();
    let mut scan = maintenance.scan(latest.name(), deadline()).await?;
    while let Some(keys) = scan.next(deadline()).await? {
        let (keys, buckets) = values_keys(store, latest, &keys);
        sweep.keys += keys.len() as u64;
        progress.advance(keys.len() as u64);
        let outdated = maintenance.outdated(latest, keys, deadline()).await?;
        if dry_run {
            sweep.upgraded += outdated.len() as u64;
            continue;
        }
        for keys in outdated.chunks(KEYS_PER_STEP) {
            sweep.upgrade(store, lineage, keys).await?;
        }
        sweep.prune(store, latest, buckets).await?;
    }
    Ok(sweep)
}

/// The keys that hold totals or slices, and once more, those of them that are buckets.
fn values_keys(
    store: &Store,
    layout: &Layout,
    scanned: &[Vec<u8>],
) -> (Vec<ValuesKey>, Vec<BucketCursor>) {
    let mut keys = Vec::new();
    let mut buckets = Vec::new();
    for key in scanned {
        let found = store.records.maintenance.identify(layout, key);
        match found.kind {
            Some(KeyKind::Values { day, .. }) => keys.push(ValuesKey { name: found.name, day }),
            Some(KeyKind::Bucket { day }) => {
                let key = ValuesKey { name: found.name, day };
                keys.push(key.clone());
                buckets.push(key.into());
            }
            _ => {}
        }
    }
    (keys, buckets)
}

impl Sweep {
    async fn upgrade(
        &mut self,
        store: &Store,
        lineage: &Lineage,
        keys: &[ValuesKey],
    ) -> anyhow::Result<()> {
        let upgrades = store.records.upgrader.upgrade(lineage, keys, deadline()).await;
        for (key, upgrade) in keys.iter().zip(upgrades) {
            match upgrade? {
                Upgrade::Upgraded => self.upgraded += 1,
                Upgrade::Current => {}
                Upgrade::Unreadable(cause) => self.add_unreadable(&key.name, &cause),
            }
        }
        Ok(())
    }

    /// An upgrade changes only a bucket's header, so the values of dropped fields are removed here.
    /// A bucket that a write has upgraded needs that too.
    async fn prune(
        &mut self,
        store: &Store,
        latest: &Layout,
        mut cursors: Vec<BucketCursor>,
    ) -> anyhow::Result<()> {
        while !cursors.is_empty() {
            let step = cursors.split_off(cursors.len().saturating_sub(BUCKETS_PER_STEP));
            let pruning = store.records.buckets.prune(latest, step, deadline()).await?;
            cursors.extend(pruning.unfinished);
            for entry in &pruning.damaged {
                self.add_unreadable(entry, &Unreadable::Malformed);
            }
        }
        Ok(())
    }

    fn add_unreadable(&mut self, what: &str, cause: &Unreadable) {
        self.unreadable += 1;
        if self.examples.len() < EXAMPLES_MAX {
            self.examples.push(format!("{what}: {cause}"));
        }
    }
}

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
                        rebuild.add_candidates(&record.id, day, &values);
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
