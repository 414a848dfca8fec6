//! Lists the records of a packed layout's buckets, and rids them of dropped fields.

use std::sync::{Arc, LazyLock};

use serde::Serialize;
use tokio::time::Instant;

use super::hash_page::{FIELDS_PER_PAGE, HashPage, HashPosition};
use super::maintenance::Finding;
use super::placement;
use super::placement::interface::{Shape, bucket_image};
use super::upgrader::ValuesKey;
use crate::calendar::Day;
use crate::id::Id;
use crate::layouts::cells::Part;
use crate::layouts::codec;
use crate::layouts::layout::{Layout, RecordId, Storage};
use crate::layouts::lineage::Lineage;
use crate::layouts::registry::Registry;
use crate::redis::{Access, Context, Result, Script, Unreadable, isolate_damage, parse, script};

static BUCKET_PRUNE: LazyLock<Script> = script!("records/buckets/prune");

/// Each entry is looked up twice, and a look-up goes through its bucket in order.
const IDS_PER_PRUNE: usize = 64;

/// How far a bucket has been read.
pub struct BucketCursor {
    pub(super) key: ValuesKey,
    pub(super) position: HashPosition,
}

impl From<ValuesKey> for BucketCursor {
    fn from(key: ValuesKey) -> Self {
        Self { key, position: HashPosition::default() }
    }
}

/// One step through some buckets. A record may come again in a later step.
pub struct Listing {
    /// It knows the buckets' versions, if the registry does.
    pub lineage: Arc<Lineage>,
    pub findings: Vec<Finding>,
    /// The buckets that have more.
    pub unfinished: Vec<BucketCursor>,
}

/// One step of ridding some buckets of dropped fields.
#[derive(Default)]
pub struct Pruning {
    /// The entries that cannot be read, each named for a message.
    pub damaged: Vec<String>,
    /// The buckets that have more.
    pub unfinished: Vec<BucketCursor>,
}

/// The argument of `lua/records/buckets/prune.lua`.
#[derive(Serialize)]
struct PruneArguments<'a> {
    shape: Shape,
    dropped: &'a [usize],
    ids: &'a [&'a str],
}

pub struct BucketWalker {
    context: Context,
    registry: Arc<Registry>,
}

impl BucketWalker {
    pub(super) fn new(context: &Context, registry: &Arc<Registry>) -> Self {
        Self { context: context.clone(), registry: Arc::clone(registry) }
    }

    /// Reads the next page of each bucket. One that has gone since the scan gives nothing.
    pub async fn list(
        &self,
        lineage: &Arc<Lineage>,
        cursors: Vec<BucketCursor>,
        deadline: Instant,
    ) -> Result<Listing> {
        let pages = self.fetch(&cursors, deadline).await?;
        let mut headers = pages.iter().flatten().filter_map(|page| page.header.as_ref());
        let lineage = if headers.any(|header| codec::split_fingerprint(lineage, header).is_err()) {
            self.registry.renew(lineage, deadline).await?
        } else {
            Arc::clone(lineage)
        };

        let mut listing = Listing { lineage, findings: Vec::new(), unfinished: Vec::new() };
        for (BucketCursor { key, .. }, page) in cursors.into_iter().zip(pages) {
            match page.and_then(|page| self.read_page(&mut listing, &key, page)) {
                Ok(None) => {}
                Ok(Some(position)) => listing.unfinished.push(BucketCursor { key, position }),
                Err(cause) => {
                    let finding = Finding::Unreadable { what: key.name, record: None, cause };
                    listing.findings.push(finding);
                }
            }
        }
        Ok(listing)
    }

