//! Lists a layout's records a page at a time, by reading the totals or slices in scanned keys. Any
//! instance can go on where another has stopped.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::buckets::{BucketCursor, BucketWalker};
use super::hash_page::HashPosition;
use super::keys::LayoutKeys;
use super::maintenance::{Finding, FoundKey, Maintenance};
use super::placement::interface::{Container, KeyKind};
use super::upgrader::ValuesKey;
use super::{Records, fence, placement, report};
use crate::calendar::Day;
use crate::deadline::Pace;
use crate::layouts::layout::Storage;
use crate::layouts::lineage::Lineage;
use crate::redis::{Access, Result, SCAN_STEP_KEYS, ScanPosition, Slot};

/// A page ends after this many steps of the scan, however few of Redis's keys are the layout's.
const SCAN_STEPS_MAX: usize = 64;

/// Until a step has shown how many records a key holds, this many are assumed.
const RECORDS_PER_KEY_ASSUMED: usize = 128;

/// A step looks at no more than this many times the keys of all the steps before it.
const GROWTH_MAX: usize = 3;
/// Strings read at a time. A page of dense ids can take 8 KB.
const STRINGS_PER_STEP: usize = 128;
/// Buckets read at a time. Redis serves nobody else meanwhile, and one can have 512 records.
const BUCKETS_PER_STEP: usize = 16;

#[derive(Serialize, Deserialize)]
pub struct ListPosition {
    scan: ScanPosition,
    /// The buckets that the scan has passed, and that were too large to read to their end.
    buckets: Vec<(String, HashPosition)>,
    /// After a move, the listing starts again.
    #[serde(default)]
    placed_since: u32,
}

pub struct RecordPage {
    pub findings: Vec<Finding>,
    /// `None` after the last page.
    pub next: Option<ListPosition>,
}

pub struct Lister<'a> {
    pub(super) records: &'a Records,
    pub(super) reader: KeyReader<'a>,
    /// The day whose slices are listed, or `None` for the totals.
    pub(super) day: Option<Day>,
    pub(super) pace: Pace,
}

impl Lister<'_> {
    /// About `limit` records. The keys that the scan has found are read whole, so it can be more.
    pub async fn page(
        mut self,
        mut start: Option<ListPosition>,
        limit: usize,
    ) -> Result<RecordPage> {
        let Records { context, registry, .. } = self.records;
        let mut lineage = Arc::clone(&self.reader.lineage);
        loop {
            let page = self.page_in_place(start.take(), limit).await?;
            let (read, deadline) = ((Slot::default(), Access::Read), self.pace.next_deadline());
            if !fence::has_moved(context, registry, &mut lineage, read, deadline).await? {
                return Ok(page);
            }
            self.reader = self.records.key_reader(&lineage);
        }
    }

    async fn page_in_place(
        &mut self,
        start: Option<ListPosition>,
        limit: usize,
    ) -> Result<RecordPage> {
        let layout = self.reader.lineage.latest();
        let placed_since = layout.placed_since;
        let in_buckets = placement::of(layout).container() == Container::Bucket;
        let pattern = |keys: LayoutKeys| keys.values_pattern(self.day, in_buckets);
        let mut scan =
            self.records.maintenance.scan_for(layout, pattern, self.pace).await?.unchecked;
        if let Some(start) = start.filter(|start| start.placed_since == placed_since) {
            scan.resume(&start.scan);
            self.resume_buckets(start.buckets);
        }

        let mut findings = Vec::new();
        self.read_up_to(limit, &mut findings).await?;
        let mut keys_seen = 0;
        for _ in 0..SCAN_STEPS_MAX {
            let has_only_to_end = scan.is_at_end() && self.reader.unfinished.is_empty();
            if findings.len() >= limit && !has_only_to_end {
                break;
            }
            let count = keys_to_look_at(limit, findings.len(), keys_seen);
            let Some(keys) = scan.next_among(count, self.pace.next_deadline()).await? else {
                return Ok(RecordPage { findings, next: None });
            };
            keys_seen += count;
            for key in &keys {
                if let Some(key) = self.identify(key) {
                    self.reader.add(key);
                }
            }
            self.read_up_to(limit, &mut findings).await?;
        }

        let unfinished = self.reader.unfinished.drain(..);
        let buckets = unfinished.map(|bucket| (bucket.key.name, bucket.position)).collect();
        Ok(RecordPage {
            findings,
            next: Some(ListPosition { scan: scan.position(), buckets, placed_since }),
        })
    }

    /// The names come from a caller, so only those of this layout's buckets are read.
    fn resume_buckets(&mut self, buckets: Vec<(String, HashPosition)>) {
        for (name, position) in buckets {
            if let Some(FoundKey { kind: Some(KeyKind::Bucket { day }), name }) =
                self.identify(name.as_bytes())
            {
                let key = ValuesKey { name, day };
                self.reader.unfinished.push(BucketCursor { key, position });
            }
        }
    }

    /// `None` unless the key holds the part that is being listed.
    fn identify(&self, key: &[u8]) -> Option<FoundKey> {
        let found = self.records.maintenance.identify(self.reader.lineage.latest(), key);
        found.kind.as_ref()?.holds_values(|day| day == self.day).then_some(found)
    }

    async fn read_up_to(&mut self, limit: usize, findings: &mut Vec<Finding>) -> Result<()> {
        while (findings.len() < limit || !self.reader.has_begun_every_key())
            && let Some(step) = self.reader.next(self.pace.next_deadline()).await?
        {
            for finding in &step {
                if let Finding::Unreadable { what, cause, .. } = finding {
                    report::unreadable_key(&self.reader.lineage, what, cause);
                }
            }
            findings.extend(step);
        }
        Ok(())
    }
}

