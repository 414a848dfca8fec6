//! Finds a file's header, and reads the rows below it.

use std::io::Read;

use anyhow::{Context, anyhow, bail, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder, StringRecord};

use super::cells::{RowsAbove, Shape, Table};
use super::header::{Column, Header, Headings};
use super::id;
use super::sums::Sums;
use crate::jobs::rows::intake::Intake;
use crate::jobs::rows::text::{Text, utf8};
use crate::jobs::rows::validator::quote;
use crate::jobs::steps::short_list;

/// This leaves room for a title and some notes, and refuses a file without a header early.
const LINES_ABOVE_HEADER_MAX: usize = 20;
const DELIMITERS: [u8; 3] = *b",;\t";
const NO_ID_COLUMN: &str = "there is no `id` column: name the one that holds the ids with --map \
                            'HEADING=id', or give every row one id with --id";

pub fn read(intake: &mut Intake, mut text: Text) -> anyhow::Result<()> {
    let (table, header_line, offset) = find_header(intake, text.head.get_ref())?;
    text.head.set_position(offset as u64);
    let mut reader = parser(table.delimiter).from_reader(text);
    let (mut cells, mut sums) = (StringRecord::new(), Sums::default());
    // A gap is the empty rows since the last row. Some files have one after every row.
    let (mut gap, mut least_gap) = (0, None);
    while let Some((line, empty_lines)) = next_cells(&mut reader, &mut cells, header_line)? {
        let is_header = line == header_line;
        if let Some(position) = cells.iter().position(|cell| cell.contains('\n'))
            && (reader.get_ref().has_ended
                || table.rows_within(&cells, position) > usize::from(!is_header))
        {
            bail!("line {line}, {}", table.header.fault(position, "its quote is not closed"));
        }
        let is_empty = cells.as_slice().trim().is_empty();
        gap += empty_lines + u64::from(is_empty);
        if is_header || is_empty {
            continue;
        } else if intake.skips(id::in_cell(table.id_cell(&cells).unwrap_or(&cells[0]))) {
            sums.lacks_rows = true;
            continue;
        }
        let found = table.row(&cells, line);
        let above = RowsAbove {
            ends_with_gap: gap > least_gap.unwrap_or(0),
            has_label: sums.ends_with_label(),
        };
        match (table.shape_of(&cells, found.is_ok(), above), found) {
            (Shape::Heading, _) => {
                skip_the_rest(intake, line)?;
                break;
            }
            (Shape::Unclear, _) => bail!(
                "line {line} has words and no number. If it is a bad row, give its id to \
                 --skip-id. If it starts a second table, put an empty line above it"
            ),
            (Shape::Row, Ok(found)) if found.row.values.is_empty() => continue,
            (Shape::Row, Ok(found)) => {
                intake.push(&found.row)?;
                sums.add(found);
            }
            (Shape::Row, Err(fault)) => {
                intake.reject(format_args!("line {line}, {fault}"))?;
                sums.lacks_rows = true;
            }
        }
        (gap, least_gap) = (0, Some(gap.min(least_gap.unwrap_or(gap))));
    }
    refuse_sums(intake, &sums)
}

fn skip_the_rest(intake: &Intake, line: u64) -> anyhow::Result<()> {
    let fault = format!("line {line} is no row, and looks like a note or a second table");
    ensure!(intake.dialect.skips_bad_rows, "{fault}; --skip-bad-rows imports what is above it");
    intake.observer.note(format_args!("{fault}: all from there on is skipped"));
    Ok(())
}

fn refuse_sums(intake: &Intake, sums: &Sums) -> anyhow::Result<()> {
    let is_mask = intake.validator.layout.definition.mask;
    let is_report = !intake.dialect.mappings.is_empty();
    let Some((row, sum)) = sums.suspects(is_report).find(|_| !is_mask) else { return Ok(()) };
    let (line, id, value) = (row.line, quote(row.record.id.as_str()), row.values[0].1);
    let skipped = if intake.dialect.id.is_some() { "with its first cell" } else { &id };
    bail!(
        "line {line}: {row} looks like a sum, with {value} where the other rows have {sum}. Remove \
         it and any subtotals, or give --skip-id {skipped}. If it is a real record, give --keep-id {id}"
    )
}

fn parser(delimiter: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).flexible(true).has_headers(false);
    builder
}

