//! Which keys hold a record and its days, and how they are read, scanned and deleted.
//!
//! | File | Job |
//! |---|---|
//! | `keyed` | Gives each total and each slice a key of its own |
//! | `paged` | Lets the totals of dense ids share a string |
//! | `packed` | Puts totals and slices into small shared Hashes |
//! | `interface` | What each of those has to do |
//!
//! A new form of storage is a file here that implements [`Placement`], and an arm in [`of`]. Its
//! twin goes in `lua/records/placement/`, and is listed in `lua/records/placement.lua`.

pub mod interface;
pub mod keyed;
pub mod packed;
pub mod paged;

use std::ops::RangeInclusive;

use self::interface::{Address, Placement, Sample};
use self::keyed::Keyed;
use super::keys::{LayoutKeys, RecordKeys};
use crate::calendar::Day;
use crate::id::Id;
use crate::layouts::cells::Part;
use crate::layouts::layout::{Layout, RecordId, Storage};
use crate::redis::Namespace;

pub fn of(layout: &Layout) -> &dyn Placement {
    match &layout.storage {
        Storage::Keyed => &Keyed,
        Storage::Paged(page_size) => page_size,
        Storage::Packed(packing) => packing,
    }
}

pub fn record_keys(namespace: &Namespace, layout: &Layout, record: &RecordId) -> RecordKeys {
    of(layout).record_keys(LayoutKeys::new(namespace, layout.name()), record)
}

/// Where the slice of `day`, or else the total, is fetched from.
pub fn address(
    namespace: &Namespace,
    layout: &Layout,
    record: &RecordId,
    day: Option<Day>,
) -> Address {
    of(layout).container().address(record_keys(namespace, layout, record).values(day), record)
}

/// The least and the most of Redis's memory that one part of a record with a 7-byte id takes.
pub fn estimate(namespace: &Namespace, layout: &Layout, part: Part) -> RangeInclusive<usize> {
    let record = RecordId { id: Id::from(1_000_000) };
    let day = (part == Part::Slice).then_some(Day::from_number(20_000));
    let key_bytes = record_keys(namespace, layout, &record).values(day).len();
    of(layout).estimate(layout, part, &Sample { id_bytes: record.id.as_str().len(), key_bytes })
}
