//! What each column holds.

use std::borrow::Cow;
use std::collections::HashMap;

use csv::StringRecord;

use crate::domain::layout::{Element, Field, Layout};
use crate::jobs::transfer::rules::quote;

/// Goes before the name of a field that is itself called `id` or `day`.
const FIELD_PREFIX: &str = "field.";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Column {
    Id,
    Day,
    Value(Element),
    /// Spreadsheets save columns that were once used.
    Unnamed,
}

pub struct Header {
    pub columns: Vec<Column>,
    titles: StringRecord,
}

pub fn title(field: &Field, index: u16) -> Cow<'_, str> {
    match field.label(index) {
        label if label == "id" || label == "day" => format!("{FIELD_PREFIX}{label}").into(),
        label => label,
    }
}

pub fn column(layout: &Layout, title: &str) -> Result<Column, String> {
    // After padding, the CSV parser takes quotes as text.
    match title.trim().trim_matches('"').trim().to_lowercase().as_str() {
        "" => Ok(Column::Unnamed),
        "id" => Ok(Column::Id),
        "day" if layout.definition.daily.is_some() => Ok(Column::Day),
        name => {
            let label =
                name.strip_prefix(FIELD_PREFIX).filter(|rest| matches!(*rest, "id" | "day"));
            layout.element(label.unwrap_or(name)).map(Column::Value)
        }
    }
}

impl Header {
    /// An error starts with the column.
    pub fn new(layout: &Layout, titles: &StringRecord) -> Result<Self, String> {
        let mut header = Self { columns: Vec::new(), titles: titles.clone() };
        let mut seen = HashMap::new();
        for (position, title) in titles.iter().enumerate() {
            let column = column(layout, title).map_err(|cause| header.place(position, &cause))?;
            if column != Column::Unnamed
                && let Some(earlier) = seen.insert(column, position + 1)
            {
                return Err(header.place(position, &format!("it repeats column {earlier}")));
            }
            header.columns.push(column);
        }
        if !header.columns.iter().any(|column| matches!(column, Column::Value(_))) {
            return Err(format!("column {}: the header names no field", titles.len() + 1));
        }
        Ok(header)
    }

    pub fn place(&self, position: usize, cause: &str) -> String {
        match self.titles.get(position).map(str::trim) {
            None | Some("") => format!("column {}: {cause}", position + 1),
            Some(title) => format!("column {} ({}): {cause}", position + 1, quote(title)),
        }
    }
}
