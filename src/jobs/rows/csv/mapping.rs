//! `--map`: the columns of another tool's file, under the names that the layout has for them.

use std::str::FromStr;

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
