//! Parses YAML as the Go service's library does.

use anyhow::ensure;
use serde::de::DeserializeOwned;
use serde_saphyr::{DuplicateKeyPolicy, Spanned, UserMessageFormatter};

use crate::config::source::Source;

/// `None` if the file is empty.
pub fn parse<T: DeserializeOwned>(source: &Source) -> anyhow::Result<Option<T>> {
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
        // A snippet would quote the lines around, whose values may be API keys.
        with_snippet: false,
    };
    let documents: Vec<Option<T>> =
        serde_saphyr::from_str_multiple_with_options(&source.text, options).map_err(|error| {
            let line = error.location().map_or(1, |location| location.line());
            source.error_on_line(line, error.render_with_formatter(&UserMessageFormatter))
        })?;
    // A last `---` begins an empty document.
    let mut documents = documents.into_iter().flatten();
    let first = documents.next();
    ensure!(
        documents.next().is_none(),
        "{} holds several YAML documents: give each a file of its own",
        source.name
    );
    Ok(first)
}

pub fn line_of<T>(value: &Spanned<T>) -> u64 {
    value.defined.line()
}
