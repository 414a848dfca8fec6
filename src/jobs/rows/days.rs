//! Reads a day as people and other tools write it.

use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;

use super::messages::quote;
use crate::domain::calendar::Day;

/// The spellings that have only one reading.
const FORMATS: [&str; 6] =
    ["%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y"];
const COMPACT_FORMAT: &str = "%Y%m%d";

/// `format` is that of `--date-format`, which is then the only spelling.
pub fn parse_day(text: &str, format: Option<&str>) -> Result<Day, String> {
    if let Some(format) = format {
        return in_given_format(text, format);
    }
    let compact = || in_format(text, COMPACT_FORMAT).filter(|_| text.len() == "YYYYMMDD".len());
    let spelled = || FORMATS.iter().find_map(|format| in_format(text, format));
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

#[cfg(test)]
mod tests {
    use super::*;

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
