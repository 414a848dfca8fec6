//! Reads the totals and slices in scanned keys, a step at a time.

use std::sync::Arc;

use tokio::time::Instant;

use super::buckets::{BucketCursor, BucketWalker};
use super::maintenance::{Finding, FoundKey, Maintenance};
use super::placement::KeyKind;
use super::upgrader::ValuesKey;
use crate::domain::lineage::Lineage;
use crate::store::error::Result;

/// Strings read at a time. A page of dense ids can take 8 KB.
const STRINGS_PER_STEP: usize = 128;

/// Buckets read at a time. Redis serves nobody else meanwhile, and one can have 512 records.
const BUCKETS_PER_STEP: usize = 16;

pub struct KeyReader<'a> {
    /// It gains the versions that the keys turn out to be written in.
    pub lineage: Arc<Lineage>,
    maintenance: &'a Maintenance,
    walker: &'a BucketWalker,
    strings: Vec<FoundKey>,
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
            buckets: Vec::new(),
            unfinished: Vec::new(),
        }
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
            let step = take_last(&mut self.strings, STRINGS_PER_STEP);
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
