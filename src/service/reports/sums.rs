//! A table of sums: a row for each record, with some of its values added up over each period.

use crate::domain::cells::{Element, Field};
use crate::domain::codec::{Unreadable, Values};
use crate::service::error::ServiceError;
use crate::store::error::StoreError;

/// A field, or one value of an array field.
pub struct Column {
    pub label: String,
    pub elements: Vec<Element>,
    /// Whether it is all of an array field, even if that has only one value.
    pub is_array: bool,
}

pub struct Row {
    /// For each period, the sum of each element of each column. A thousand days of a thousand
    /// records fit, whatever their values.
    sums: Vec<i128>,
    /// For each period.
    is_known: Vec<bool>,
    /// Why the row has no numbers, if it has none.
    pub(super) failure: Option<StoreError>,
}

impl Column {
    /// With an `index`, it is that value of the field.
    pub(super) fn new(field: &Field, index: Option<u16>) -> Self {
        match index {
            Some(index) => Self {
                label: field.label(index).into_owned(),
                elements: vec![Element { field: field.number, index }],
                is_array: false,
            },
            None => Self {
                label: field.name.clone(),
                elements: field.elements().collect(),
                is_array: field.len.is_some(),
            },
        }
    }
}

impl Row {
    pub(super) fn new(periods: usize, columns: &[Column]) -> Self {
        let sums = vec![0; periods * width(columns)];
        Self { sums, is_known: vec![true; periods], failure: None }
    }

    pub fn error(&self) -> Option<ServiceError> {
        self.failure.clone().map(Into::into)
    }

    /// The sums of one period, column after column. `None` if it has a day that is not kept.
    pub fn sums(&self, period: usize) -> Option<&[i128]> {
        let width = self.sums.len() / self.is_known.len();
        self.is_known[period].then(|| &self.sums[period * width..][..width])
    }

    pub(super) fn add(&mut self, period: usize, columns: &[Column], slice: &Values) {
        let elements = columns.iter().flat_map(|column| &column.elements);
        for (sum, &element) in self.sums[period * width(columns)..].iter_mut().zip(elements) {
            match slice.get(element) {
                Some(value) => *sum += i128::from(value),
                None => self.failure = Some(StoreError::LayoutGone),
            }
        }
    }

    pub(super) fn fail(&mut self, cause: Unreadable) {
        self.failure = Some(cause.into());
    }

    pub(super) fn mark_unknown(&mut self, period: usize) {
        self.is_known[period] = false;
    }
}

/// How many values the columns have together.
pub(super) fn width(columns: &[Column]) -> usize {
    columns.iter().map(|column| column.elements.len()).sum()
}
