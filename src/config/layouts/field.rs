//! One entry of a layout file's `fields`.

use serde::Deserialize;

use crate::domain::definition::FieldDefinition;
use crate::domain::field::{FieldType, Overflow};

/// `type` and `overflow` are read as text and checked later, so that an error can name the field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FieldEntry {
    pub name: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    overflow: Option<String>,
    min: Option<i64>,
    max: Option<i64>,
    len: Option<u16>,
    alert: Option<bool>,
    ranked: Option<bool>,
    renamed_from: Option<String>,
}

impl FieldEntry {
    /// An error is a cause, before which the caller puts the field's name.
    pub fn definition(&self) -> Result<FieldDefinition, String> {
        let overflow = self.overflow()?;
        let kind = self.field_type()?;
        // A field whose type is chosen by its `max` counts from 0 unless it says otherwise.
        let default_min = if self.kind.is_some() { kind.min() } else { 0 };
        Ok(FieldDefinition {
            name: self.name.clone(),
            kind,
            overflow,
            min: self.min.unwrap_or(default_min),
            max: self.max.unwrap_or(kind.max()),
            len: self.len,
            alert: self.alert.unwrap_or(true),
            renamed_from: self.renamed_from.clone(),
            retired: false,
            ranked: self.ranked.unwrap_or(false),
        })
    }

    fn overflow(&self) -> Result<Overflow, String> {
        match self.overflow.as_deref() {
            Some("sat") => Ok(Overflow::Sat),
            Some("fail") => Ok(Overflow::Fail),
            Some("wrap") if self.min.is_none() && self.max.is_none() => Ok(Overflow::Wrap),
            Some("wrap") => {
                Err("`wrap` takes neither `min` nor `max`: it wraps at the ends of its type".into())
            }
            Some(other) => Err(format!(r#"`overflow` is "sat", "fail" or "wrap", not {other:?}"#)),
            None => Err(r#"`overflow` has no default: choose "sat", "fail" or "wrap""#.into()),
        }
    }

    fn field_type(&self) -> Result<FieldType, String> {
        match (&self.kind, self.max) {
            (Some(kind), _) => kind.parse(),
            (None, Some(max)) => Ok(FieldType::narrowest(self.min.unwrap_or(0), max)),
            (None, None) => Err("give it a `type`, or a `max` to choose one by".into()),
        }
    }
}
