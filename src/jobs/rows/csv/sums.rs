//! Recognizes a row of sums by its numbers and not by its words.

use std::collections::BTreeMap;

use super::id::is_label;
use crate::jobs::rows::row::{Row, Subject};
use crate::layouts::cells::Element;

/// Among fewer rows, one is the sum of the others by chance too often.
const OTHER_ROWS_MIN: u64 = 3;
/// A tool's own sum is up to this far from that of its rows, since it samples and rounds.
const TOLERANCE: f64 = 0.02;
/// Between the rows, a smaller value equals the sum of those above it by chance too often.
const SUBTOTAL_MIN: u64 = 10;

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
    /// The rows with a label that are exactly the sum of those above them.
    subtotals: Vec<Row>,
    /// Whether rows were left out that a sum may include.
    pub lacks_rows: bool,
}

impl Sums {
    pub fn add(&mut self, added: TableRow) {
        let TableRow { row, is_kept, .. } = &added;
        if self.count >= OTHER_ROWS_MIN
            && !is_kept
            && is_label(row.record.id.as_str())
            && row.values.iter().any(|(_, value)| value.unsigned_abs() >= SUBTOTAL_MIN)
            && row.values.iter().all(|&(of, value)| self.sums.get(&of) == Some(&value.into()))
        {
            self.subtotals.push(row.clone());
        }
        for &(element, value) in &row.values {
            *self.sums.entry(element).or_default() += i128::from(value);
        }
        self.count += 1;
        self.has_text |= added.has_text;
        *if self.first.is_none() { &mut self.first } else { &mut self.last } = Some(added);
    }

    /// True before the first row too, when nothing shows that the ids are no labels.
    pub fn ends_with_label(&self) -> bool {
        let last = self.last.as_ref().or(self.first.as_ref());
        last.is_none_or(|last| is_label(last.row.record.id.as_str()))
    }

    /// The rows that look like sums, each with what the others add up to in its first value.
    /// `is_report` says that another tool made the table.
    pub fn suspects(&self, is_report: bool) -> impl Iterator<Item = (&Row, i128)> {
        let ends = self.first.iter().chain(&self.last);
        let ends = ends.filter(move |end| !end.is_kept && self.is_sum(end, is_report));
        let subtotals = self.subtotals.iter().map(|row| (row, row.values[0].1.into()));
        subtotals.chain(ends.map(|end| (&end.row, self.others(end.row.values[0]))))
    }

    fn others(&self, (element, value): (Element, i64)) -> i128 {
        self.sums[&element] - i128::from(value)
    }

    fn is_sum(&self, TableRow { row, has_text, .. }: &TableRow, is_report: bool) -> bool {
        // For each column that is not all zeros: the row's value over the sum of the others.
        let ratios = row.values.iter().map(|&value| value.1 as f64 / self.others(value) as f64);
        let ratios: Vec<f64> = ratios.filter(|ratio| !ratio.is_nan()).collect();
        // Some columns, such as unique visitors, do not add up, so half of them are enough.
        let in_half = |holds: fn(f64) -> bool| {
            2 * ratios.iter().filter(|&&ratio| holds(ratio)).count() >= ratios.len().max(1)
        };
        // Subtotals, or a second row of sums, double the others.
        let is_exact = [1., 0.5]
            .iter()
            .any(|part| ratios.first() == Some(part) && ratios.iter().all(|ratio| ratio == part));
        let is_near = !has_text && in_half(|ratio| (ratio - 1.).abs() <= TOLERANCE);
        // A tool that lists only its top rows sums the rest too. But one record can lead as far.
        let is_higher = !has_text && row.subject == Subject::Total && in_half(|ratio| ratio > 1.);
        let has_label = is_label(row.record.id.as_str());
        let lacks_text = self.has_text && !has_text;
        if self.count <= OTHER_ROWS_MIN {
            has_label && lacks_text && is_near
        } else if has_label {
            is_exact || is_near || (is_higher && (is_report || self.lacks_rows))
        } else {
            is_report && row.subject == Subject::Total && (is_near || (is_higher && lacks_text))
        }
    }
}
