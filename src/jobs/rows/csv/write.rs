//! Writes a header, and a line for each row. Only an id can need quotes.

use std::io::{self, Write};

use super::{header, id};
use crate::jobs::rows::row::{Row, Subject};
use crate::layouts::cells::{Field, Part};
use crate::layouts::layout::Layout;

/// All of `rows` must be of `part`.
pub fn write(
    layout: &Layout,
    part: Part,
    rows: impl Iterator<Item = anyhow::Result<Row>>,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let has_column = |field: &&Field| !field.retired && field.cells(part).is_some();
    let fields: Vec<_> = layout.fields.iter().filter(has_column).collect();
    write_header(&fields, part, out)?;
    for row in rows {
        write_row(&fields, &row?, out)?;
    }
    Ok(())
}

fn write_header(fields: &[&Field], part: Part, out: &mut impl Write) -> io::Result<()> {
    write!(out, "id")?;
    if part == Part::Slice {
        write!(out, ",day")?;
    }
    for field in fields {
        for element in field.elements() {
            write!(out, ",{}", header::title(field, element.index))?;
        }
    }
    writeln!(out)
}

fn write_row(fields: &[&Field], row: &Row, out: &mut impl Write) -> io::Result<()> {
    write!(out, "{}", id::to_cell(row.record.id.as_str()))?;
    if let Subject::Day(day) = row.subject {
        write!(out, ",{day}")?;
    }
    for field in fields {
        let values = row.values_of(field);
        for index in 0..field.count() {
            // A value is missing only if its field was added after the record had been read.
            let value = values.get(index).map_or(0, |&(_, value)| value);
            write!(out, ",{value}")?;
        }
    }
    writeln!(out)
}
