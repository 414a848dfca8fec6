//! Finds a file's header, and reads the rows below it.

use anyhow::{Context, anyhow, bail};

use super::cells::{self, Splitter};
use super::header::{Column, Header, Headings, Mapping};
use crate::jobs::rows::lines::Line;
use crate::jobs::rows::spool::Spool;
use crate::jobs::rows::validator::{RowValidator, quote};
use crate::jobs::steps::{Observer, Warning};

/// This leaves room for a title and some notes, and refuses a file without a header early.
const LINES_ABOVE_HEADER_MAX: usize = 20;
const DELIMITERS: [u8; 3] = *b",;\t";

/// A header, with the splitter for the delimiter that it uses.
struct Table {
    header: Header,
    header_line: u64,
    splitter: Splitter,
}

enum HeaderMatch {
    Found(Box<Table>),
    /// The line names `id` or a field, but not both. Its error is the best one to give if no header
    /// follows.
    NearMiss(anyhow::Error),
    NotAHeader,
}

pub fn read(
    validator: &RowValidator,
    mappings: &[Mapping],
    mut lines: impl Iterator<Item = anyhow::Result<Line>>,
    spool: &mut Spool,
    observer: &dyn Observer,
) -> anyhow::Result<()> {
    let headings = Headings::new(validator.layout, mappings).map_err(anyhow::Error::msg)?;
    let mut table = find_header(validator, &headings, &mut lines, observer)?;
    let skipped: Vec<_> = table.header.skipped_titles().map(quote).collect();
    if !skipped.is_empty() {
        observer.warn(Warning::SkippedColumns { quoted_titles: &skipped.join(", ") });
    }
    while let Some(line) = lines.next() {
        let Line { number, mut text } = line?;
        let mut cells = table.splitter.split(&text)?;
        while cells::ends_in_open_quotes(&table.header, cells) {
            let column = cells.len() - 1;
            let splitter = &mut table.splitter;
            cells::read_to_closing_quote(validator, &table.header, splitter, &mut lines, &mut text)
                .with_context(|| {
                    let cause = table.header.error_at(column, "its quote is not closed");
                    format!("line {number}, {cause}")
                })?;
            cells = table.splitter.split(&text)?;
        }
        let row = cells::to_row(validator, &table.header, cells, number)
            .map_err(|cause| anyhow!("line {number}, {cause}"))?;
        if let Some(row) = row {
            spool.push(&row)?;
        }
    }
    Ok(())
}

/// The header is the first line that names `id` and a field, and it decides the delimiter.
fn find_header(
    validator: &RowValidator,
    headings: &Headings,
    lines: impl Iterator<Item = anyhow::Result<Line>>,
    observer: &dyn Observer,
) -> anyhow::Result<Table> {
    let mut lines_above = Vec::new();
    let mut first_near_miss = None;
    for line in lines {
        let line = line?;
        for delimiter in DELIMITERS {
            match match_header(headings, &line, delimiter)? {
                HeaderMatch::Found(mut table) => {
                    skip_titles(validator, &mut table, &lines_above, observer)?;
                    return Ok(*table);
                }
                HeaderMatch::NearMiss(error) => first_near_miss = first_near_miss.or(Some(error)),
                HeaderMatch::NotAHeader => {}
            }
        }
        let has_only_empty_cells = line.text.trim_matches([',', ';', '\t', ' ']).is_empty();
        if !has_only_empty_cells {
            lines_above.push(line);
        }
        if lines_above.len() > LINES_ABOVE_HEADER_MAX {
            break;
        }
    }
    if let Some(error) = first_near_miss {
        return Err(error);
    }
    bail!(
        "line {}, column 1: expected a JSON object on each line, or a CSV header with fields of {}, \
         separated by commas, semicolons or tabs; {}",
        lines_above.first().map_or(1, |line| line.number),
        validator.layout.name(),
        no_id_column(headings)
    )
}

fn no_id_column(headings: &Headings) -> String {
    match headings.id_source() {
        Some(source) => format!("there is no column {}, which --map names as `id`", quote(source)),
        None => "there is no `id` column: name the one that holds the ids with --map 'HEADING=id'"
            .into(),
    }
}

/// Fails if the line is clearly the header, but has a wrong column.
fn match_header(headings: &Headings, line: &Line, delimiter: u8) -> anyhow::Result<HeaderMatch> {
    let mut splitter = Splitter::new(delimiter);
    let titles = splitter.split(&line.text)?;
    let known_columns = || titles.iter().filter_map(|title| headings.column(title).ok());
    let names_a_field = known_columns().any(|column| column.is_value());
    if !known_columns().any(|column| column == Column::Id) {
        let error = anyhow!("line {}, column 1: {}", line.number, no_id_column(headings));
        // A title can be a field's name too, but it is a single cell.
        let is_near_miss =
            names_a_field && titles.iter().filter(|title| !title.is_empty()).count() > 1;
        return Ok(if is_near_miss {
            HeaderMatch::NearMiss(error)
        } else {
            HeaderMatch::NotAHeader
        });
    }
    match Header::parse(headings, titles) {
        Ok(header) => {
            let table = Table { header, header_line: line.number, splitter };
            Ok(HeaderMatch::Found(Box::new(table)))
        }
        Err(cause) => {
            let error = anyhow!("line {}, {cause}", line.number);
            if names_a_field { Err(error) } else { Ok(HeaderMatch::NearMiss(error)) }
        }
    }
}

/// Sorting a sheet can move its header down among the rows, so a row above it is refused.
fn skip_titles(
    validator: &RowValidator,
    table: &mut Table,
    lines_above: &[Line],
    observer: &dyn Observer,
) -> anyhow::Result<()> {
    for line in lines_above {
        let cells = table.splitter.split(&line.text)?;
        if let Ok(Some(row)) = cells::to_row(validator, &table.header, cells, line.number)
            && !row.values.is_empty()
        {
            bail!(
                "line {} is a row, but the header is below, on line {}",
                line.number,
                table.header_line
            );
        }
        let quoted_text = &quote(line.text.trim());
        observer.warn(Warning::SkippedTitle { line: line.number, quoted_text });
    }
    Ok(())
}
