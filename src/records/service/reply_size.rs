//! Estimates the memory that a reply takes while it is built, before any of it is read.

use crate::bounds::REPLY_VALUES_MAX;
use crate::http::{Problem, REPLY_BYTES_PER_VALUE, Result};
use crate::layouts::layout::Layout;

/// This allows for a record's id or day, and the members around its values.
const RECORD_BYTES: usize = 128;

/// Refuses a reply with too many values. `items` is what the request calls its records or days.
pub fn of_records(layout: &Layout, count: usize, items: &str) -> Result<usize> {
    let values_each = layout.value_count();
    if count * values_each > REPLY_VALUES_MAX {
        return Err(Problem::invalid(format!(
            "a reply has at most {REPLY_VALUES_MAX} values, and {} has {values_each} in a record: \
             ask for at most {} {items}, not {count}",
            layout.name(),
            REPLY_VALUES_MAX / values_each,
        )));
    }
    let names = layout.fields.iter().map(|field| field.name.as_str());
    Ok(of_maps(count, names, values_each))
}

/// For `count` records or periods, each with these names and this many values.
pub fn of_maps<'a>(
    count: usize,
    names: impl Iterator<Item = &'a str>,
    values_each: usize,
) -> usize {
    let name_bytes: usize = names.map(str::len).sum();
    count * (RECORD_BYTES + name_bytes + values_each * REPLY_BYTES_PER_VALUE)
}