/// Fills `cells`. Returns the line on which they start, and how many empty lines came before it.
fn next_cells(
    reader: &mut Reader<Text>,
    cells: &mut StringRecord,
    header_line: u64,
) -> anyhow::Result<Option<(u64, u64)>> {
    let line_of = |reader: &Reader<Text>| header_line - 1 + reader.position().line();
    let earliest = line_of(reader);
    // The last row's buffers are used again.
    let mut bytes = std::mem::replace(cells, StringRecord::with_capacity(0, 0)).into_byte_record();
    reader.get_mut().end_row();
    if !reader.read_byte_record(&mut bytes).with_context(|| format!("line {earliest}"))? {
        return Ok(None);
    }
    // The parser is now past the row's own line break, unless an open quote has taken that in.
    let breaks = memchr::memchr_iter(b'\n', bytes.as_slice()).count() as u64;
    let line = line_of(reader) - breaks - u64::from(!reader.get_ref().has_ended);
    *cells = utf8(StringRecord::from_byte_record(bytes), line)?;
    Ok(Some((line, line - earliest)))
}

fn first_cells(text: impl Read, delimiter: u8, line: u64) -> anyhow::Result<StringRecord> {
    let mut cells = ByteRecord::new();
    parser(delimiter).from_reader(text).read_byte_record(&mut cells)?;
    utf8(StringRecord::from_byte_record(cells), line)
}

/// The header is the first line that names the ids and a field, and it decides the delimiter.
/// Returns its table, the number of its line, and where that starts in `head`.
fn find_header<'a>(intake: &Intake<'a>, head: &[u8]) -> anyhow::Result<(Table<'a>, u64, usize)> {
    let Intake { validator, dialect, .. } = *intake;
    let headings = Headings::new(validator.layout, dialect.mappings).map_err(anyhow::Error::msg)?;
    let no_ids = match headings.mapped.iter().find(|(_, column, _)| *column == Column::Id) {
        Some((.., source)) => format!("there is no column {}, which --map names", quote(source)),
        None if dialect.id.is_some() => "--map 'HEADING=FIELD' reads a column as a field".into(),
        None => NO_ID_COLUMN.into(),
    };
    let (mut titles_above, mut near_miss, mut offset) = (Vec::new(), None, 0);
    for (line, bytes) in (1..).zip(head.split_inclusive(|&byte| byte == b'\n')) {
        let start = offset;
        offset += bytes.len();
        if titles_above.len() > LINES_ABOVE_HEADER_MAX {
            break;
        } else if bytes.iter().all(|byte| b",;\t \n".contains(byte)) {
            continue;
        }
        for delimiter in DELIMITERS {
            let titles = first_cells(&head[start..], delimiter, line)?;
            let known: Vec<_> = titles.iter().flat_map(|title| headings.column(title)).collect();
            let (has_ids, has_field) =
                (known.contains(&Column::Id), known.iter().any(Column::is_value));
            // A title can be a field's name too, but it is a single cell.
            let is_header =
                has_field && titles.iter().filter(|title| !title.is_empty()).count() > 1;
            let fault = match Header::parse(&headings, titles) {
                Ok(header) if has_ids != dialect.id.is_some() => {
                    let table = Table { header, delimiter, validator, dialect };
                    announce(intake, &table, &titles_above, line)?;
                    return Ok((table, line, start));
                }
                Ok(_) if has_ids => bail!("line {line} names a column of ids, so leave out --id"),
                Err(fault) if has_ids || dialect.id.is_some() => anyhow!("line {line}, {fault}"),
                _ => anyhow!("line {line}, column 1: {no_ids}"),
            };
            ensure!(!(is_header && has_ids), fault);
            near_miss = near_miss.or((is_header || has_ids).then_some(fault));
        }
        titles_above.push((line, bytes));
    }
    let (line, name) = (titles_above.first().map_or(1, |&(line, _)| line), validator.layout.name());
    Err(near_miss.unwrap_or(anyhow!(
        "line {line}, column 1: expected a JSON object on each line, or a CSV header with fields of \
         {name}, separated by commas, semicolons or tabs, in UTF-8 or the --encoding; {no_ids}"
    )))
}

/// Names the lines and the columns that are skipped.
fn announce(
    intake: &Intake,
    table: &Table,
    above: &[(u64, &[u8])],
    header_line: u64,
) -> anyhow::Result<()> {
    for &(line, bytes) in above {
        // Sorting a sheet can move its header down among the rows.
        let is_row = table.has_values(&first_cells(bytes, table.delimiter, line)?);
        ensure!(!is_row, "line {line} is a row, but the header is below, on line {header_line}");
        let text = quote(String::from_utf8_lossy(bytes).trim());
        intake.observer.note(format_args!(
            "line {line} is above the header, and is skipped as a title: {text}"
        ));
    }
    let columns = table.header.titles.iter().zip(&table.header.columns);
    let skipped = columns.filter(|(_, column)| **column == Column::Skipped);
    if let Some(titles) = short_list(skipped.map(|(title, _)| quote(title.trim()))) {
        intake.observer.note(format_args!("columns that are skipped: {titles}"));
    }
    Ok(())
}
