//! Gathers each record's rows into lines.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::calendar::Day;
use crate::id::Id;
use crate::jobs::rows::row::{Row, Subject};
use crate::layouts::layout::Layout;

/// A line ends at this many values and memberships, which keeps it short enough to import.
const LINE_VALUES_MAX: usize = 8_000;

/// Some rows of one record, in order, which are written as one line.
struct RecordLine<'a> {
    layout: &'a Layout,
    rows: Vec<Row>,
    value_count: usize,
}

/// A total or a day slice, which is written as an object with a member for each field.
struct ValuesByName<'a> {
    layout: &'a Layout,
    row: &'a Row,
}

pub fn write(
    layout: &Layout,
    rows: impl Iterator<Item = anyhow::Result<Row>>,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let mut line = RecordLine { layout, rows: Vec::new(), value_count: 0 };
    for row in rows {
        let row = row?;
        if !line.can_take(&row) {
            line.flush(out)?;
        }
        line.push(row);
    }
    line.flush(out)?;
    Ok(())
}

impl RecordLine<'_> {
    fn can_take(&self, row: &Row) -> bool {
        let is_same_record = self.rows.first().is_none_or(|first| first.record == row.record);
        is_same_record && self.value_count + row.values.len() <= LINE_VALUES_MAX
    }

    fn push(&mut self, row: Row) {
        self.value_count += row.values.len();
        self.rows.push(row);
    }

    /// Writes the line, if it has any rows, and empties it.
    fn flush(&mut self, out: &mut impl Write) -> io::Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        serde_json::to_writer(&mut *out, self)?;
        writeln!(out)?;
        self.rows.clear();
        self.value_count = 0;
        Ok(())
    }

    fn held_flags(&self, total: &Row) -> Vec<&str> {
        let mut names = Vec::new();
        for flag in &self.layout.fields {
            if !flag.retired && total.values_of(flag).iter().any(|&(_, value)| value == 1) {
                names.push(flag.name.as_str());
            }
        }
        names
    }

    fn days(&self) -> BTreeMap<Day, ValuesByName<'_>> {
        let mut days = BTreeMap::new();
        for row in &self.rows {
            if let Subject::Day(day) = row.subject {
                days.insert(day, ValuesByName { layout: self.layout, row });
            }
        }
        days
    }

    fn actors_by_label(&self) -> BTreeMap<Cow<'_, str>, Vec<&Id>> {
        let mut actors = BTreeMap::<_, Vec<_>>::new();
        for row in &self.rows {
            let Subject::Actor(actor) = &row.subject else { continue };
            for (element, _) in &row.values {
                // A stored membership can outlive its field.
                let Some(field) = self.layout.numbered(element.field) else { continue };
                actors.entry(field.label(element.index)).or_default().push(actor);
            }
        }
        actors
    }
}

impl Serialize for RecordLine<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let layout = self.layout;
        let first = &self.rows[0];
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("id", &first.record.id)?;
        // A record's total sorts before its other rows.
        if first.subject == Subject::Total {
            if layout.definition.mask {
                object.serialize_entry("flags", &self.held_flags(first))?;
            } else {
                object.serialize_entry("values", &ValuesByName { layout, row: first })?;
            }
        }
        let days = self.days();
        if !days.is_empty() {
            object.serialize_entry("days", &days)?;
        }
        for row in &self.rows {
            if let Subject::Children(count) = row.subject {
                object.serialize_entry("children", &count)?;
            }
        }
        let parents: BTreeMap<_, _> =
            self.rows.iter().filter_map(|row| row.subject.parent()).collect();
        if !parents.is_empty() {
            object.serialize_entry("parents", &parents)?;
        }
        let actors = self.actors_by_label();
        if !actors.is_empty() {
            object.serialize_entry("actors", &actors)?;
        }
        object.end()
    }
}

impl Serialize for ValuesByName<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        for field in &self.layout.fields {
            match self.row.values_of(field) {
                [] => {}
                [(_, value)] if field.len.is_none() => {
                    object.serialize_entry(&field.name, value)?
                }
                values => {
                    let array: Vec<_> = values.iter().map(|(_, value)| value).collect();
                    object.serialize_entry(&field.name, &array)?;
                }
            }
        }
        object.end()
    }
}
