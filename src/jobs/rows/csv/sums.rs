//! Recognizes a row of sums at either end of a table, by its numbers and not by its words.

use std::collections::BTreeMap;

use super::id::is_label;
use crate::jobs::rows::row::{Row, Subject};
use crate::layouts::cells::Element;

/// Among fewer rows, one is the sum of the others by chance too often.
const OTHER_ROWS_MIN: u64 = 3;
/// A tool's own sum is up to this far from that of its rows, since it samples and rounds.
const TOLERANCE: f64 = 0.02;

pub struct TableRow {
    pub row: Row,
    /// Whether a skipped cell holds words, such as a post's title.
    pub has_text: bool,
    /// Whether the operator has said that the row is a record.
    pub is_kept: bool,
}

#[derive(Default)]
pub struct Sums {
    sums: BTreeMap<Element, i128>,
    count: u64,
    has_text: bool,
    first: Option<TableRow>,
    last: Option<TableRow>,
}

impl Sums {
    pub fn add(&mut self, added: TableRow) {
        for &(element, value) in &added.row.values {
            *self.sums.entry(element).or_default() += i128::from(value);
        }
        self.count += 1;
        self.has_text |= added.has_text;
        *if self.first.is_none() { &mut self.first } else { &mut self.last } = Some(added);
    }

    /// The rows that look like sums. `is_report` says that another tool made the table.
    pub fn suspects(&self, is_report: bool) -> impl Iterator<Item = &Row> {
        let ends = self.first.iter().chain(&self.last).filter(|_| self.count > OTHER_ROWS_MIN);
        ends.filter(move |end| !end.is_kept && self.is_sum(end, is_report)).map(|end| &end.row)
    }

    fn is_sum(&self, TableRow { row, has_text, .. }: &TableRow, is_report: bool) -> bool {
        // For each column that is not all zeros: the row's value over the sum of the others.
        let ratio = |&(element, value): &(Element, i64)| {
            value as f64 / (self.sums[&element] - i128::from(value)) as f64
        };
        let ratios: Vec<f64> = row.values.iter().map(ratio).filter(|r| !r.is_nan()).collect();
        // Some columns, such as unique visitors, do not add up, so half of them are enough.
        let in_half = |holds: fn(f64) -> bool| {
            2 * ratios.iter().filter(|&&ratio| holds(ratio)).count() >= ratios.len().max(1)
        };
        // Subtotals, or a second row of sums, double the others.
        let is_exact = [1., 0.5].iter().any(|part| ratios.iter().all(|ratio| ratio == part));
        let is_near = in_half(|ratio| (ratio - 1.).abs() <= TOLERANCE);
        // A tool that lists only its top rows sums the rest too. But one record can lead as far.
        let is_higher = in_half(|ratio| ratio > 1.);
        let has_label = is_label(row.record.id.as_str());
        let stands_out = has_label || self.has_text;
        let may_be_inexact = is_report && row.subject == Subject::Total && !has_text;
        (has_label && is_exact && !ratios.is_empty())
            || (may_be_inexact && (is_near || (is_higher && stands_out)))
    }
}
