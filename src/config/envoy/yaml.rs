//! Parses YAML as the Go service's library does.

use serde::de::DeserializeOwned;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use crate::config::source::Source;

pub fn parse<T: DeserializeOwned>(source: &Source) -> anyhow::Result<T> {
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
        // A snippet would quote the lines around, whose values may be API keys.
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(&source.text, options).map_err(|error| {
        source.error_on_line(error.location().map_or(1, |location| location.line()), &error)
    })
}

pub fn line_of<T>(value: &Spanned<T>) -> u64 {
    value.defined.line()
}
