//! Splits a line into cells, and turns those into a row.
//!
//! No id or number holds a line break, so a row is a line, and a stray quote cannot swallow others.
//! Only a skipped cell, such as a post's text, may go on over several lines.

use std::io::{Cursor, SeekFrom};

use anyhow::{bail, ensure};
use csv::{ByteRecord, Position, Reader, ReaderBuilder, StringRecord};

use super::header::{Column, Header};
use super::id;
use crate::jobs::rows::lines::{LINE_BYTES_MAX, Line};
use crate::jobs::rows::row::{Row, Subject};
use crate::jobs::rows::validator::{RowValidator, quote};
use crate::layouts::definition::Ids;
use crate::layouts::layout::RecordId;

/// Returns `None` if every cell is empty. An error starts with the column.
pub fn to_row(
    validator: &RowValidator,
    header: &Header,
    cells: &StringRecord,
    line: u64,
) -> Result<Option<Row>, String> {
    let all_text = cells.as_slice();
    // The splitter leaves the line break in a last cell whose quote is still open.
    if all_text.ends_with('\n') {
        return Err(header.error_at(cells.len() - 1, "its quote is not closed on this line"));
    }
    if all_text.trim().is_empty() {
        return Ok(None);
    }
    check_cell_count(header, cells.len())?;

    let part = header.part();
    let mut record = None;
    let mut subject = Subject::Total;
    let mut values = Vec::with_capacity(cells.len());
    for (position, cell) in cells.iter().enumerate() {
        let at_column = |cause: String| header.error_at(position, &cause);
        let text = cell.trim();
        match header.columns[position] {
            Column::Id => record = Some(record_id(validator, cell).map_err(at_column)?),
            Column::Day => subject = Subject::Day(validator.day(text).map_err(at_column)?),
            Column::Skipped => {}
            Column::Value(_) | Column::Unnamed if text.is_empty() => {}
            Column::Value(element) => {
                let value = validator.value(element, part, text).map_err(at_column)?;
                values.push((element, value));
            }
            Column::Unnamed => {
                return Err(at_column(format!("{} is under no heading", quote(text))));
            }
        }
    }
    Ok(record.map(|record| Row::new(record, subject, line, values)))
}

/// Even an empty cell too many is refused, because it can mean that `1,234` has pushed the others
/// along.
fn check_cell_count(header: &Header, found: usize) -> Result<(), String> {
    let expected = header.columns.len();
    if found == expected {
        return Ok(());
    }
    let hint = if found > expected { "; is there a number such as 1,234?" } else { "" };
    let cause = format!("the header has {expected} cells, and this row {found}{hint}");
    Err(header.error_at(found.min(expected), &cause))
}

fn record_id(validator: &RowValidator, cell: &str) -> Result<RecordId, String> {
    // A dense id is a number, so space around it cannot be part of it.
    let is_dense = validator.layout.definition.ids == Ids::Dense;
    let cell = if is_dense { cell.trim() } else { cell };
    validator.record(id::from_cell(cell)?)
}

pub struct Splitter {
    /// The reader is kept from line to line, because building one takes far longer than a line does.
    reader: Reader<Cursor<Vec<u8>>>,
    cells: StringRecord,
}

impl Splitter {
    pub fn new(delimiter: u8) -> Self {
        let mut reader =
            ReaderBuilder::new().delimiter(delimiter).flexible(true).from_reader(Cursor::default());
        // Without headers of its own, the reader would take the first line for them.
        reader.set_byte_headers(ByteRecord::new());
        Self { reader, cells: StringRecord::new() }
    }

    /// If the last cell's quote is not closed, that cell ends with a line break.
    pub fn split(&mut self, line: &str) -> csv::Result<&StringRecord> {
        let cursor = self.reader.get_mut();
        let input = cursor.get_mut();
        input.clear();
        input.extend_from_slice(line.as_bytes());
        input.push(b'\n');
        self.reader.seek_raw(SeekFrom::Start(0), Position::new())?;
        self.reader.read_record(&mut self.cells)?;
        Ok(&self.cells)
    }
}

/// Whether the line ends within the quotes of a skipped cell.
pub fn ends_in_open_quotes(header: &Header, cells: &StringRecord) -> bool {
    cells.as_slice().ends_with('\n')
        && header.columns.get(cells.len() - 1) == Some(&Column::Skipped)
}

/// Adds lines to `row`, up to the one that closes the open cell.
pub fn read_to_closing_quote(
    validator: &RowValidator,
    header: &Header,
    splitter: &mut Splitter,
    lines: impl Iterator<Item = anyhow::Result<Line>>,
    row: &mut String,
) -> anyhow::Result<()> {
    for line in lines {
        let Line { number, text } = line?;
        // A stray quote must not swallow rows.
        let as_a_row = to_row(validator, header, splitter.split(&text)?, number);
        ensure!(!matches!(as_a_row, Ok(Some(_))), "line {number} looks like a row of its own");
        row.push(' ');
        row.push_str(&text);
        ensure!(row.len() <= LINE_BYTES_MAX, "the row is over {} MiB", LINE_BYTES_MAX >> 20);
        // Within a cell, quotes come in pairs.
        if text.replace("\"\"", "").contains('"') {
            return Ok(());
        }
    }
    bail!("the file ends first")
}
