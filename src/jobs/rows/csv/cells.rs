//! Turns the cells below a header into a row, and recognizes those that are something else.

use csv::StringRecord;

use super::header::{Column, Header, plain};
use super::id::{self, is_label};
use super::sums::TableRow;
use crate::jobs::rows::intake::Dialect;
use crate::jobs::rows::row::{Row, Subject};
use crate::jobs::rows::validator::{RowValidator, quote};
use crate::layouts::cells::Part;

pub struct Table<'a> {
    pub header: Header,
    pub delimiter: u8,
    pub validator: &'a RowValidator<'a>,
    pub dialect: Dialect<'a>,
}

impl Table<'_> {
    pub fn id_cell<'c>(&self, cells: &'c StringRecord) -> Option<&'c str> {
        cells.get(self.header.columns.iter().position(|&column| column == Column::Id)?)
    }

    /// An error starts with the column.
    pub fn row(&self, cells: &StringRecord, line: u64) -> Result<TableRow, String> {
        let Self { header, validator, dialect, .. } = self;
        let (expected, found) = (header.columns.len(), cells.len());
        // Even an empty cell too many is refused, since a split cell may have pushed the others along.
        if found != expected {
            let cause = format!("the header has {expected} cells, and this row {found}");
            return Err(header.fault(found.min(expected), &cause));
        }
        let part = if header.columns.contains(&Column::Day) { Part::Slice } else { Part::Total };
        let id_cell = self.id_cell(cells);
        let id = id_cell.map(id::in_cell).or(dialect.id).unwrap_or_default();
        let is_kept =
            id_cell.and_then(id::exact).is_some() || dialect.kept_ids.iter().any(|kept| kept == id);
        let record = validator.record(id);
        let (mut subject, mut has_text, mut values) =
            (Subject::Total, false, Vec::with_capacity(found));
        for (position, cell) in cells.iter().enumerate() {
            let at_column = |cause: String| header.fault(position, &cause);
            let text = cell.trim();
            match header.columns[position] {
                Column::Id if record.is_err() => return Err(at_column(record.unwrap_err())),
                Column::Id if is_kept => {}
                Column::Id => id::check(cell).map_err(at_column)?,
                Column::Day => subject = Subject::Day(validator.day(text).map_err(at_column)?),
                Column::Skipped => {
                    has_text |= text.contains(char::is_alphabetic) && !stands_for_a_value(text)
                }
                Column::Value(_) | Column::Unnamed if text.is_empty() => {}
                Column::Value(element) => {
                    values
                        .push((element, validator.value(element, part, text).map_err(at_column)?));
                }
                Column::Unnamed => {
                    return Err(at_column(format!(
                        "{} is under no heading; --map skips such a column",
                        quote(text)
                    )));
                }
            }
        }
        // Without a column of ids, the label of a row of sums is in a skipped one.
        has_text &= id_cell.is_some();
        Ok(TableRow { row: Row::new(record?, subject, line, values), has_text, is_kept })
    }

    pub fn has_values(&self, cells: &StringRecord) -> bool {
        self.row(cells, Row::NO_LINE).is_ok_and(|found| !found.row.values.is_empty())
    }

    /// How many lines of `cells` would be rows, if the cell at `position` had no quotes.
    pub fn rows_within(&self, cells: &StringRecord, position: usize) -> usize {
        let delimiter = char::from(self.delimiter);
        let unquoted = |cell: &str| {
            if cell.contains('\n') { cell.to_owned() } else { cell.replace(delimiter, "") }
        };
        let text = cells.iter().map(unquoted).collect::<Vec<_>>().join(&delimiter.to_string());
        let is_row = |line: &&str| {
            // Any cells too many are taken for pieces of that one.
            let excess = line.split(delimiter).count().saturating_sub(self.header.columns.len());
            let pieces = position + 1..=position + excess;
            let kept = line.split(delimiter).enumerate().filter(|(at, _)| !pieces.contains(at));
            self.has_values(&kept.map(|(_, cell)| cell).collect())
        };
        text.lines().filter(is_row).count()
    }

    /// Whether the cells may be the title or the header of another table. `is_good` says that they
    /// would pass for a row.
    pub fn shape_of(&self, cells: &StringRecord, is_good: bool, above: RowsAbove) -> Shape {
        let titles = &self.header.titles;
        let repeats = |(cell, title)| !plain(cell).is_empty() && plain(cell) == plain(title);
        if is_good && !above.ends_with_gap {
            return Shape::Row;
        } else if self.id_cell(cells).zip(self.id_cell(titles)).is_some_and(repeats) {
            return Shape::Heading;
        }
        let filled: Vec<_> = cells.iter().map(str::trim).filter(|cell| !cell.is_empty()).collect();
        if filled.iter().any(|cell| stands_for_a_value(cell)) {
            return Shape::Row;
        }
        let is_heading = if is_good {
            is_label(filled[0]) && !above.has_label
        } else {
            above.ends_with_gap || cells.iter().zip(titles).any(repeats)
        };
        let are_labels = !is_good && filled.len() > 1 && filled.iter().all(|cell| is_label(cell));
        match (is_heading, are_labels) {
            (false, false) => Shape::Row,
            (false, true) if above.has_label => Shape::Unclear,
            _ => Shape::Heading,
        }
    }
}

pub enum Shape {
    Row,
    Heading,
    Unclear,
}

#[derive(Clone, Copy)]
pub struct RowsAbove {
    /// Whether more empty rows come last than the table has between all of its rows.
    pub ends_with_gap: bool,
    /// Whether the last id looks like a heading itself, as a name does.
    pub has_label: bool,
}

/// Whether `cell` is a number, or what a tool writes for a missing one. A year may be a heading.
fn stands_for_a_value(cell: &str) -> bool {
    let missing = ["null", "\\n", "n/a", "#n/a", "na", "nan", "none", "-", "--"];
    let is_year = cell.parse().is_ok_and(|year: u16| (2000..2100).contains(&year));
    let is_number = cell.trim_start_matches(['-', '+']).starts_with(char::is_numeric);
    (is_number && !is_year) || missing.iter().any(|word| word.eq_ignore_ascii_case(cell))
}
