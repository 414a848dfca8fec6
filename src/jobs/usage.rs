//! Adds up Redis's memory by layout, policy and audiences, and by kind of key.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::memory::Owner;
use super::moving::forecast::{self, Forecast};
use super::steps::{Observer, deadline, progress};
use super::store::Store;
use crate::calendar::Day;
use crate::layouts::advice;
use crate::layouts::layout::{Layout, Storage};
use crate::layouts::lineage::Lineage;
use crate::layouts::registry::catalog::Catalog;
use crate::records::store::keys::Annex;
use crate::records::store::placement::interface::KeyKind;

#[derive(Default, Serialize)]
pub struct Usage {
    #[serde(flatten)]
    pub all: Amount,
    pub layouts: BTreeMap<String, LayoutUsage>,
    pub policies: BTreeMap<String, Breakdown>,
    pub audiences: Breakdown,
    pub other: Breakdown,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Amount {
    pub keys: u64,
    pub bytes: u64,
}

#[derive(Default, Serialize)]
pub struct Breakdown {
    #[serde(flatten)]
    pub all: Amount,
    pub kinds: BTreeMap<&'static str, Amount>,
}

#[derive(Default, Serialize)]
pub struct LayoutUsage {
    #[serde(flatten)]
    pub memory: Breakdown,
    #[serde(flatten)]
    pub packed: Option<Occupancy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saving: Option<Saving>,
}

/// What a move to packed storage, or to more of it, would do for the records' memory.
#[derive(Serialize)]
pub struct Saving {
    /// As measured.
    pub bytes_now: u64,
    /// An estimate, which has the tables of keys and expiries too.
    pub bytes_after: u64,
    /// Of the version that gets there.
    pub file: String,
}

/// How full a packed layout is.
#[derive(Serialize)]
pub struct Occupancy {
    /// Without totals, those of the fullest day.
    pub records: u64,
    pub expected_records: u64,
    /// Whether most records are in keys that are too full to stay compact. Until then, more records
    /// than expected only share their keys better.
    pub outgrown: bool,
}

struct Tally<'a> {
    store: &'a Store,
    catalog: &'a Catalog,
    usage: Usage,
    /// For each packed layout, the records of each day, or with no day, the totals.
    records: BTreeMap<&'a str, BTreeMap<Option<Day>, RecordCount>>,
}

#[derive(Clone, Copy, Default)]
struct RecordCount {
    all: u64,
    in_overfull_buckets: u64,
}

/// A bucket whose records count against `expected_records`.
struct MainBucket<'a> {
    layout: &'a str,
    day: Option<Day>,
}

pub async fn usage(store: &Store, observer: &dyn Observer) -> anyhow::Result<Usage> {
    let catalog = store.registry.refresh(deadline()).await?;
    let mut tally =
        Tally { store, catalog: &catalog, usage: Usage::default(), records: BTreeMap::new() };
    let progress = progress(observer, "measuring", "keys");
    let mut scan = store.memory.scan(deadline()).await?;
    while let Some(keys) = scan.next(deadline()).await? {
        let keys: Vec<_> = keys.iter().filter_map(|key| str::from_utf8(key).ok()).collect();
        tally.measure(&keys).await?;
        progress.advance(keys.len() as u64);
    }
    let mut usage = tally.finish();
    for lineage in catalog.lineages() {
        let layout = usage.layouts.get_mut(lineage.latest().name()).expect("each layout is listed");
        layout.saving = saving(store, lineage, layout, observer).await?;
    }
    Ok(usage)
}

async fn saving(
    store: &Store,
    lineage: &Arc<Lineage>,
    usage: &LayoutUsage,
    observer: &dyn Observer,
) -> anyhow::Result<Option<Saving>> {
    let layout = lineage.latest();
    let count = |kind| usage.memory.kinds.get(kind).map_or(0, |amount| amount.keys);
    let records = match (&layout.storage, &usage.packed) {
        (_, Some(occupancy)) => occupancy.records * u64::from(occupancy.outgrown),
        _ if !layout.definition.total => count("days"),
        (Storage::Paged(size), _) => count("totals") * size.records as u64,
        _ => count("totals"),
    };
    let Some(digits) = records.checked_ilog10().filter(|_| lineage.moving.is_none()) else {
        return Ok(None);
    };
    let expected_records = records.next_multiple_of(10_u64.pow(digits));
    let Some(next) = advice::packed_version(layout, expected_records) else { return Ok(None) };
    let Forecast { after, .. } = forecast::compare(store, lineage, &next, observer).await?;
    let of_records = ["totals", "days", "actors", "viewers", "parents", "bookkeeping"];
    let measured = of_records.iter().filter_map(|&kind| usage.memory.kinds.get(kind));
    let bytes_now = measured.map(|amount| amount.bytes).sum();
    let file = advice::file_text(&next.definition);
    Ok((after < bytes_now || usage.packed.is_some()).then_some(Saving {
        bytes_now,
        bytes_after: after,
        file,
    }))
}

