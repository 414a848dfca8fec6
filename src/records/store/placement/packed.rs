//! Packed storage: totals and slices are entries in buckets, which are small shared Hashes.
//!
//! A bucket's header is the fingerprint of the newest version that has written to it.

use std::ops::RangeInclusive;

use bytes::{Buf, Bytes};

use super::interface::{
    BucketShape, Container, KeyKind, Place, Placement, Sample, Shape, slice_expiry_text,
};
use crate::calendar::Day;
use crate::id::{Id, plain_number};
use crate::layouts::buckets::FLAGS_PER_COLUMN;
use crate::layouts::buckets::{COMPACT_BYTES_MAX, RECORDS_PER_BUCKET};
use crate::layouts::cells::{Element, Part};
use crate::layouts::codec::{self, Values};
use crate::layouts::layout::{FINGERPRINT_BYTES, Layout, Packing, RecordId, Storage};
use crate::layouts::lineage::Lineage;
use crate::layouts::{entry, memory};
use crate::records::store::keys::{LayoutKeys, RecordKeys};
use crate::records::update::Body;
use crate::redis::{Unreadable, unescape};

/// A write decodes and encodes its whole entry. This many columns cost as much as a keyed write.
const COLUMNS_PER_WEIGHT: usize = 8;

impl Placement for Packing {
    fn container(&self) -> Container {
        Container::Bucket
    }

    fn record_keys(&self, keys: LayoutKeys, record: &RecordId) -> RecordKeys {
        keys.in_buckets(&record.id, self.buckets.position(&record.id), &self.tag_suffix)
    }

    fn place<'a>(&self, record: &'a RecordId) -> Place<'a> {
        Place::Field(record.id.as_str())
    }

    fn owns(&self, tag: &str) -> bool {
        let group = tag.strip_prefix("#g").or(tag.strip_prefix("#l"));
        group.and_then(|group| plain_number(group.strip_suffix(&self.tag_suffix)?)).is_some()
    }

    fn identify(&self, layout: &Layout, keys: LayoutKeys, key: &str) -> Option<KeyKind> {
        let Some((_, suffix)) = keys.split_tag(key) else { return Some(KeyKind::Bookkeeping) };
        let mut segments = suffix.strip_prefix(':')?.split(':');
        let bucket = segments.next()?;
        if let Some(id) = segments.next() {
            let record = layout.record_id(Id::new(unescape(id)?).ok()?).ok()?;
            let which = self.record_keys(keys, &record).identify(key)?;
            return Some(KeyKind::of_record(which, record));
        }
        match bucket.strip_prefix('t') {
            Some(number) => plain_number(number).map(|_| KeyKind::Bucket { day: None }),
            None => Some(KeyKind::Bucket { day: Some(Day::from_number(bucket.parse().ok()?)) }),
        }
    }

    fn shape(&self, layout: &Layout, day: Option<Day>) -> Shape {
        Shape::Bucket(BucketShape {
            placement: "packed",
            fingerprint: layout.fingerprint,
            columns: self.columns.count(),
            is_mask: layout.definition.mask,
            expires_at: slice_expiry_text(layout, day),
        })
    }

    fn position(&self, _: &Layout, element: Element, _: Part) -> usize {
        let column = self.columns.of(element);
        match column.flag {
            Some(worth) => column.number * FLAGS_PER_COLUMN + worth.trailing_zeros() as usize,
            None => column.number,
        }
    }

    fn write_weight(&self) -> usize {
        self.columns.count().div_ceil(COLUMNS_PER_WEIGHT)
    }

    fn decode(
        &self,
        lineage: &Lineage,
        part: Part,
        stored: &[u8],
        _: &RecordId,
    ) -> Result<Option<Values>, Unreadable> {
        let (written, mut rest) = codec::split_fingerprint(lineage, stored)?;
        if rest.is_empty() {
            return Ok(None);
        }
        let Storage::Packed(Packing { columns, .. }) = &written.storage else {
            return Err(Unreadable::Malformed);
        };
        let values = entry::take(columns, &mut rest).filter(|_| rest.is_empty());
        let values = values.ok_or(Unreadable::Malformed)?;
        Values::sparse(lineage.latest(), part, &values).checked(part).map(Some)
    }

    fn take_body(&self, _: &Layout, _: Part, reply: &mut Bytes) -> Option<Body> {
        let mut rest = &reply[..];
        let values = entry::take(&self.columns, &mut rest)?;
        reply.advance(reply.len() - rest.len());
        Some(Body::Sparse(values))
    }

    fn encode_body(&self, _: &Layout, _: Part, values: &[(Element, i64)]) -> Vec<u8> {
        entry::encode(&self.columns, values.iter().copied())
    }

    fn own_bytes<'a>(
        &self,
        _: &Layout,
        _: Part,
        stored: &'a [u8],
        _: &RecordId,
    ) -> Option<&'a [u8]> {
        stored.get(FINGERPRINT_BYTES..)
    }

    fn total_title(&self, _: &RecordId) -> String {
        "total".to_owned()
    }

    fn describe(&self, layout: &Layout, part: Part) -> String {
        match layout.definition.expected_records {
            Some(expected) if part == layout.main_part() => {
                format!("packed, in buckets for {expected} records")
            }
            _ => "packed".to_owned(),
        }
    }

    /// From one small value to the widest of every value, in a bucket as full as expected.
    fn estimate(&self, layout: &Layout, part: Part, sample: &Sample) -> RangeInclusive<usize> {
        let widest = |element| {
            let cells = layout.cells(element, part).expect("the element has a place");
            let is_min_wider = cells.min.unsigned_abs() > cells.max.unsigned_abs();
            (element, if is_min_wider { cells.min } else { cells.max })
        };
        let smallest = layout.elements(part).take(1).map(|element| (element, 1));
        let least = entry::encode(&self.columns, smallest);
        let most = entry::encode(&self.columns, layout.elements(part).map(widest));
        entry_memory(sample, least.len())..=entry_memory(sample, most.len())
    }
}

fn entry_memory(sample: &Sample, entry_bytes: usize) -> usize {
    if entry_bytes > COMPACT_BYTES_MAX {
        return memory::table_entry(sample.id_bytes, entry_bytes);
    }
    let records = RECORDS_PER_BUCKET as usize;
    let bucket_bytes = records * (sample.id_bytes + entry_bytes + memory::ENTRY_FRAME_BYTES);
    memory::key(sample.key_bytes, bucket_bytes) / records
}
