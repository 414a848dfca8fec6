//! What the store asks of a form of storage.

use std::ops::RangeInclusive;

use bytes::Bytes;
use serde::Serialize;

use super::container::Container;
use super::shape::{Position, Shape};
use crate::domain::calendar::Day;
use crate::domain::cells::{Element, Part};
use crate::domain::codec::{Unreadable, Values};
use crate::domain::layout::{Layout, RecordId};
use crate::domain::lineage::Lineage;
use crate::domain::receipt::Body;
use crate::store::keys::{LayoutKeys, RecordKey, RecordKeys};

/// An "image" is a fingerprint and then one record's values, in the placement's own form.
pub trait Placement: Sync {
    fn container(&self) -> Container;

    fn record_keys(&self, keys: LayoutKeys, record: &RecordId) -> RecordKeys;

    fn place<'a>(&self, record: &'a RecordId) -> Place<'a>;

    /// Says what a scanned key holds. `None` for a key that tallybit would not have written.
    fn identify(&self, layout: &Layout, keys: LayoutKeys, key: &str) -> Option<KeyKind>;

    /// Describes to scripts the key of the slice of `day`, or else of the total.
    fn shape(&self, layout: &Layout, day: Option<Day>) -> Shape;

    /// Tells scripts where an image has one value.
    fn position(&self, layout: &Layout, element: Element, part: Part) -> Position;

    /// Redis's work for a small write, where that to a key of its own is 1.
    fn write_weight(&self) -> usize;

    /// Reads `record` from what its [`Container`] fetched, if the record exists.
    fn decode(
        &self,
        lineage: &Lineage,
        part: Part,
        stored: &[u8],
        record: &RecordId,
    ) -> Result<Option<Values>, Unreadable>;

    /// Takes an image's values, which follow its fingerprint, from the front of a script's reply.
    fn take_body(&self, layout: &Layout, part: Part, reply: &mut Bytes) -> Option<Body>;

    /// What follows the fingerprint in an image with these values, and zeros otherwise.
    fn encode_body(&self, layout: &Layout, part: Part, values: &[(Element, i64)]) -> Vec<u8>;

    /// Those of the fetched bytes that belong to `record` alone, if that can be told.
    fn own_bytes<'a>(
        &self,
        written: &Layout,
        part: Part,
        stored: &'a [u8],
        record: &RecordId,
    ) -> Option<&'a [u8]>;

    /// What an operator would call the key of the record's total.
    fn total_title(&self, record: &RecordId) -> String;

    /// Says in words how a part is stored.
    fn describe(&self, layout: &Layout, part: Part) -> String;

    /// The least and the most of Redis's memory that one part of a record with this id takes.
    fn estimate(&self, layout: &Layout, part: Part, sample: &Sample) -> RangeInclusive<usize>;
}

/// A record's place within a key, for scripts.
#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub enum Place<'a> {
    /// 0 unless the key is a page.
    Index(usize),
    Field(&'a str),
}

/// The sizes of a typical record's names.
pub struct Sample {
    pub id_bytes: usize,
    /// Of the key of the part in question.
    pub key_bytes: usize,
}

/// What a key under a layout's prefix holds.
#[derive(Clone, Debug, PartialEq)]
pub enum KeyKind {
    /// The slices of `day`, or else the totals, of the records that can be there.
    Values {
        day: Option<Day>,
        records: Vec<RecordId>,
    },
    /// The same, of records that only the key's contents name.
    Bucket {
        day: Option<Day>,
    },
    Actors(RecordId),
    /// The list of a ranking of this element.
    Ranking(Element),
    /// An idempotency marker, or another note that is not part of a record.
    Bookkeeping,
}

impl KeyKind {
    /// Whether the key holds slices or totals, of a day or none that `is_wanted` accepts.
    pub fn holds_values(&self, is_wanted: impl Fn(Option<Day>) -> bool) -> bool {
        match *self {
            Self::Values { day, .. } | Self::Bucket { day } => is_wanted(day),
            _ => false,
        }
    }

    /// For a key that belongs to one record alone.
    pub(super) fn of_record(key: RecordKey, record: RecordId) -> Self {
        match key {
            RecordKey::Total => Self::Values { day: None, records: vec![record] },
            RecordKey::Slice(day) => Self::Values { day: Some(day), records: vec![record] },
            RecordKey::Actors => Self::Actors(record),
            RecordKey::Marker => Self::Bookkeeping,
        }
    }
}
