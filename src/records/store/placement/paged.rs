//! Dense ids: the totals of neighbours share a page, and each slice has a key to itself.
//!
//! A page is a fingerprint, a bit for each record that exists, and then the records.

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::interface::{Container, KeyKind, Place, Placement, Sample, Shape, StringShape};
use super::keyed::Keyed;
use crate::calendar::Day;
use crate::id::{Id, plain_number};
use crate::layouts::cells::{Element, Part};
use crate::layouts::codec::{self, Values};
use crate::layouts::field::FieldType;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::Lineage;
use crate::layouts::memory;
use crate::layouts::page::PageSize;
use crate::records::store::keys::{LayoutKeys, RecordKeys};
use crate::records::update::Body;
use crate::redis::Unreadable;

struct PagePosition {
    page: u64,
    index: usize,
}

fn page_position(size: PageSize, record: &RecordId) -> PagePosition {
    // A request from before a move to dense ids can read another id. No record is on this page.
    let Some(number) = plain_number(record.id.as_str()) else {
        return PagePosition { page: u64::MAX, index: 0 };
    };
    let records = size.records as u64;
    PagePosition { page: number / records, index: (number % records) as usize }
}

/// The last page stops short, at the greatest id.
fn records_of_page(size: PageSize, layout: &Layout, page: u64) -> Vec<RecordId> {
    let first = i128::from(page) * size.records as i128;
    let numbers = first..first + size.records as i128;
    numbers.map_while(|number| layout.record_id(Id::from(number)).ok()).collect()
}

impl Placement for PageSize {
    fn container(&self) -> Container {
        Container::String
    }

    fn record_keys(&self, keys: LayoutKeys, record: &RecordId) -> RecordKeys {
        keys.in_page(&record.id, page_position(*self, record).page)
    }

    fn place<'a>(&self, record: &'a RecordId) -> Place<'a> {
        Place::Index(page_position(*self, record).index)
    }

    fn owns(&self, tag: &str) -> bool {
        tag.strip_prefix('#').and_then(plain_number).is_some()
    }

    fn identify(&self, layout: &Layout, keys: LayoutKeys, key: &str) -> Option<KeyKind> {
        let Some((tag, suffix)) = keys.split_tag(key) else { return Some(KeyKind::Bookkeeping) };
        if suffix.is_empty() {
            let page = plain_number(tag.strip_prefix('#')?)?;
            let records = records_of_page(*self, layout, page);
            return (!records.is_empty()).then_some(KeyKind::Values { day: None, records });
        }
        let id = Id::new(suffix.split(':').nth(1)?).ok()?;
        let record = layout.record_id(id).ok()?;
        let which = self.record_keys(keys, &record).identify(key)?;
        Some(KeyKind::of_record(which, record))
    }

    fn shape(&self, layout: &Layout, day: Option<Day>) -> Shape {
        if day.is_some() {
            return Keyed.shape(layout, day);
        }
        let bytes = layout.bytes(Part::Total);
        Shape::String(StringShape {
            placement: "paged",
            fingerprint: layout.fingerprint,
            bytes,
            records: self.records,
            header_bytes: self.header_bytes,
            key_bytes: self.bytes(bytes),
            expires_at: None,
        })
    }

    fn position(&self, layout: &Layout, element: Element, part: Part) -> usize {
        Keyed.position(layout, element, part)
    }

    fn write_weight(&self) -> usize {
        Keyed.write_weight()
    }

    fn decode(
        &self,
        lineage: &Lineage,
        part: Part,
        stored: &[u8],
        record: &RecordId,
    ) -> Result<Option<Values>, Unreadable> {
        if part == Part::Slice {
            return Keyed.decode(lineage, part, stored, record);
        }
        let (written, presence) = codec::split_fingerprint(lineage, stored)?;
        if stored.len() != self.bytes(written.bytes(part)) {
            return Err(Unreadable::Malformed);
        }
        if codec::read(presence, page_position(*self, record).index, FieldType::FLAG) == 0 {
            return Ok(None);
        }
        let body = self.own_bytes(written, part, stored, record).ok_or(Unreadable::Malformed)?;
        Values::unpack(lineage.latest(), written, part, body).checked(part).map(Some)
    }

    fn take_body(&self, layout: &Layout, part: Part, reply: &mut Bytes) -> Option<Body> {
        Keyed.take_body(layout, part, reply)
    }

    fn encode_body(&self, layout: &Layout, part: Part, values: &[(Element, i64)]) -> Vec<u8> {
        Keyed.encode_body(layout, part, values)
    }

    fn own_bytes<'a>(
        &self,
        written: &Layout,
        part: Part,
        stored: &'a [u8],
        record: &RecordId,
    ) -> Option<&'a [u8]> {
        if part == Part::Slice {
            return Some(stored);
        }
        let size = written.bytes(part);
        let start = self.header_bytes + page_position(*self, record).index * size;
        stored.get(start..start + size)
    }

    fn total_title(&self, record: &RecordId) -> String {
        format!("page {}", page_position(*self, record).page)
    }

    fn describe(&self, layout: &Layout, part: Part) -> String {
        if part == Part::Slice {
            return Keyed.describe(layout, part);
        }
        let bytes = layout.bytes(Part::Total);
        format!("{bytes} bytes, {} to a page of {} bytes", self.records, self.bytes(bytes))
    }

    /// A total costs its share of a full page.
    fn estimate(&self, layout: &Layout, part: Part, sample: &Sample) -> RangeInclusive<usize> {
        if part == Part::Slice {
            return Keyed.estimate(layout, part, sample);
        }
        let bytes = memory::key(sample.key_bytes, self.bytes(layout.bytes(part))) / self.records;
        bytes..=bytes
    }
}
