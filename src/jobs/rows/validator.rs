//! Checks the ids, days and values of any source against the layout.
//!
//! An error is only a cause. The caller knows the line, column or key, and puts that before it.

use jiff::Timestamp;

use super::days::parse_day;
use super::messages::quote;
use crate::domain::bounds::EVENT_LEAD_MAX;
use crate::domain::calendar::Day;
use crate::domain::cells::{Element, Part};
use crate::domain::id::Id;
use crate::domain::layout::{Layout, RecordId};
use crate::domain::lineage::Lineage;

/// A number that has been through a double is exact only below this.
const EXACT_DOUBLE_MAX: u64 = 1 << 53;

pub struct RowValidator<'a> {
    pub layout: &'a Layout,
    /// The latest day that may be written, or `None` if the layout has no days.
    last_day: Option<Day>,
    date_format: Option<&'a str>,
}

impl<'a> RowValidator<'a> {
    pub fn new(lineage: &'a Lineage, now: Timestamp, date_format: Option<&'a str>) -> Self {
        let last_day = lineage.zone().map(|zone| zone.day_of(now + EVENT_LEAD_MAX));
        Self { layout: lineage.latest(), last_day, date_format }
    }

    pub fn record(&self, id: &str) -> Result<RecordId, String> {
        let record = Id::new(id).and_then(|id| self.layout.record_id(id));
        record.map_err(|cause| format!("{}: {cause}", quote(id)))
    }

    pub fn day(&self, text: &str) -> Result<Day, String> {
        let Some(last_day) = self.last_day else {
            return Err(format!("{} has no `daily`", self.layout.name()));
        };
        let day = parse_day(text, self.date_format)?;
        if day > last_day {
            return Err(format!("{day} has not begun in the layout's zone"));
        }
        Ok(day)
    }

    pub fn value(&self, element: Element, part: Part, text: &str) -> Result<i64, String> {
        let value = parse_integer(text)?;
        self.check_value(element, part, value)?;
        Ok(value)
    }

    pub fn check_value(&self, element: Element, part: Part, value: i64) -> Result<(), String> {
        let layout = self.layout;
        if part == Part::Total && !layout.definition.total {
            let name = layout.name();
            return Err(format!("{name} has `total = false`, so each value needs a day"));
        }
        let Some(cells) = layout.numbered(element.field).and_then(|field| field.cells(part)) else {
            return Err("a `wrap` field has no days".to_owned());
        };
        if !(cells.min..=cells.max).contains(&value) {
            return Err(format!("{value} is out of range, {} to {}", cells.min, cells.max));
        }
        Ok(())
    }
}

/// Takes `5.0` and `5,00` too, as data frames and spreadsheets write whole numbers. It refuses three
/// zeros, which could mean a thousand.
fn parse_integer(text: &str) -> Result<i64, String> {
    if let Ok(value) = text.parse() {
        return Ok(value);
    }
    if let Some((whole, "0" | "00")) = text.split_once(['.', ','])
        && let Ok(value) = whole.parse::<i64>()
        && value.unsigned_abs() < EXACT_DOUBLE_MAX
    {
        return Ok(value);
    }
    Err(format!("{} {}", quote(text), why_not_an_integer(text)))
}

fn why_not_an_integer(text: &str) -> &'static str {
    let is_digit = |c: char| c.is_ascii_digit();
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(is_digit) {
        "is not an integer"
    } else if unsigned.chars().all(is_digit) {
        "is out of range: it does not fit 64 bits"
    } else if unsigned.chars().all(|c| is_digit(c) || c == ',' || c == '.') {
        "is ambiguous or not whole: write digits alone, without separators"
    } else {
        "is not an integer: write digits alone"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_taken_only_if_it_has_one_reading() {
        for (text, value) in [("+7", 7), ("007", 7), ("-7.0", -7), ("1234,00", 1_234)] {
            assert_eq!(parse_integer(text), Ok(value));
        }
        for text in ["1,234", "1.000", "1.5", "1e3", "1 234", "(5)", "9007199254740993.0", "-"] {
            assert!(parse_integer(text).is_err_and(|cause| cause.contains(text)), "{text}");
        }
    }
}