    /// Removes the values of dropped fields from the next page of each bucket. It leaves alone what
    /// is damaged, or of another version than `layout`.
    pub async fn prune(
        &self,
        layout: &Layout,
        cursors: Vec<BucketCursor>,
        deadline: Instant,
    ) -> Result<Pruning> {
        let redis = &self.context.redis;
        let dropped = &dropped_columns(layout);
        let mut pruning = Pruning::default();
        if dropped.is_empty() {
            return Ok(pruning);
        }
        let pages = self.fetch(&cursors, deadline).await?;
        let mut calls = Vec::new();
        let mut called_keys = Vec::new();
        for (BucketCursor { key, .. }, page) in cursors.into_iter().zip(pages) {
            let Ok(page) = page else { continue };
            let ids = page.fields.iter().filter_map(|(id, _)| str::from_utf8(id).ok());
            for ids in ids.collect::<Vec<_>>().chunks(IDS_PER_PRUNE) {
                let shape = placement::of(layout).shape(layout, key.day);
                let arguments = PruneArguments { shape, dropped, ids };
                calls.push(redis.script(&BUCKET_PRUNE, &[&key.name]).packed(&arguments));
                called_keys.push(key.name.clone());
            }
            if let Some(position) = page.next {
                pruning.unfinished.push(BucketCursor { key, position });
            }
        }
        for (key, reply) in called_keys.iter().zip(redis.run(Access::Write, calls, deadline).await)
        {
            let ids: Vec<String> = parse(reply?)?;
            pruning.damaged.extend(ids.iter().map(|id| format!("id {id:?} in {key}")));
        }
        Ok(pruning)
    }

    async fn fetch(
        &self,
        cursors: &[BucketCursor],
        deadline: Instant,
    ) -> Result<Vec<Result<HashPage, Unreadable>>> {
        let redis = &self.context.redis;
        let calls = cursors
            .iter()
            .map(|BucketCursor { key, position }| position.ask(redis, &key.name, FIELDS_PER_PAGE));
        let mut pages = Vec::with_capacity(cursors.len());
        for reply in redis.run(Access::Read, calls.collect(), deadline).await {
            pages.push(match isolate_damage(reply)? {
                Ok(reply) => Ok(HashPage::parse(reply)?),
                Err(cause) => Err(cause),
            });
        }
        Ok(pages)
    }

    /// Adds the page's records to `listing`, and returns where the next page starts. An error
    /// spoils the whole bucket.
    fn read_page(
        &self,
        listing: &mut Listing,
        key: &ValuesKey,
        page: HashPage,
    ) -> Result<Option<HashPosition>, Unreadable> {
        if page.header.is_none() && page.fields.is_empty() {
            return Ok(page.next);
        }
        let lineage = &listing.lineage;
        let header = bucket_image(page.header.as_deref(), None)?;
        codec::split_fingerprint(lineage, &header)?;
        for (id, entry) in &page.fields {
            let record = self.record_in(lineage.latest(), key, id);
            let read = match &record {
                Some(record) => read_entry(lineage, record, key.day, &header, entry),
                None => Err(Unreadable::Malformed),
            };
            let finding = read.unwrap_or_else(|cause| {
                let what = format!("id {:?} in {}", String::from_utf8_lossy(id), key.name);
                Finding::Unreadable { what, record, cause }
            });
            listing.findings.push(finding);
        }
        Ok(page.next)
    }

    /// `None` if no request could reach an entry of this name in this bucket.
    fn record_in(&self, layout: &Layout, bucket: &ValuesKey, id: &[u8]) -> Option<RecordId> {
        let record = RecordId { id: Id::new(str::from_utf8(id).ok()?).ok()? };
        let keys = placement::record_keys(&self.context.namespace, layout, &record);
        (keys.values(bucket.day) == bucket.name).then_some(record)
    }
}

fn read_entry(
    lineage: &Lineage,
    record: &RecordId,
    day: Option<Day>,
    header: &[u8],
    entry: &[u8],
) -> Result<Finding, Unreadable> {
    let image = bucket_image(Some(header), Some(entry))?;
    let values = placement::of(lineage.latest()).decode(lineage, Part::of(day), &image, record)?;
    let values = values.ok_or(Unreadable::Malformed)?;
    Ok(Finding::Values { record: record.clone(), day, values })
}

fn dropped_columns(layout: &Layout) -> Vec<usize> {
    let Storage::Packed(packing) = &layout.storage else { return Vec::new() };
    let elements = packing.columns.elements().iter();
    let dropped = elements.filter(|element| layout.numbered(element.field).is_none());
    dropped.map(|&element| packing.columns.of(element).number).collect()
}