/// As many keys as should hold the records that are still wanted, going by the steps so far.
fn keys_to_look_at(limit: usize, found: usize, keys_seen: usize) -> usize {
    let wanted = limit.saturating_sub(found);
    let count = match keys_seen {
        0 => wanted / RECORDS_PER_KEY_ASSUMED,
        _ if found == 0 => GROWTH_MAX * keys_seen,
        _ => (wanted * keys_seen / found).min(GROWTH_MAX * keys_seen),
    };
    count.clamp(1, SCAN_STEP_KEYS)
}

pub struct KeyReader<'a> {
    /// It gains the versions that the keys turn out to be written in.
    pub lineage: Arc<Lineage>,
    maintenance: &'a Maintenance,
    walker: &'a BucketWalker,
    strings: Vec<FoundKey>,
    strings_per_step: usize,
    buckets: Vec<BucketCursor>,
    /// The buckets that have been begun, and have more.
    pub(super) unfinished: Vec<BucketCursor>,
}

impl<'a> KeyReader<'a> {
    pub(super) fn new(
        lineage: &Arc<Lineage>,
        maintenance: &'a Maintenance,
        walker: &'a BucketWalker,
    ) -> Self {
        Self {
            lineage: Arc::clone(lineage),
            maintenance,
            walker,
            strings: Vec::new(),
            strings_per_step: STRINGS_PER_STEP,
            buckets: Vec::new(),
            unfinished: Vec::new(),
        }
    }

    /// Reads a whole step of a scan at once, unless its keys are pages. On a busy Redis, it is the
    /// round trips that take a job's time.
    pub fn in_long_steps(mut self) -> Self {
        if matches!(self.lineage.latest().storage, Storage::Keyed) {
            // Redis can give a few more keys than were asked for.
            self.strings_per_step = 2 * SCAN_STEP_KEYS;
        }
        self
    }

    /// A key that holds neither totals nor slices is passed over.
    pub fn add(&mut self, key: FoundKey) {
        match key.kind {
            Some(KeyKind::Values { .. }) => self.strings.push(key),
            Some(KeyKind::Bucket { day }) => {
                self.buckets.push(ValuesKey { name: key.name, day }.into());
            }
            _ => {}
        }
    }

    pub(super) fn has_begun_every_key(&self) -> bool {
        self.strings.is_empty() && self.buckets.is_empty()
    }

    /// What one step finds, or `None` once all the keys that were added have been read.
    pub async fn next(&mut self, deadline: Instant) -> Result<Option<Vec<Finding>>> {
        if !self.strings.is_empty() {
            let step = take_last(&mut self.strings, self.strings_per_step);
            let (lineage, findings) = self.maintenance.read(&self.lineage, step, deadline).await?;
            self.lineage = lineage;
            return Ok(Some(findings));
        }
        let buckets =
            if self.buckets.is_empty() { &mut self.unfinished } else { &mut self.buckets };
        let step = take_last(buckets, BUCKETS_PER_STEP);
        if step.is_empty() {
            return Ok(None);
        }
        let listing = self.walker.list(&self.lineage, step, deadline).await?;
        self.lineage = listing.lineage;
        self.unfinished.extend(listing.unfinished);
        Ok(Some(listing.findings))
    }
}

fn take_last<T>(items: &mut Vec<T>, count: usize) -> Vec<T> {
    items.split_off(items.len().saturating_sub(count))
}
