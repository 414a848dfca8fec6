//! The days of many records, as a table of sums: a row for each record, added up by period.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::reads::{DayRange, check_has_history};
use super::reply_size;
use crate::bounds::{HISTORY_SLICES_MAX, REPLY_VALUES_MAX};
use crate::calendar::{Day, Zone};
use crate::http::{Batch, Problem, Result};
use crate::id::Id;
use crate::layouts::cells::{Element, Field};
use crate::layouts::codec::Values;
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::Retention;
use crate::layouts::permitted::PermittedLayout;
use crate::layouts::registry::LAYOUT_GONE;
use crate::records::periods::{Grouping, Period};
use crate::records::store::grid::Grid;
use crate::redis::{Result as StoreResult, StoreError, Unreadable};

pub struct HistoryRequest {
    pub ids: Batch<Id>,
    pub range: DayRange,
    pub by: Grouping,
    /// By default, every field that has days.
    pub fields: Option<Vec<String>>,
    /// Whether to add the records up, each of them once.
    pub sum: bool,
}

pub struct BatchHistory {
    pub zone: Zone,
    pub records: Vec<RecordId>,
    /// Oldest first.
    pub periods: Vec<Period>,
    pub columns: Vec<Column>,
    /// One for each record, or with `sum`, one for them all.
    pub rows: Vec<Row>,
    pub sum: bool,
}

/// A day whose slices are worth reading.
struct DayToRead {
    day: Day,
    period: usize,
    /// Before `daily` was added, a missing slice does not mean a quiet day.
    needs_slice: bool,
}

impl BatchHistory {
    /// Checks the request. The history has no rows until [`Self::read`].
    pub(super) fn plan(
        layout: &PermittedLayout,
        request: HistoryRequest,
        now: Timestamp,
    ) -> Result<Self> {
        let HistoryRequest { ids, range, by, fields, sum } = request;
        let zone = layout.lineage().zone().cloned().unwrap_or_default();
        let days = range.days(zone.day_of(now))?;
        let mut records = layout.record_ids(ids)?;
        let slices = records.len() * days.len();
        if slices > HISTORY_SLICES_MAX {
            return Err(Problem::invalid(format!(
                "ids times days is at most {HISTORY_SLICES_MAX}, and {} ids over {} days make {slices}",
                records.len(),
                days.len()
            )));
        }
        if sum {
            records.sort_unstable();
            records.dedup();
        }
        let columns = columns(layout, fields)?;
        Ok(Self { zone, records, periods: by.periods(&days), columns, rows: Vec::new(), sum })
    }

    /// Refuses a reply with too many values.
    pub(super) fn reply_bytes(&self) -> Result<usize> {
        let periods = self.row_count() * self.periods.len();
        let values = periods * width(&self.columns);
        if values > REPLY_VALUES_MAX {
            return Err(Problem::invalid(format!(
                "a reply has at most {REPLY_VALUES_MAX} values, not {values}: ask for fewer `ids` \
                 or `fields`, for longer periods, or for the `sum`"
            )));
        }
        let labels = self.columns.iter().map(|column| column.label.as_str());
        Ok(reply_size::of_maps(periods, labels, width(&self.columns)))
    }

    pub(super) async fn read(&mut self, mut grid: Grid<'_>) -> StoreResult<()> {
        let new_row = |_| Row::new(self.periods.len(), &self.columns);
        self.rows = (0..self.row_count()).map(new_row).collect();
        grid.ask_time(&self.records).await?;
        let was_kept: Vec<_> = self.periods.iter().map(|&period| is_kept(period, &grid)).collect();
        let to_read = self.days_to_read(&was_kept, &grid);
        let days: Vec<_> = to_read.iter().map(|read| Some(read.day)).collect();

        let reading = grid.read(&self.records, &days, |cell| {
            let row = &mut self.rows[if self.sum { 0 } else { cell.record }];
            let DayToRead { period, needs_slice, .. } = to_read[cell.day];
            match cell.values {
                Ok(Some(slice)) => row.add(period, &self.columns, &slice),
                Ok(None) if needs_slice => row.mark_unknown(period),
                Ok(None) => {}
                Err(cause) => row.fail(cause),
            }
        });
        reading.await?;

        // A period counts only if it was kept both before and after the read.
        for (number, &period) in self.periods.iter().enumerate() {
            if !(was_kept[number] && is_kept(period, &grid)) {
                self.rows.iter_mut().for_each(|row| row.mark_unknown(number));
            }
        }
        match self.rows.first().and_then(|row| row.failure.clone()) {
            Some(error) if self.sum => Err(error),
            _ => Ok(()),
        }
    }

    fn row_count(&self) -> usize {
        if self.sum { 1 } else { self.records.len() }
    }

    fn days_to_read(&self, is_kept: &[bool], grid: &Grid) -> Vec<DayToRead> {
        // An event may be reported a little early, so tomorrow can have a slice.
        let last_day = grid.today().map(|today| today + 1);
        let mut to_read = Vec::new();
        for period in (0..self.periods.len()).filter(|&period| is_kept[period]) {
            for day in self.periods[period].days().filter(|&day| Some(day) <= last_day) {
                let needs_slice = grid.retention(day) == Retention::Untracked;
                to_read.push(DayToRead { day, period, needs_slice });
            }
        }
        to_read
    }
}

fn is_kept(period: Period, grid: &Grid) -> bool {
    period.days().all(|day| grid.retention(day) != Retention::Gone)
}

fn columns(layout: &PermittedLayout, labels: Option<Vec<String>>) -> Result<Vec<Column>> {
    let Some(labels) = labels else {
        let fields = layout.latest().fields.iter().filter(|field| field.has_history);
        return Ok(fields.map(|field| Column::new(field, None)).collect());
    };
    if labels.is_empty() {
        return Err(Problem::invalid("`fields` is empty: leave it out to get them all"));
    }
    let mut columns = Vec::new();
    let mut seen = BTreeSet::new();
    for label in &labels {
        let (field, index) = select(layout, label)?;
        check_has_history(field)?;
        if seen.insert((field.number, index)) {
            columns.push(Column::new(field, index));
        }
    }
    Ok(columns)
}

/// Resolves `likes`, `hours` or `hours.3`.
fn select<'a>(layout: &'a PermittedLayout, label: &str) -> Result<(&'a Field, Option<u16>)> {
    if let Some(field) = layout.latest().named(label) {
        return Ok((field, None));
    }
    let (field, element) = layout.field_and_element(label)?;
    Ok((field, Some(element.index)))
}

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

    pub fn error(&self) -> Option<Problem> {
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
                None => self.failure = Some(LAYOUT_GONE),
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
