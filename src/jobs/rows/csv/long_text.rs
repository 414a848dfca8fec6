//! Lets a skipped cell, such as a post's text, go on over several lines.

use anyhow::{bail, ensure};
use csv::StringRecord;

use super::cells;
use super::header::{Column, Header};
use super::split::Splitter;
use crate::jobs::rows::lines::{LINE_BYTES_MAX, Line};
use crate::jobs::rows::validator::RowValidator;

/// Whether the line ends within the quotes of a skipped cell.
pub fn is_open(header: &Header, cells: &StringRecord) -> bool {
    cells.as_slice().ends_with('\n')
        && header.columns.get(cells.len() - 1) == Some(&Column::Skipped)
}

/// Adds lines to `row`, up to the one that closes the open cell.
pub fn read_rest(
    validator: &RowValidator,
    header: &Header,
    splitter: &mut Splitter,
    lines: impl Iterator<Item = anyhow::Result<Line>>,
    row: &mut String,
) -> anyhow::Result<()> {
    for line in lines {
        let Line { number, text } = line?;
        // A stray quote must not swallow rows.
        let as_a_row = cells::to_row(validator, header, splitter.split(&text)?, number);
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
