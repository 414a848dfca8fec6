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
                // Without a column of ids, the label of a row of sums is in a skipped one.
                Column::Skipped => {
                    has_text |= id_cell.is_some() && text.contains(char::is_alphabetic)
                }
                Column::Value(_) | Column::Unnamed if text.is_empty() => {}
                Column::Value(element) => {
                    values
                        .push((element, validator.value(element, part, text).map_err(at_column)?));
                }
                Column::Unnamed => {
                    return Err(at_column(format!("{} is under no heading", quote(text))));
                }
            }
        }
        Ok(TableRow { row: Row::new(record?, subject, line, values), has_text, is_kept })
    }

    pub fn has_values(&self, cells: &StringRecord) -> bool {
        self.row(cells, Row::NO_LINE).is_ok_and(|found| !found.row.values.is_empty())
    }

    /// Whether the cells are meant as a row, good or bad.
    pub fn is_filled_in(&self, cells: &StringRecord) -> bool {
        let mut all = self.header.columns.iter().zip(cells);
        all.any(|(column, cell)| column.is_value() && stands_for_a_value(cell.trim()))
    }

    /// How many lines of `cells` would be rows without their quotes. Stray quotes make one of several.
    pub fn rows_within(&self, cells: &StringRecord) -> usize {
        let delimiter = char::from(self.delimiter);
        let unquoted = |cell: &str| {
            if cell.contains('\n') { cell.to_owned() } else { cell.replace(delimiter, "") }
        };
        let text = cells.iter().map(unquoted).collect::<Vec<_>>().join(&delimiter.to_string());
        text.lines().filter(|line| self.has_values(&line.split(delimiter).collect())).count()
    }

    /// Whether the cells are the title or the header of another table. `is_good` says that they
    /// would pass for a row, and `follows_gap` that an empty row sets them apart.
    pub fn starts_another(&self, cells: &StringRecord, is_good: bool, follows_gap: bool) -> bool {
        if is_good && !follows_gap {
            return false;
        }
        let titles = &self.header.titles;
        let filled = cells.iter().map(str::trim).filter(|cell| !cell.is_empty());
        let (values, words): (Vec<_>, Vec<_>) = filled.partition(|cell| stands_for_a_value(cell));
        let are_labels = !words.is_empty() && words.iter().all(|word| is_label(word));
        let repeats = |(cell, title)| !plain(cell).is_empty() && plain(cell) == plain(title);
        if self.id_cell(cells).zip(self.id_cell(titles)).is_some_and(repeats) {
            true
        } else if is_good {
            values.is_empty() && are_labels
        } else if !values.is_empty() {
            // Some headings are years.
            follows_gap && are_labels && words.len() > 1
        } else {
            follows_gap
                || (words.len() > 1 && (are_labels || cells.iter().zip(titles).any(repeats)))
        }
    }
}

/// Whether `cell` is a number, or what a tool writes for a missing one.
fn stands_for_a_value(cell: &str) -> bool {
    let missing = ["null", "\\n", "n/a", "#n/a", "na", "nan", "none", "-", "--"];
    let is_number = cell.contains(char::is_numeric) && !cell.contains(char::is_alphabetic);
    is_number || missing.iter().any(|word| word.eq_ignore_ascii_case(cell))
}
