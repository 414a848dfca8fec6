//! Writes a header, and a line for each row. Only an id can need quotes.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::sums::{Sums, TableRow};
use super::{header, id};
use crate::jobs::rows::row::{Row, Subject};
use crate::jobs::rows::spool::Spool;
use crate::jobs::steps::Progress;
use crate::layouts::cells::{Field, Part};
use crate::layouts::layout::Layout;

/// All the rows in `spool` must be of `part`.
pub fn write(
    layout: &Layout,
    part: Part,
    spool: &mut Spool,
    progress: &Progress,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    // A record that happens to equal the sum of the others must come back as a record.
    let mut sums = Sums::default();
    for row in spool.sorted_rows()? {
        let mut row = row?;
        // An import sees only the stored values.
        row.values.retain(|&(element, _)| layout.cells(element, part).is_some());
        sums.add(TableRow { row, has_text: false, is_kept: false });
    }
    let doubted: BTreeSet<_> = sums.suspects(false).map(|(row, _)| &row.record).collect();

    let has_column = |field: &&Field| !field.retired && field.is_in(part);
    let fields: Vec<_> = layout.fields.iter().filter(has_column).collect();
    write_header(&fields, part, out)?;
    for row in spool.sorted_rows()? {
        let row = row?;
        write!(out, "{}", id::to_cell(row.record.id.as_str(), doubted.contains(&row.record)))?;
        write_values(&fields, &row, out)?;
        progress.advance(1);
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

fn write_values(fields: &[&Field], row: &Row, out: &mut impl Write) -> io::Result<()> {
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
