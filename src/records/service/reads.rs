//! What a read may select, and what it returns.

use crate::bounds::DAYS_MAX;
use crate::calendar::{Day, Zone};
use crate::http::{Code, Problem, Result, days_through};
use crate::id::Id;
use crate::layouts::cells::{Element, Field};
use crate::layouts::codec::Values;
use crate::layouts::layout::Layout;
use crate::layouts::permitted::PermittedLayout;
use crate::records::store::reader::Record;

const DEFAULT_HISTORY_DAYS: u16 = 7;

/// A whole field, or one value of an array field.
#[derive(Clone, Copy)]
pub struct FieldSelection {
    number: u16,
    index: Option<u16>,
}

pub struct FieldReading {
    pub label: String,
    pub numbers: Vec<i64>,
    /// Whether all of an array field was selected, even if it has only one value.
    pub is_array: bool,
}

impl From<Element> for FieldSelection {
    fn from(element: Element) -> Self {
        Self { number: element.field, index: Some(element.index) }
    }
}

impl FieldSelection {
    /// Resolves `likes`, `hours` or `hours.3`.
    pub fn new(layout: &PermittedLayout, label: &str) -> Result<Self> {
        if let Some(field) = layout.latest().named(label) {
            return Ok(Self { number: field.number, index: None });
        }
        layout.element(label).map(Self::from)
    }

    /// `values` may be of a later version of the layout than the one that resolved the selection.
    pub fn read(self, values: &Values) -> Result<FieldReading> {
        let Some(field) = values.layout.numbered(self.number) else {
            return Err(Code::UnknownField.because("the field has just been dropped"));
        };
        let numbers = values.of(field);
        Ok(match self.index {
            Some(index) => FieldReading {
                label: field.label(index).into_owned(),
                numbers: vec![numbers[usize::from(index)]],
                is_array: false,
            },
            None => FieldReading {
                label: field.name.clone(),
                numbers: numbers.to_vec(),
                is_array: field.len.is_some(),
            },
        })
    }
}

/// The days of a history, both ends included. By default they are the week that ends today.
pub struct DayRange {
    pub from: Option<Day>,
    pub to: Option<Day>,
}

impl DayRange {
    pub fn days(self, today: Day) -> Result<Vec<Day>> {
        let to = self.to.unwrap_or(today);
        let from = self.from.unwrap_or(to - (DEFAULT_HISTORY_DAYS - 1));
        days_through(from, to, DAYS_MAX)
    }
}

pub struct History {
    pub zone: Zone,
    /// Oldest first.
    pub days: Vec<DayValues>,
}

pub struct DayValues {
    pub day: Day,
    /// `None` for a day that is not kept.
    pub values: Option<Values>,
}

/// One record of a batch. A record that cannot be decoded fails alone.
pub struct BatchRead {
    pub id: Id,
    pub record: Result<Record>,
    /// If the batch names an actor: the fields in which the actor is counted.
    pub acted: Option<Vec<String>>,
}

impl BatchRead {
    pub(super) fn add_memberships(&mut self, memberships: Result<Vec<Element>>) {
        let Ok(record) = &self.record else { return };
        match memberships {
            Ok(elements) => self.acted = Some(labels(&record.values.layout, elements)),
            Err(error) => self.record = Err(error),
        }
    }
}

/// The elements' names in the layout's order, without those of dropped fields.
fn labels(layout: &Layout, elements: Vec<Element>) -> Vec<String> {
    let mut present = Vec::new();
    for element in elements {
        if let Some(field) = layout.numbered(element.field) {
            present.push((field, element.index));
        }
    }
    present.sort_by_key(|(field, index)| (field.first, *index));
    present.into_iter().map(|(field, index)| field.label(index).into_owned()).collect()
}

/// For a field of a layout with days.
pub(super) fn check_has_history(field: &Field) -> Result<()> {
    if !field.has_history {
        let cause = if field.is_sum() { "has a term that wraps or is too wide" } else { "wraps" };
        return Err(Problem::invalid(format!("`{}` {cause}, and so has no days", field.name)));
    }
    Ok(())
}
