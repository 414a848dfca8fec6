//! Bounds on the batches, numbers and days that callers send.

use std::ops::RangeInclusive;

use super::error::{Result, ServiceError};
use crate::domain::bounds::BATCH_ITEMS_MAX;
use crate::domain::calendar::Day;
use crate::domain::cells::Field;

/// No more items than one request may carry.
pub struct Batch<T>(Vec<T>);

impl<T> Batch<T> {
    /// `name` is what the request calls the list.
    pub fn new(name: &str, items: Vec<T>) -> Result<Self> {
        let count = items.len();
        if count > BATCH_ITEMS_MAX {
            let cause = format!("`{name}` has {count} items, and the most is {BATCH_ITEMS_MAX}");
            return Err(ServiceError::Invalid(cause));
        }
        Ok(Self(items))
    }

    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Batch<U> {
        Batch(self.0.into_iter().map(convert).collect())
    }

    pub(super) fn into_items(self) -> Vec<T> {
        self.0
    }
}

/// Checks a count or a length of time. `name` is what the request calls it.
pub fn within<T: TryFrom<i64>>(name: &str, value: i64, range: RangeInclusive<i64>) -> Result<T> {
    match T::try_from(value) {
        Ok(converted) if range.contains(&value) => Ok(converted),
        _ => {
            let cause = format!("`{name}` is {} to {}, not {value}", range.start(), range.end());
            Err(ServiceError::Invalid(cause))
        }
    }
}

/// The days from `from` to `to`, both included.
pub fn days_through(from: Day, to: Day, days_max: u16) -> Result<Vec<Day>> {
    if from > to {
        return Err(ServiceError::Invalid(format!("`from`, {from}, is after `to`, {to}")));
    }
    if from + days_max <= to {
        return Err(ServiceError::Invalid(format!("a range has at most {days_max} days")));
    }
    Ok(from.through(to).collect())
}

/// For a field of a layout with days.
pub fn check_has_history(field: &Field) -> Result<()> {
    if !field.has_history {
        return Err(ServiceError::Invalid(format!("`{}` wraps, and so has no days", field.name)));
    }
    Ok(())
}
