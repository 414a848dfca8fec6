//! Checks the ids, days and values of any source against the layout.
//!
//! An error is only a cause. The caller knows the line, column or key, and puts that before it.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;

use super::intake::Dialect;
use crate::bounds::EVENT_LEAD_MAX;
use crate::calendar::Day;
use crate::id::Id;
use crate::layouts::cells::{Element, Part};
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::Lineage;
use crate::layouts::parents;

/// A number that has been through a double is exact only below this.
const EXACT_DOUBLE_MAX: u64 = 1 << 53;
/// The spellings of a day that have only one reading.
const DAY_FORMATS: [&str; 6] =
    ["%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y"];
const COMPACT_DAY_FORMAT: &str = "%Y%m%d";
/// A message shows this much of a bad cell.
const QUOTED_CHARS_MAX: usize = 60;

pub struct RowValidator<'a> {
    pub layout: &'a Layout,
    parents: &'a [Lineage],
    /// The latest day that may be written, or `None` if the layout has no days.
    last_day: Option<Day>,
    date_format: Option<&'a str>,
    thousands: Option<char>,
}

impl<'a> RowValidator<'a> {
    /// `parents` are the layouts of its parents.
    pub fn new(
        lineage: &'a Lineage,
        parents: &'a [Lineage],
        now: Timestamp,
        dialect: Dialect<'a>,
    ) -> Self {
        let last_day = lineage.zone().map(|zone| zone.day_of(now + EVENT_LEAD_MAX));
        let Dialect { date_format, thousands, .. } = dialect;
        Self { layout: lineage.latest(), parents, last_day, date_format, thousands }
    }

    pub fn record(&self, id: &str) -> Result<RecordId, String> {
        let record = Id::new(id).and_then(|id| self.layout.record_id(id));
        record.map_err(|cause| format!("{}: {cause}", quote(id)))
    }

