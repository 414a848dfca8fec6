//! Turns the cells of one line into a row.

use csv::StringRecord;

use super::header::{Column, Header};
use super::id;
use crate::domain::definition::Ids;
use crate::domain::layout::RecordId;
use crate::jobs::rows::messages::quote;
use crate::jobs::rows::row::{Row, Subject};
use crate::jobs::rows::validator::RowValidator;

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
