//! Where a packed layout keeps each value: a record's bucket, and a value's column. Stored data depends
//! on these never changing.
//!
//! A group is the buckets under one hash tag: several of totals, and one for each day. Few records
//! change on any one day, so a day's bucket can serve more of them than a bucket of totals does.
//!
//! A value gets the next column when it first appears, and no column is ever used again. An entry
//! therefore means the same in every later version, and needs no repacking.

use std::collections::HashMap;

use super::cells::{Element, Field};
use crate::digest::Digest;
use crate::id::Id;

/// Redis searches a small Hash in order, and keeps it compact up to 128 entries or more. This
/// spreads the cost of a key thinly, and leaves room for three times the records expected.
pub const RECORDS_PER_BUCKET: u64 = 40;

const TOTAL_BUCKETS_PER_GROUP: u64 = 8;

/// Even a small layout is spread over a Cluster's nodes.
const GROUPS_MIN: u64 = 64;

/// A longer field or value makes Redis store its whole Hash several times larger, for good.
pub const COMPACT_BYTES_MAX: usize = 64;
/// A mask's flags share columns, the first flag in the lowest bit.
pub const FLAGS_PER_COLUMN: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Buckets {
    groups: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BucketPosition {
    /// Long ids have groups of their own, so that they spoil no bucket of short ones.
    pub has_long_id: bool,
    pub group: u64,
    /// Which of the group's buckets has the total.
    pub total: u64,
}

impl Buckets {
    /// Without totals, `expected_records` are those of one day, and fill the day's buckets.
    pub fn new(expected_records: u64, has_totals: bool) -> Self {
        let buckets_per_group = if has_totals { TOTAL_BUCKETS_PER_GROUP } else { 1 };
        let groups = expected_records.div_ceil(RECORDS_PER_BUCKET * buckets_per_group);
        Self { groups: groups.max(GROUPS_MIN) }
    }

    pub fn position(self, id: &Id) -> BucketPosition {
        let hash = Digest::of(id.as_str()).number();
        BucketPosition {
            has_long_id: id.as_str().len() > COMPACT_BYTES_MAX,
            group: hash % self.groups,
            total: hash / self.groups % TOTAL_BUCKETS_PER_GROUP,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Columns {
    is_mask: bool,
    /// In order of first appearance. Those of dropped fields stay.
    elements: Vec<Element>,
    positions: HashMap<Element, usize>,
}

/// Where an entry has one value.
#[derive(Clone, Copy)]
pub struct Column {
    /// From 1, as Lua counts.
    pub number: usize,
    /// For a flag, what its bit is worth.
    pub flag: Option<u32>,
}

impl Columns {
    pub fn new(is_mask: bool) -> Self {
        Self { is_mask, elements: Vec::new(), positions: HashMap::new() }
    }

    /// Gives a column to each stored value of `fields` that has none.
    pub fn extend(&mut self, fields: &[Field]) {
        for element in fields.iter().filter(|field| !field.is_sum()).flat_map(Field::elements) {
            self.positions.entry(element).or_insert_with(|| {
                self.elements.push(element);
                self.elements.len() - 1
            });
        }
    }

    /// How many this and earlier versions have given out.
    pub fn count(&self) -> usize {
        self.elements.len().div_ceil(self.elements_per_column())
    }

    /// `element` must be of this version or an earlier one.
    pub fn of(&self, element: Element) -> Column {
        let position = self.positions[&element];
        Column {
            number: position / self.elements_per_column() + 1,
            flag: self.is_mask.then(|| 1 << (position % FLAGS_PER_COLUMN)),
        }
    }

    /// The elements that a column holds, each with its value if the column's is `stored`.
    pub fn unpack(&self, number: usize, stored: i64) -> impl Iterator<Item = (Element, i64)> {
        let width = self.elements_per_column();
        let elements = self.elements.iter().skip((number - 1) * width).take(width);
        elements.enumerate().map(move |(bit, &element)| {
            let value = if self.is_mask { stored >> bit & 1 } else { stored };
            (element, value)
        })
    }

    /// Every element that has had a column.
    pub fn elements(&self) -> &[Element] {
        &self.elements
    }

    fn elements_per_column(&self) -> usize {
        if self.is_mask { FLAGS_PER_COLUMN } else { 1 }
    }
}