impl<'a> Tally<'a> {
    async fn measure(&mut self, keys: &[&str]) -> anyhow::Result<()> {
        let memory = &self.store.memory;
        let mut bucket_keys = Vec::new();
        let mut buckets = Vec::new();
        for (&key, bytes) in keys.iter().zip(memory.bytes(keys, deadline()).await?) {
            if let Some(bucket) = bytes.and_then(|bytes| self.add_key(key, bytes)) {
                bucket_keys.push(key);
                buckets.push(bucket);
            }
        }
        let fills = memory.fills(&bucket_keys, deadline()).await?;
        for (MainBucket { layout, day }, fill) in buckets.into_iter().zip(fills) {
            let count = self.records.entry(layout).or_default().entry(day).or_default();
            count.all += fill.records;
            if fill.is_overfull {
                count.in_overfull_buckets += fill.records;
            }
        }
        Ok(())
    }

    /// Returns the bucket, if the key is one whose records have to be counted.
    fn add_key(&mut self, key: &str, bytes: u64) -> Option<MainBucket<'a>> {
        let usage = &mut self.usage;
        usage.all.add(bytes);
        match self.store.memory.owner(key) {
            Owner::Layout(name) => return self.add_layout_key(name, key, bytes),
            Owner::Policy { name, kind } => {
                usage.policies.entry(name.to_owned()).or_default().add(kind, bytes);
            }
            Owner::Audiences { kind } => usage.audiences.add(kind, bytes),
            Owner::Reservations => usage.other.add("reservations", bytes),
            Owner::Registry => usage.other.add("registry", bytes),
            Owner::Unknown => usage.other.add("unknown", bytes),
        }
        None
    }

    fn add_layout_key(&mut self, name: &str, key: &str, bytes: u64) -> Option<MainBucket<'a>> {
        let memory = &mut self.usage.layouts.entry(name.to_owned()).or_default().memory;
        let Some(lineage) = self.catalog.get(name) else {
            memory.add("unregistered", bytes);
            return None;
        };
        let layout = lineage.latest();
        let kind = self.store.records.maintenance.identify(layout, key.as_bytes()).kind;
        memory.add(kind_name(kind.as_ref()), bytes);
        match kind {
            Some(KeyKind::Bucket { day }) if day.is_none() || !layout.definition.total => {
                Some(MainBucket { layout: layout.name(), day })
            }
            _ => None,
        }
    }

    /// A registered layout is listed even if it has no keys.
    fn finish(mut self) -> Usage {
        for layout in self.catalog.layouts() {
            let occupancy = self.occupancy(layout);
            self.usage.layouts.entry(layout.name().to_owned()).or_default().packed = occupancy;
        }
        self.usage
    }

    fn occupancy(&self, layout: &Layout) -> Option<Occupancy> {
        let expected_records = layout.definition.expected_records?;
        let counts = self.records.get(layout.name()).into_iter().flat_map(BTreeMap::values);
        let count = counts.copied().max_by_key(|count| count.all).unwrap_or_default();
        let outgrown = count.all > expected_records && count.in_overfull_buckets > count.all / 2;
        Some(Occupancy { records: count.all, expected_records, outgrown })
    }
}

fn kind_name(kind: Option<&KeyKind>) -> &'static str {
    match kind {
        Some(KeyKind::Values { day: None, .. } | KeyKind::Bucket { day: None }) => "totals",
        Some(KeyKind::Values { .. } | KeyKind::Bucket { .. }) => "days",
        Some(KeyKind::Actors(_) | KeyKind::Annex(Annex::ShortLists)) => "actors",
        Some(KeyKind::Viewers(_)) => "viewers",
        Some(KeyKind::Annex(Annex::Links | Annex::Children)) => "parents",
        Some(KeyKind::Ranking(_)) => "rankings",
        Some(KeyKind::Journal) => "journal",
        Some(KeyKind::Feed) => "feed",
        Some(KeyKind::Moving) => "moving",
        Some(KeyKind::Marker(_) | KeyKind::Bookkeeping) => "bookkeeping",
        None => "unknown",
    }
}

impl Amount {
    fn add(&mut self, bytes: u64) {
        self.keys += 1;
        self.bytes += bytes;
    }
}

impl Breakdown {
    fn add(&mut self, kind: &'static str, bytes: u64) {
        self.all.add(bytes);
        self.kinds.entry(kind).or_default().add(bytes);
    }
}
