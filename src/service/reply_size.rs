//! Estimates the memory that a reply takes while it is built, before any of it is read.

use super::error::{Result, ServiceError};
use crate::domain::bounds::REPLY_VALUES_MAX;
use crate::domain::layout::Layout;

/// A value takes 8 bytes as a number, and seldom more than 16 as text.
const VALUE_BYTES: usize = 24;
/// This allows for a record's id or day, and the members around its values.
const RECORD_BYTES: usize = 128;

pub fn of_values(count: usize) -> usize {
    count * VALUE_BYTES
}

/// Refuses a reply with too many values. `items` is what the request calls its records or days.
pub fn of_records(layout: &Layout, count: usize, items: &str) -> Result<usize> {
    let values_each = layout.value_count();
    if count * values_each > REPLY_VALUES_MAX {
        return Err(ServiceError::Invalid(format!(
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
    count * (RECORD_BYTES + name_bytes + of_values(values_each))
}
