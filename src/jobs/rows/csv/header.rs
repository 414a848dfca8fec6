//! What each column holds, by its heading or by `--map`.

use std::borrow::Cow;
use std::collections::HashMap;

use csv::StringRecord;

use crate::jobs::rows::intake::Mapping;
use crate::jobs::rows::validator::quote;
use crate::layouts::cells::{Element, Field};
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
    /// A sum's, or with `--map`, one that is of no use here.
    Skipped,
}

impl Column {
    fn parse(layout: &Layout, title: &str) -> Result<Self, String> {
        match plain(title).as_str() {
            "" => Ok(Self::Unnamed),
            "id" => Ok(Self::Id),
            "day" if layout.definition.daily.is_some() => Ok(Self::Day),
            name => {
                let unprefixed = name.strip_prefix(FIELD_PREFIX).filter(|rest| is_reserved(rest));
                let element = layout.element(unprefixed.unwrap_or(name))?;
                Ok(if layout.field_of(element).is_sum() {
                    Self::Skipped
                } else {
                    Self::Value(element)
                })
            }
        }
    }

    pub fn is_value(&self) -> bool {
        matches!(self, Self::Value(_))
    }
}

/// The title of the column for one of a field's values.
pub fn title(field: &Field, index: u16) -> Cow<'_, str> {
    let label = field.label(index);
    if is_reserved(&label) { format!("{FIELD_PREFIX}{label}").into() } else { label }
}

fn is_reserved(label: &str) -> bool {
    matches!(label, "id" | "day")
}

/// Headings that differ only in case, spacing or invisible characters are one.
pub fn plain(title: &str) -> String {
    let is_invisible = |c| {
        matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}'
            | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}')
    };
    let visible = title.replace(is_invisible, "").to_lowercase();
    // The CSV parser takes quotes as text if there is padding before them.
    visible.trim().trim_matches('"').split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Tells what a heading stands for.
pub struct Headings<'a> {
    layout: &'a Layout,
    /// What `--map` says: each heading's plain form, its column, and the heading as it was given.
    pub mapped: Vec<(String, Column, &'a str)>,
}

impl<'a> Headings<'a> {
    pub fn new(layout: &'a Layout, mappings: &'a [Mapping]) -> Result<Self, String> {
        let mut headings = Self { layout, mapped: Vec::new() };
        for Mapping { source, target } in mappings {
            let flag = format!("--map {}, as HEADING=FIELD", quote(&format!("{source}={target}")));
            let column =
                if target == "-" { Ok(Column::Skipped) } else { Column::parse(layout, target) };
            let column = column.map_err(|cause| format!("{flag}: {cause}"))?;
            let is_taken = column != Column::Skipped && headings.is_mapped_to(column);
            if is_taken || headings.mapped_column(source).is_some() {
                return Err(format!("{flag}: another --map has the same column or the same field"));
            }
            headings.mapped.push((plain(source), column, source));
        }
        Ok(headings)
    }

    /// With any mapping, a column that names nothing, or names what a mapped one holds, is skipped.
    pub fn column(&self, title: &str) -> Result<Column, String> {
        match (self.mapped_column(title), Column::parse(self.layout, title)) {
            (Some(mapped), _) => Ok(mapped),
            (None, own) if self.mapped.is_empty() => own.map_err(|cause| {
                format!("{cause}; --map renames a column, and skips unknown ones")
            }),
            (None, Ok(own)) if own != Column::Unnamed && !self.is_mapped_to(own) => Ok(own),
            (None, _) => Ok(Column::Skipped),
        }
    }

    pub fn mapped_column(&self, title: &str) -> Option<Column> {
        let title = plain(title);
        self.mapped.iter().find(|(source, ..)| *source == title).map(|&(_, column, _)| column)
    }

    pub fn is_mapped_to(&self, column: Column) -> bool {
        self.mapped.iter().any(|&(_, mapped, _)| mapped == column)
    }
}

pub struct Header {
    pub columns: Vec<Column>,
    pub titles: StringRecord,
}

impl Header {
    /// An error starts with the column, and the caller puts the line before it.
    pub fn parse(headings: &Headings, titles: StringRecord) -> Result<Self, String> {
        let mut header = Self { columns: Vec::new(), titles };
        let mut numbers = HashMap::new();
        for (position, title) in header.titles.iter().enumerate() {
            let column = headings.column(title).map_err(|cause| header.fault(position, &cause))?;
            let earlier = numbers.insert(column, position + 1);
            if let Some(earlier) =
                earlier.filter(|_| !matches!(column, Column::Unnamed | Column::Skipped))
            {
                return Err(header.fault(position, &format!("it repeats column {earlier}")));
            }
            header.columns.push(column);
        }
        let cause = match headings.mapped.iter().find(|(_, to, _)| !numbers.contains_key(to)) {
            Some((.., source)) => format!("the header has no {}, which --map names", quote(source)),
            None if header.columns.iter().any(Column::is_value) => return Ok(header),
            None => "the header names no field; --map 'HEADING=FIELD' reads a column as one".into(),
        };
        Err(header.fault(header.columns.len(), &cause))
    }

    /// The number and title of the column at `position`, and then `cause`.
    pub fn fault(&self, position: usize, cause: &str) -> String {
        let number = position + 1;
        match self.titles.get(position).map(str::trim) {
            None | Some("") => format!("column {number}: {cause}"),
            Some(title) => format!("column {number} ({}): {cause}", quote(title)),
        }
    }
}
