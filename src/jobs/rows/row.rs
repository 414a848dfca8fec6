//! The unit that import and export move: one record's total, or one of its days, parents or actors.

use std::fmt;

use bytes::{Buf, BufMut};

use crate::calendar::Day;
use crate::clock::Clock;
use crate::id::Id;
use crate::layouts::cells::{Element, Field};
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::{Lineage, Retention};

const TOTAL_TAG: u8 = 0;
const DAY_TAG: u8 = 1;
const ACTOR_TAG: u8 = 2;
/// An actor whose id is empty, which none is. Checkpoints leave no tag free before the end.
const PARENT_TAG: [u8; 2] = [ACTOR_TAG, 0];
/// A parent whose name is empty, which none is.
const CHILDREN_TAG: [u8; 3] = [ACTOR_TAG, 0, 0];
const END_TAG: u8 = 3;
/// An encoded value is its element, then its number.
const VALUE_BYTES: usize = size_of::<u32>() + size_of::<i64>();

pub type RowValues = Vec<(Element, i64)>;

/// Which part of its record a row is about.
#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Total,
    Day(Day),
    /// The row has no values. The record's values hold the sums of this many children.
    Children(u64),
    /// The row has no values. Without an id, the record has no such parent.
    Parent {
        name: String,
        id: Option<Id>,
    },
    /// The row has a 1 for each element in which the actor is a member.
    Actor(Id),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub record: RecordId,
    pub subject: Subject,
    /// The line of the file that the row is from, or [`Row::NO_LINE`].
    pub line: u64,
    /// The values that are present, in order of element.
    pub values: RowValues,
}

impl Subject {
    pub fn is_actor(&self) -> bool {
        matches!(self, Self::Actor(_))
    }

    /// The parent's name and id, if it is a parent.
    pub fn parent(&self) -> Option<(&String, &Option<Id>)> {
        match self {
            Self::Parent { name, id } => Some((name, id)),
            _ => None,
        }
    }
}

impl Row {
    /// The line of a row that was read from a Redis. A file's lines count from 1.
    pub const NO_LINE: u64 = 0;

    pub fn new(record: RecordId, subject: Subject, line: u64, mut values: RowValues) -> Self {
        values.sort_unstable();
        Self { record, subject, line, values }
    }

    /// The value of `element`, or 0 if the row has none.
    pub fn value(&self, element: Element) -> i64 {
        let found = self.values.iter().find(|&&(other, _)| other == element);
        found.map_or(0, |&(_, value)| value)
    }

    /// The values of `field` that are present.
    pub fn values_of(&self, field: &Field) -> &[(Element, i64)] {
        let start = self.values.partition_point(|(element, _)| element.field < field.number);
        let rest = &self.values[start..];
        let count = rest.partition_point(|(element, _)| element.field == field.number);
        &rest[..count]
    }

    /// Whether both rows are about the same part of the same record.
    pub fn is_duplicate_of(&self, other: &Self) -> bool {
        self.record == other.record && self.subject == other.subject
    }

    /// Where the row comes in a sorted import. Checkpoints store this, so it must never change.
    pub fn position(&self) -> String {
        let mut key = Vec::new();
        self.put_sort_key(&mut key);
        hex::encode(key)
    }

    /// A position after all the rows of this record, and before those of the next.
    pub fn position_after_record(&self) -> String {
        let mut key = Vec::new();
        put_id(&mut key, &self.record.id);
        key.put_u8(END_TAG);
        hex::encode(key)
    }

    /// Appends all of the row but its line. Checkpoints are named by a hash of these bytes, so they
    /// must never change.
    pub fn put_content(&self, out: &mut Vec<u8>) {
        self.put_sort_key(out);
        out.put_u32(self.values.len() as u32);
        self.put_values(out);
    }

