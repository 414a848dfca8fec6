//! Sweeps a layout's stored keys up to its latest version, and rebuilds its rankings.
//!
//! Each key says its own version, so a sweep keeps no state: a rerun skips what is done.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::Context;
use futures_util::TryStreamExt;

use super::steps::{Observer, Progress, Warning, deadline, pace, progress};
use super::store::Store;
use crate::layouts::layout::Layout;
use crate::layouts::lineage::Lineage;
use crate::records::journal::healer;
use crate::records::rankings::rebuild::RebuildObserver;
use crate::records::store::buckets::BucketCursor;
use crate::records::store::maintenance::FoundKey;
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
    let mut pages = maintenance.scan(latest, deadline()).await?.into_pages(pace());
    while let Some(keys) = pages.try_next().await? {
        let SortedKeys { keys, buckets, unused } = SortedKeys::new(store, latest, &keys);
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
        let unused: Vec<_> = unused.iter().map(String::as_str).collect();
        maintenance.unlink(&unused, deadline()).await?;
    }
    Ok(sweep)
}

/// Some scanned keys, by what a sweep does with them.
#[derive(Default)]
struct SortedKeys {
    /// Those that hold totals or slices.
    keys: Vec<ValuesKey>,
    /// Once more, those of them that are buckets.
    buckets: Vec<BucketCursor>,
    /// Those of a ranking, a feed or a journal that the latest version does not have.
    unused: Vec<String>,
}

impl SortedKeys {
    fn new(store: &Store, latest: &Layout, scanned: &[Vec<u8>]) -> Self {
        let mut sorted = Self::default();
        for key in scanned {
            let FoundKey { name, kind } = store.records.maintenance.identify(latest, key);
            match kind {
                Some(KeyKind::Values { day, .. }) => sorted.keys.push(ValuesKey { name, day }),
                Some(KeyKind::Bucket { day }) => {
                    let key = ValuesKey { name, day };
                    sorted.keys.push(key.clone());
                    sorted.buckets.push(key.into());
                }
                Some(KeyKind::Ranking(ranking)) if !ranking.is_kept_by(latest) => {
                    sorted.unused.push(name)
                }
                Some(KeyKind::Feed) if latest.definition.changes.is_none() => {
                    sorted.unused.push(name)
                }
                Some(KeyKind::Journal) if !latest.has_journal() => sorted.unused.push(name),
                _ => {}
            }
        }
        sorted
    }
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
    if !layout.has_ranked_fields() {
        return Ok(None);
    }
    let progress = progress(observer, layout.name(), "totals and days ranked");
    let ranking = RankingProgress { observer, progress, unreadable: Cell::new(0) };
    let rebuilt = healer::rebuild(&store.journal.rankings, lineage, &ranking, pace()).await;
    rebuilt.with_context(|| format!("the rankings of {}", layout.name()))?;
    Ok(Some(Ranked { read: ranking.progress.done(), unreadable: ranking.unreadable.get() }))
}

struct RankingProgress<'a> {
    observer: &'a dyn Observer,
    progress: Progress<'a>,
    unreadable: Cell<u64>,
}

impl RebuildObserver for RankingProgress<'_> {
    fn part_read(&self) {
        self.progress.advance(1);
    }

    fn unreadable(&self, what: &str, cause: &Unreadable) {
        self.observer.warn(Warning::Unreadable { what: &what, cause });
        self.unreadable.update(|count| count + 1);
    }
}
