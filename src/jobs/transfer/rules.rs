//! What every source of an import has to keep to. An error is a cause, for the caller to place.

use std::borrow::Cow;

use jiff::Timestamp;

use crate::domain::bounds::EVENT_LEAD_MAX;
use crate::domain::calendar::Day;
use crate::domain::id::Id;
use crate::domain::layout::{Element, Layout, Part, RecordId};
use crate::domain::lineage::Lineage;

/// A number that has been through a double is exact only below this.
const EXACT_DOUBLE_MAX: u64 = 1 << 53;
/// How much of a bad cell a message shows.
const QUOTED_CHARS_MAX: usize = 60;

pub struct Rules<'a> {
    pub layout: &'a Layout,
    /// `None` if the layout has no days.
    last_day: Option<Day>,
}

impl<'a> Rules<'a> {
    pub fn new(lineage: &'a Lineage) -> Self {
        let last_day = lineage.zone().map(|zone| zone.day_of(Timestamp::now() + EVENT_LEAD_MAX));
        Self { layout: lineage.latest(), last_day }
    }

    pub fn record(&self, id: &str) -> Result<RecordId, String> {
        let record = Id::new(id).and_then(|id| self.layout.record_id(id));
        record.map_err(|cause| format!("{}: {cause}", quote(id)))
    }

    pub fn day(&self, text: &str) -> Result<Day, String> {
        let last_day =
            self.last_day.ok_or_else(|| format!("{} has no `daily`", self.layout.name()))?;
        match text.parse() {
            Ok(day) if day <= last_day => Ok(day),
            Ok(day) => Err(format!("{day} has not begun in the layout's zone")),
            Err(_) => Err(format!("{} is not a day: write YYYY-MM-DD", quote(text))),
        }
    }

    pub fn value(&self, element: Element, part: Part, text: &str) -> Result<i64, String> {
        let value = integer(text)?;
        self.check(element, part, value).map(|()| value)
    }

    pub fn check(&self, element: Element, part: Part, value: i64) -> Result<(), String> {
        let layout = self.layout;
        if part == Part::Total && !layout.definition.total {
            return Err(format!(
                "{} has `total = false`, so each value needs a day",
                layout.name()
            ));
        }
        match layout.numbered(element.field).and_then(|field| field.cells(part)) {
            Some(cells) if (cells.min..=cells.max).contains(&value) => Ok(()),
            Some(cells) => Err(format!("{value} is out of range, {} to {}", cells.min, cells.max)),
            None => Err("a `wrap` field has no days".to_owned()),
        }
    }
}

/// Takes `5.0` and `5,00`, as data frames and spreadsheets write whole numbers. Three zeros could
/// be a thousand.
fn integer(text: &str) -> Result<i64, String> {
    let is_digit = |c: char| c.is_ascii_digit();
    if let Ok(value) = text.parse() {
        return Ok(value);
    }
    if let Some((whole, "0" | "00")) = text.split_once(['.', ','])
        && let Ok(value) = whole.parse::<i64>()
        && value.unsigned_abs() < EXACT_DOUBLE_MAX
    {
        return Ok(value);
    }
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    let cause = if !digits.starts_with(is_digit) {
        "is not an integer"
    } else if digits.chars().all(is_digit) {
        "is out of range: it does not fit 64 bits"
    } else if digits.chars().all(|c| is_digit(c) || c == ',' || c == '.') {
        "is ambiguous or not whole: write digits alone, without separators"
    } else {
        "is not an integer: write digits alone"
    };
    Err(format!("{} {cause}", quote(text)))
}

/// The start of `text`, safe to print.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARS_MAX) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

pub fn label(layout: &Layout, element: Element) -> Cow<'_, str> {
    let field = layout.numbered(element.field);
    field.map_or("a dropped field".into(), |field| field.label(element.index))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_taken_only_if_it_has_one_reading() {
        for (text, value) in [("+7", 7), ("007", 7), ("-7.0", -7), ("1234,00", 1_234)] {
            assert_eq!(integer(text), Ok(value));
        }
        for text in ["1,234", "1.000", "1.5", "1e3", "1 234", "(5)", "9007199254740993.0", "-"] {
            assert!(integer(text).is_err_and(|cause| cause.contains(text)), "{text}");
        }
    }
}
