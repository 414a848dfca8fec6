//! Where a field's values sit in a record's bits.

use std::borrow::Cow;
use std::ops::Deref;

use super::definition::FieldDefinition;
use super::field::{Bound, FieldType};
use super::sums::Term;
use crate::calendar::Day;

/// The two kinds of stored value that a record has: its running total, and a slice for each day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Total,
    Slice,
}

impl Part {
    /// A slice has a day, and a total has none.
    pub fn of(day: Option<Day>) -> Self {
        if day.is_some() { Self::Slice } else { Self::Total }
    }
}

/// Where a field's values sit in one part, and the range that they keep to there.
#[derive(Clone, Copy, Debug)]
pub struct Cells {
    /// In bits, from the end of the fingerprint.
    pub offset: usize,
    pub kind: FieldType,
    pub min: i64,
    pub max: i64,
}

impl Cells {
    /// The offset of one value of an array field.
    pub fn offset_of(&self, index: usize) -> usize {
        self.offset + index * self.kind.bits()
    }

    pub fn holds(&self, value: i64) -> bool {
        (self.min..=self.max).contains(&value)
    }
}

/// A field of one version, with its places worked out.
#[derive(Debug)]
pub struct Field {
    pub(super) definition: FieldDefinition,
    /// Survives renames and is never reused.
    pub number: u16,
    /// Where the field's first value is in a record's flat list of values.
    pub first: usize,
    pub total: Cells,
    /// Absent while the field has never had slices.
    pub slice: Option<Cells>,
    /// Whether day slices count this field in this version.
    pub has_history: bool,
    /// Only a sum has any.
    pub terms: Vec<Term>,
    /// The version since which `once` has been as it is.
    pub once_since: u32,
}

impl Deref for Field {
    type Target = FieldDefinition;

    fn deref(&self) -> &FieldDefinition {
        &self.definition
    }
}

impl Field {
    /// `None` if the field is not stored in `part`, as a sum never is.
    pub fn cells(&self, part: Part) -> Option<Cells> {
        match part {
            Part::Total if self.is_sum() => None,
            Part::Total => Some(self.total),
            Part::Slice => self.slice,
        }
    }

    /// Whether `part` has the field's values, stored or worked out.
    pub fn is_in(&self, part: Part) -> bool {
        part == Part::Total || self.has_history || self.slice.is_some()
    }

    pub fn check_is_stored(&self) -> Result<(), String> {
        if self.is_sum() {
            return Err(format!(
                "`{}` is a sum, which can only be read: use one of its terms",
                self.name
            ));
        }
        Ok(())
    }

    /// The stored values that make up one of this field's.
    pub fn stored_terms(&self, element: Element) -> Vec<Term> {
        if self.is_sum() { self.terms.clone() } else { vec![Term { element, weight: 1 }] }
    }

    pub fn limit(&self, bound: Bound) -> i64 {
        match bound {
            Bound::Min => self.min,
            Bound::Max => self.max,
        }
    }

    /// The name that requests use for one of the field's values: `likes`, or `hours.3`.
    pub fn label(&self, index: u16) -> Cow<'_, str> {
        match self.len {
            Some(_) => format!("{}.{index}", self.name).into(),
            None => self.name.as_str().into(),
        }
    }

    pub fn elements(&self) -> impl Iterator<Item = Element> + use<> {
        let field = self.number;
        (0..self.len.unwrap_or(1)).map(move |index| Element { field, index })
    }
}

/// One value of a record, named in a way that holds across versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Element {
    /// The field's number.
    pub field: u16,
    /// 0 unless the field is an array.
    pub index: u16,
}

/// The form in which scripts and markers name it.
impl From<Element> for u32 {
    fn from(element: Element) -> Self {
        Self::from(element.field) << 16 | Self::from(element.index)
    }
}

impl From<u32> for Element {
    fn from(stored: u32) -> Self {
        Self { field: (stored >> 16) as u16, index: stored as u16 }
    }
}