    /// Appends bytes that sort by record, then subject, then line.
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.put_sort_key(out);
        out.put_u64(self.line);
        self.put_values(out);
    }

    pub fn decode(layout: &Layout, mut bytes: &[u8]) -> Option<Self> {
        let id = take_id(&mut bytes)?;
        let record = layout.record_id(id).ok()?;
        let subject = take_subject(&mut bytes)?;
        let line = bytes.try_get_u64().ok()?;
        let values = bytes.chunks_exact(VALUE_BYTES).map(decode_value).collect();
        Some(Self { record, subject, line, values })
    }

    fn put_sort_key(&self, out: &mut Vec<u8>) {
        put_id(out, &self.record.id);
        put_subject(out, &self.subject);
    }

    fn put_values(&self, out: &mut Vec<u8>) {
        for &(element, value) in &self.values {
            out.put_u32(element.into());
            out.put_i64(value);
        }
    }
}

fn decode_value(mut bytes: &[u8]) -> (Element, i64) {
    let element = Element::from(bytes.get_u32());
    let value = bytes.get_i64();
    (element, value)
}

fn put_subject(out: &mut Vec<u8>, subject: &Subject) {
    match subject {
        Subject::Total => out.put_u8(TOTAL_TAG),
        Subject::Day(day) => {
            out.put_u8(DAY_TAG);
            out.put_i32(day.number());
        }
        Subject::Children(count) => {
            out.put_slice(&CHILDREN_TAG);
            out.put_u64(*count);
        }
        Subject::Parent { name, id } => {
            out.put_slice(&PARENT_TAG);
            put_text(out, name);
            put_text(out, id.as_ref().map_or("", Id::as_str));
        }
        Subject::Actor(actor) => {
            out.put_u8(ACTOR_TAG);
            put_id(out, actor);
        }
    }
}

fn take_subject(bytes: &mut &[u8]) -> Option<Subject> {
    if let Some(rest) = bytes.strip_prefix(&CHILDREN_TAG) {
        *bytes = rest;
        return bytes.try_get_u64().ok().map(Subject::Children);
    }
    if let Some(rest) = bytes.strip_prefix(&PARENT_TAG) {
        *bytes = rest;
        let name = take_text(bytes)?.to_owned();
        return Some(Subject::Parent { name, id: Id::new(take_text(bytes)?).ok() });
    }
    match bytes.try_get_u8().ok()? {
        TOTAL_TAG => Some(Subject::Total),
        DAY_TAG => {
            let number = bytes.try_get_i32().ok()?;
            Some(Subject::Day(Day::from_number(number)))
        }
        ACTOR_TAG => take_id(bytes).map(Subject::Actor),
        _ => None,
    }
}

/// The length goes first, so that ids that are numbers sort as numbers.
fn put_id(out: &mut Vec<u8>, id: &Id) {
    put_text(out, id.as_str());
}

fn put_text(out: &mut Vec<u8>, text: &str) {
    out.put_u8(u8::try_from(text.len()).expect("an id or a name is shorter than 256 bytes"));
    out.put_slice(text.as_bytes());
}

fn take_id(bytes: &mut &[u8]) -> Option<Id> {
    Id::new(take_text(bytes)?).ok()
}

fn take_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    let length = usize::from(bytes.try_get_u8().ok()?);
    str::from_utf8(bytes.split_off(..length)?).ok()
}

/// Names the row in a message.
impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.record.id.as_str();
        match &self.subject {
            Subject::Total | Subject::Children(_) => write!(f, "id {id:?}"),
            Subject::Day(day) => write!(f, "id {id:?} on {day}"),
            Subject::Parent { .. } => write!(f, "the parents of id {id:?}"),
            Subject::Actor(_) => write!(f, "the actors of id {id:?}"),
        }
    }
}

/// Whether history would show a slice of `day` now.
pub fn is_kept(lineage: &Lineage, day: Day, clock: &Clock) -> bool {
    let Some(zone) = lineage.zone() else { return false };
    let today = zone.day_of(clock.now());
    lineage.retention(day, today) != Retention::Gone
}

/// The first row of each record among sorted `rows`.
pub fn first_rows(
    rows: impl Iterator<Item = anyhow::Result<Row>>,
) -> impl Iterator<Item = anyhow::Result<Row>> {
    let mut last = None;
    rows.filter(move |row| match row {
        Ok(row) => last.replace(row.record.clone()).as_ref() != Some(&row.record),
        Err(_) => true,
    })
}
