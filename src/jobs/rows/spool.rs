//! Holds any number of rows, and gives them back in order, one for each record and subject.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::iter::Peekable;
use std::sync::Arc;

use anyhow::{Context, ensure};

use super::row::{Row, RowValues, Subject};
use super::sorter::Sorter;
use super::validator::label;
use crate::layouts::cells::Element;
use crate::layouts::layout::Layout;

/// What to do when a record's total, or one of its days, comes more than once.
#[derive(Clone, Copy, PartialEq)]
pub enum Duplicates {
    /// Keeps one of the rows, as is right when a scan finds a key again.
    KeepFirst,
    /// Merges the rows, and refuses two different values for one element.
    MustAgree,
    Sum,
}

pub struct Spool {
    layout: Arc<Layout>,
    duplicates: Duplicates,
    sorter: Sorter,
    /// Whether a row says that its record has children.
    pub has_parents: bool,
}

impl Spool {
    pub fn new(layout: &Arc<Layout>, duplicates: Duplicates) -> Self {
        Self {
            layout: Arc::clone(layout),
            duplicates,
            sorter: Sorter::default(),
            has_parents: false,
        }
    }

    /// A row without values is left out, unless it is of a kind that has none.
    pub fn push(&mut self, row: &Row) -> anyhow::Result<()> {
        if row.values.is_empty()
            && !matches!(row.subject, Subject::Parent { .. } | Subject::Children(_))
        {
            return Ok(());
        }
        self.has_parents |= matches!(row.subject, Subject::Children(1..));
        self.sorter.push(|out| row.encode(out)).with_context(temporary_file_error)
    }

    /// Goes through all the rows so far, as often as it is called.
    pub fn sorted_rows(&mut self) -> anyhow::Result<impl Iterator<Item = anyhow::Result<Row>>> {
        let layout = &*self.layout;
        let entries = self.sorter.sorted().with_context(temporary_file_error)?;
        let rows = entries.map(|entry| {
            let bytes = entry.with_context(temporary_file_error)?;
            Row::decode(layout, &bytes).with_context(temporary_file_error)
        });
        Ok(MergedRows { layout, duplicates: self.duplicates, rows: rows.peekable() })
    }
}

fn temporary_file_error() -> String {
    let folder = tempfile::env::temp_dir();
    format!("cannot use a temporary file in {}; TMPDIR names another place", folder.display())
}

/// Turns each series of duplicates among sorted rows into one row.
struct MergedRows<'a, I: Iterator> {
    layout: &'a Layout,
    duplicates: Duplicates,
    rows: Peekable<I>,
}

struct MergedValue {
    value: i64,
    first_line: u64,
}

impl<I: Iterator<Item = anyhow::Result<Row>>> Iterator for MergedRows<'_, I> {
    type Item = anyhow::Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.rows.next()? {
            Ok(first) => Some(self.merge_duplicates_of(first)),
            Err(error) => Some(Err(error)),
        }
    }
}

impl<I: Iterator<Item = anyhow::Result<Row>>> MergedRows<'_, I> {
    fn merge_duplicates_of(&mut self, mut first: Row) -> anyhow::Result<Row> {
        // Most rows have no duplicate, so the map is filled only once one turns up.
        let mut merged = BTreeMap::new();
        while let Some(duplicate) = self.next_duplicate_of(&first) {
            if self.duplicates == Duplicates::KeepFirst {
                continue;
            }
            if merged.is_empty() {
                self.merge(&mut merged, &first)?;
            }
            self.merge(&mut merged, &duplicate)?;
        }
        if !merged.is_empty() {
            first.values = into_values(merged);
        }
        Ok(first)
    }

    fn next_duplicate_of(&mut self, first: &Row) -> Option<Row> {
        let next = self.rows.next_if(|next| matches!(next, Ok(row) if row.is_duplicate_of(first)));
        next?.ok()
    }

    fn merge(&self, merged: &mut BTreeMap<Element, MergedValue>, row: &Row) -> anyhow::Result<()> {
        for &(element, value) in &row.values {
            match merged.entry(element) {
                Entry::Vacant(entry) => {
                    entry.insert(MergedValue { value, first_line: row.line });
                }
                Entry::Occupied(entry) => {
                    self.merge_value(entry.into_mut(), row, element, value)?
                }
            }
        }
        Ok(())
    }

    fn merge_value(
        &self,
        earlier: &mut MergedValue,
        row: &Row,
        element: Element,
        value: i64,
    ) -> anyhow::Result<()> {
        let place = || format!("line {}, column `{}`", row.line, label(self.layout, element));
        // An actor who is named twice is still one member, so memberships are never summed.
        if self.duplicates == Duplicates::Sum && !row.subject.is_actor() {
            earlier.value = earlier.value.checked_add(value).with_context(|| {
                format!("{}: the rows of {row} add up to more than 64 bits hold", place())
            })?;
            return Ok(());
        }
        // The advice does not offer to add the rows up, because they may be different things.
        ensure!(
            earlier.value == value,
            "{}: {row} has {value} here and {} on line {}. If the rows are one record, keep the \
             right value. If they are different things, give each its own id again: a spreadsheet \
             can make ids equal, by rounding them or dropping their zeros. --skip-id leaves them out",
            place(),
            earlier.value,
            earlier.first_line
        );
        Ok(())
    }
}

fn into_values(merged: BTreeMap<Element, MergedValue>) -> RowValues {
    merged.into_iter().map(|(element, merged)| (element, merged.value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::id::Id;
    use crate::jobs::rows::row::Subject;
    use crate::layouts::definition::{Definition, FieldDefinition, Ids};

    #[test]
    fn a_key_that_a_scan_finds_twice_counts_once_even_if_it_changed_in_between() {
        let definition = Definition {
            layout: "a/b".into(),
            version: 1,
            mask: false,
            ids: Ids::Any,
            total: true,
            daily: None,
            ttl_seconds: None,
            storage: Default::default(),
            expected_records: None,
            changes: None,
            parents: Default::default(),
            fields: vec![FieldDefinition::flag("n".into(), false)],
            dropped: Vec::new(),
        };
        let layout = Arc::new(Layout::new(definition, None).unwrap());
        let row = |id: i128, value| {
            let record = layout.record_id(Id::from(id)).unwrap();
            Row::new(record, Subject::Total, Row::NO_LINE, vec![(0.into(), value)])
        };
        let mut spool = Spool::new(&layout, Duplicates::KeepFirst);
        for (id, value) in [(10, 5), (9, 1), (10, 6), (9, 1)] {
            spool.push(&row(id, value)).unwrap();
        }
        let rows: Vec<_> = spool.sorted_rows().unwrap().map(Result::unwrap).collect();
        assert_eq!(rows, [row(9, 1), row(10, 5)]);
    }
}
