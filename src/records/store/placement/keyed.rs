//! A key for each total and each slice: a fingerprint, then the values.

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::interface::{
    Container, KeyKind, Place, Placement, Sample, Shape, StringShape, slice_expiry_text,
};
use crate::calendar::Day;
use crate::id::Id;
use crate::layouts::cells::{Element, Part};
use crate::layouts::codec::{self, Values};
use crate::layouts::layout::{FINGERPRINT_BYTES, Layout, RecordId};
use crate::layouts::lineage::Lineage;
use crate::layouts::memory;
use crate::records::store::keys::{LayoutKeys, RecordKeys};
use crate::records::update::Body;
use crate::redis::{Unreadable, unescape};

pub struct Keyed;

impl Placement for Keyed {
    fn container(&self) -> Container {
        Container::String
    }

    fn record_keys(&self, keys: LayoutKeys, record: &RecordId) -> RecordKeys {
        keys.own(&record.id)
    }

    fn place<'a>(&self, _: &'a RecordId) -> Place<'a> {
        Place::Index(0)
    }

    fn owns(&self, tag: &str) -> bool {
        !tag.starts_with('#')
    }

    fn identify(&self, layout: &Layout, keys: LayoutKeys, key: &str) -> Option<KeyKind> {
        let Some((tag, _)) = keys.split_tag(key) else { return Some(KeyKind::Bookkeeping) };
        let id = Id::new(unescape(tag)?).ok()?;
        let record = layout.record_id(id).ok()?;
        let which = self.record_keys(keys, &record).identify(key)?;
        Some(KeyKind::of_record(which, record))
    }

    fn shape(&self, layout: &Layout, day: Option<Day>) -> Shape {
        let bytes = layout.bytes(Part::of(day));
        Shape::String(StringShape {
            placement: "keyed",
            fingerprint: layout.fingerprint,
            bytes,
            records: 1,
            header_bytes: FINGERPRINT_BYTES,
            key_bytes: FINGERPRINT_BYTES + bytes,
            expires_at: slice_expiry_text(layout, day),
        })
    }

    fn position(&self, layout: &Layout, element: Element, part: Part) -> usize {
        let cells = layout.cells(element, part).expect("the element has a place");
        8 * FINGERPRINT_BYTES + cells.offset_of(element.index.into())
    }

    fn write_weight(&self) -> usize {
        1
    }

    fn decode(
        &self,
        lineage: &Lineage,
        part: Part,
        stored: &[u8],
        _: &RecordId,
    ) -> Result<Option<Values>, Unreadable> {
        let (written, body) = codec::split_fingerprint(lineage, stored)?;
        if body.len() != written.bytes(part) {
            return Err(Unreadable::Malformed);
        }
        Values::unpack(lineage.latest(), written, part, body).checked(part).map(Some)
    }

    fn take_body(&self, layout: &Layout, part: Part, reply: &mut Bytes) -> Option<Body> {
        let bytes = layout.bytes(part);
        (reply.len() >= bytes).then(|| Body::Bits(reply.split_to(bytes)))
    }

    fn encode_body(&self, layout: &Layout, part: Part, values: &[(Element, i64)]) -> Vec<u8> {
        codec::pack(layout, part, values)
    }

    fn own_bytes<'a>(
        &self,
        _: &Layout,
        _: Part,
        stored: &'a [u8],
        _: &RecordId,
    ) -> Option<&'a [u8]> {
        Some(stored)
    }

    fn total_title(&self, _: &RecordId) -> String {
        "total".to_owned()
    }

    fn describe(&self, layout: &Layout, part: Part) -> String {
        let bytes = layout.bytes(part);
        match part {
            Part::Total => format!("{bytes} bytes, after {FINGERPRINT_BYTES} of fingerprint"),
            Part::Slice => format!("{bytes} bytes"),
        }
    }

    fn estimate(&self, layout: &Layout, part: Part, sample: &Sample) -> RangeInclusive<usize> {
        let mut bytes = memory::key(sample.key_bytes, FINGERPRINT_BYTES + layout.bytes(part));
        if part == Part::Slice || layout.definition.ttl_seconds.is_some() {
            bytes += memory::EXPIRY_BYTES;
        }
        bytes..=bytes
    }
}