    pub fn parent(&self, name: &str, id: Option<&str>) -> Result<Option<Id>, String> {
        let id = id.map(Id::new).transpose().map_err(|cause| cause.to_string())?;
        let layouts = || self.parents.iter().map(|lineage| lineage.latest().as_ref());
        parents::check_id(self.layout, name, id.as_ref(), |name| {
            layouts().find(|layout| layout.name() == name)
        })?;
        Ok(id)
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
        let value = match self.thousands {
            Some(mark) => parse_grouped(text, mark)?,
            None => parse_integer(text)?,
        };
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

/// The mark that a person types for `written`, if that can separate thousands.
pub fn thousands_mark(written: char) -> Option<char> {
    match written {
        ',' | '.' | '\'' | ' ' | '_' => Some(written),
        '\u{a0}' | '\u{2009}' | '\u{202f}' => Some(' '),
        '’' => Some('\''),
        _ => None,
    }
}

/// `mark` is that of `--thousands`, and so is never a decimal mark.
fn parse_grouped(text: &str, mark: char) -> Result<i64, String> {
    let typed: String = text.chars().map(|c| thousands_mark(c).unwrap_or(c)).collect();
    let unsigned = typed.trim_start_matches(['-', '+']);
    let sign = &typed[..typed.len() - unsigned.len()];
    let whole_length = unsigned.find(|c: char| !c.is_ascii_digit() && c != mark);
    let (whole, rest) = unsigned.split_at(whole_length.unwrap_or(unsigned.len()));
    let digits =
        if whole.contains(mark) { without_thousands(whole, mark) } else { Some(whole.to_owned()) };
    let value = digits.and_then(|digits| parse_integer(&format!("{sign}{digits}{rest}")).ok());
    value.ok_or_else(|| {
        format!("{} is not an integer of 64 bits with {mark:?} between thousands", quote(text))
    })
}

/// The digits of `1,234,567`, or of `12,34,567` as India writes it.
pub fn without_thousands(text: &str, mark: char) -> Option<String> {
    let groups: Vec<_> = text.split(mark).collect();
    let [first, middle @ .., last] = &groups[..] else { return None };
    let are_all = |length| middle.iter().all(|group| group.len() == length);
    let is_grouped = (are_all(3) && first.len() <= 3) || (are_all(2) && first.len() <= 2);
    let is_number = groups.iter().all(|group| is_digits(group)) && !first.starts_with('0');
    (is_number && is_grouped && last.len() == 3).then(|| groups.concat())
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn why_not_an_integer(text: &str) -> &'static str {
    let is_digit = |c: char| c.is_ascii_digit();
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(is_digit) {
        "is not an integer"
    } else if unsigned.chars().all(is_digit) {
        "is out of range: it does not fit 64 bits"
    } else if unsigned.chars().all(|c| is_digit(c) || thousands_mark(c).is_some()) {
        "is ambiguous or not whole: write digits alone, or name their separator with --thousands"
    } else {
        "is not an integer: write digits alone"
    }
}

/// `format` is that of `--date-format`, which is then the only spelling.
pub fn parse_day(text: &str, format: Option<&str>) -> Result<Day, String> {
    if let Some(format) = format {
        return in_given_format(text, format);
    }
    let compact = || in_format(text, COMPACT_DAY_FORMAT).filter(|_| text.len() == "YYYYMMDD".len());
    let spelled = || DAY_FORMATS.iter().find_map(|format| in_format(text, format));
    text.parse().ok().or_else(compact).or_else(spelled).ok_or_else(|| why_not_a_day(text))
}

fn in_given_format(text: &str, format: &str) -> Result<Day, String> {
    // Rows of hours would overwrite each other, and a zone's day may not be the layout's.
    let names_a_moment = |parts: BrokenDownTime| {
        let is_midnight = parts.to_time().is_ok_and(|time| time == Time::midnight());
        let has_a_zone = parts.offset().is_some() || parts.iana_time_zone().is_some();
        has_a_zone || (parts.hour().is_some() && !is_midnight)
    };
    if BrokenDownTime::parse(format, text).is_ok_and(names_a_moment) {
        return Err(format!("{} has a time or a zone, and a row is a whole day", quote(text)));
    }
    in_format(text, format).ok_or_else(|| {
        format!(
            "{} is not a day in the --date-format {}, whose codes are such as %d/%m/%Y",
            quote(text),
            quote(format)
        )
    })
}

/// `%Y` also takes `30`, as the year 30.
fn in_format(text: &str, format: &str) -> Option<Day> {
    Date::strptime(format, text).ok().filter(|date| date.year() >= 1_000).map(Day::from)
}

fn why_not_a_day(text: &str) -> String {
    let advice = match text.split('/').collect::<Vec<_>>()[..] {
        [first, _, _] if first.len() <= 2 => {
            "by itself, since the day or the month may come first: give --date-format %d/%m/%Y or %m/%d/%Y"
        }
        _ => "in a known spelling: write YYYY-MM-DD, or give --date-format",
    };
    format!("{} is not a day {advice}", quote(text))
}

/// The start of `text`, in quotes and safe to print.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARS_MAX) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The name of `element`, such as `likes` or `hours.3`.
pub fn label(layout: &Layout, element: Element) -> Cow<'_, str> {
    match layout.numbered(element.field) {
        Some(field) => field.label(element.index),
        None => "a dropped field".into(),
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

    #[test]
    fn thousands_are_taken_only_in_whole_groups() {
        for (text, mark, value) in [
            ("1,300,500", ',', 1_300_500),
            ("-1,300.0", ',', -1_300),
            ("13,00,500", ',', 1_300_500),
            ("1.300,00", '.', 1_300),
            ("1\u{202f}300", ' ', 1_300),
            ("1’300", '\'', 1_300),
            ("1300", '.', 1_300),
        ] {
            assert_eq!(parse_grouped(text, mark), Ok(value));
        }
        for text in ["5,00", "0,500", "1,30", "1300,500", ",300", "1,300.5", "1.300", "--1,300"] {
            assert!(parse_grouped(text, ',').is_err_and(|cause| cause.contains(text)), "{text}");
        }
    }

    #[test]
    fn a_day_is_taken_only_if_it_has_one_reading() {
        let day = "2030-01-03".parse();
        for text in
            ["2030/1/3", "20300103", "3.1.2030", "03.01.2030", "3 JAN 2030", "January 3, 2030"]
        {
            assert_eq!(parse_day(text, None), day, "{text}");
        }
        for text in [
            "03/01/2030",
            "31/01/2030",
            "30/01/03",
            "03.01.30",
            "2030113",
            "20300230",
            "47486",
            "2030-01-03 12:00",
        ] {
            assert!(
                parse_day(text, None).is_err_and(|cause| cause.contains("--date-format")),
                "{text}"
            );
        }
        assert_eq!(parse_day("1/3/30", Some("%m/%d/%y")), day);
        assert!(parse_day("1/3/30", Some("%m/%d/%Y")).is_err());
        assert_eq!(parse_day("2030-01-03 00:00", Some("%F %R")), day);
        assert!(parse_day("2030-01-03 01:00", Some("%F %R")).is_err());
        assert!(parse_day("2030-01-03 00:00-0800", Some("%F %R%z")).is_err());
    }
}
