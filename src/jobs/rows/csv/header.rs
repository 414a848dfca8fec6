//! What each column holds, by its heading or by `--map`.

use std::borrow::Cow;
use std::collections::HashMap;
use std::str::FromStr;

use csv::StringRecord;

use crate::jobs::rows::validator::quote;
use crate::layouts::cells::{Element, Field, Part};
use crate::layouts::layout::Layout;

/// This goes before the name of a field that is itself called `id` or `day`.
const FIELD_PREFIX: &str = "field.";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Column {
    Id,
    Day,
    Value(Element),
    /// Spreadsheets save empty columns that were once in use.
    Unnamed,
    /// With `--map`, one that is of no use here.
    Skipped,
}

pub struct Header {
    pub columns: Vec<Column>,
    titles: StringRecord,
}

/// The title of the column for one of a field's values.
pub fn title(field: &Field, index: u16) -> Cow<'_, str> {
    let label = field.label(index);
    if is_reserved(&label) { format!("{FIELD_PREFIX}{label}").into() } else { label }
}

fn is_reserved(label: &str) -> bool {
    matches!(label, "id" | "day")
}

/// Headings that differ only in case or padding are one.
fn plain(title: &str) -> String {
    // The CSV parser takes quotes as text if there is padding before them.
    title.trim().trim_matches('"').trim().to_lowercase()
}

/// Tells what a heading stands for.
pub struct Headings<'a> {
    layout: &'a Layout,
    mapped: Vec<(&'a Mapping, Column)>,
}

impl<'a> Headings<'a> {
    pub fn new(layout: &'a Layout, mappings: &'a [Mapping]) -> Result<Self, String> {
        let mut headings = Self { layout, mapped: Vec::new() };
        for mapping in mappings {
            let error = |cause: &str| {
                format!(
                    "--map {}, as HEADING=FIELD: {cause}",
                    quote(&format!("{}={}", mapping.source, mapping.target))
                )
            };
            let column = Column::parse(layout, &mapping.target).map_err(|cause| error(&cause))?;
            if headings.mapped_column(&mapping.source).is_some() || headings.is_mapped_to(column) {
                return Err(error("another --map has the same column or the same field"));
            }
            headings.mapped.push((mapping, column));
        }
        Ok(headings)
    }

    /// With any mapping, a column that names nothing, or names what a mapped one holds, is skipped.
    pub fn column(&self, title: &str) -> Result<Column, String> {
        if let Some(column) = self.mapped_column(title) {
            return Ok(column);
        }
        match Column::parse(self.layout, title) {
            Err(cause) if self.mapped.is_empty() => {
                Err(format!("{cause}; --map renames a column, and skips unknown ones"))
            }
            Ok(column) if self.mapped.is_empty() => Ok(column),
            Ok(column) if column != Column::Unnamed && !self.is_mapped_to(column) => Ok(column),
            _ => Ok(Column::Skipped),
        }
    }

    /// The first mapping whose column is not among `titles`.
    pub fn missing_from(&self, titles: &StringRecord) -> Option<&Mapping> {
        let is_missing =
            |mapping: &&Mapping| !titles.iter().any(|title| plain(title) == plain(&mapping.source));
        self.mapped.iter().map(|&(mapping, _)| mapping).find(is_missing)
    }

    /// The heading that `--map` gives for the ids, if any.
    pub fn id_source(&self) -> Option<&str> {
        let mapped = self.mapped.iter().find(|(_, column)| *column == Column::Id);
        mapped.map(|(mapping, _)| mapping.source.as_str())
    }

    fn mapped_column(&self, title: &str) -> Option<Column> {
        let found = self.mapped.iter().find(|(mapping, _)| plain(&mapping.source) == plain(title));
        found.map(|&(_, column)| column)
    }

    fn is_mapped_to(&self, column: Column) -> bool {
        self.mapped.iter().any(|&(_, mapped)| mapped == column)
    }
}

impl Column {
    fn parse(layout: &Layout, title: &str) -> Result<Self, String> {
        match plain(title).as_str() {
            "" => Ok(Self::Unnamed),
            "id" => Ok(Self::Id),
            "day" if layout.definition.daily.is_some() => Ok(Self::Day),
            name => {
                let unprefixed = name.strip_prefix(FIELD_PREFIX).filter(|rest| is_reserved(rest));
                layout.element(unprefixed.unwrap_or(name)).map(Self::Value)
            }
        }
    }

    pub fn is_value(&self) -> bool {
        matches!(self, Self::Value(_))
    }
}

impl Header {
    /// An error starts with the column, and the caller puts the line before it.
    pub fn parse(headings: &Headings, titles: &StringRecord) -> Result<Self, String> {
        let mut header = Self { columns: Vec::new(), titles: titles.clone() };
        let mut numbers = HashMap::new();
        for (position, title) in titles.iter().enumerate() {
            let column =
                headings.column(title).map_err(|cause| header.error_at(position, &cause))?;
            let earlier = numbers.insert(column, position + 1);
            if !matches!(column, Column::Unnamed | Column::Skipped)
                && let Some(earlier) = earlier
            {
                return Err(header.error_at(position, &format!("it repeats column {earlier}")));
            }
            header.columns.push(column);
        }
        if let Some(Mapping { source, .. }) = headings.missing_from(titles) {
            return Err(format!(
                "column {}: the header has no {}, which --map names",
                titles.len() + 1,
                quote(source)
            ));
        }
        if !header.columns.iter().any(Column::is_value) {
            return Err(format!(
                "column {}: the header names no field; --map 'HEADING=FIELD' reads a column as one",
                titles.len() + 1
            ));
        }
        Ok(header)
    }

    pub fn skipped_titles(&self) -> impl Iterator<Item = &str> {
        let all = self.titles.iter().zip(&self.columns);
        all.filter(|(_, column)| **column == Column::Skipped).map(|(title, _)| title.trim())
    }

    /// Whether the rows below are day slices or totals.
    pub fn part(&self) -> Part {
        if self.columns.contains(&Column::Day) { Part::Slice } else { Part::Total }
    }

    /// Puts the number and title of the column at `position` before `cause`.
    pub fn error_at(&self, position: usize, cause: &str) -> String {
        let number = position + 1;
        match self.titles.get(position).map(str::trim) {
            None | Some("") => format!("column {number}: {cause}"),
            Some(title) => format!("column {number} ({}): {cause}", quote(title)),
        }
    }
}

/// `SOURCE=FIELD`.
#[derive(Clone)]
pub struct Mapping {
    pub source: String,
    /// A field, `id` or `day`.
    pub target: String,
}

impl FromStr for Mapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A heading may hold `=`, and a field's name cannot.
        match text.rsplit_once('=') {
            Some((source, target)) if !source.trim().is_empty() && !target.trim().is_empty() => {
                Ok(Self { source: source.to_owned(), target: target.to_owned() })
            }
            _ => Err("write a column's heading, `=`, and a field, `id` or `day`".to_owned()),
        }
    }
}
