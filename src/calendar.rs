//! Days in a time zone.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use jiff::civil::Date;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize, Serializer};

const EPOCH: Date = Date::constant(1970, 1, 1);

/// A calendar day, counted from 1970-01-01.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Day(i32);

impl Day {
    pub fn from_number(number: i32) -> Self {
        Self(number)
    }

    pub fn number(self) -> i32 {
        self.0
    }

    /// The days from this one to `last`, both included.
    pub fn through(self, last: Self) -> impl Iterator<Item = Self> + Clone {
        (self.0..=last.0).map(Self)
    }

    pub fn date(self) -> Date {
        EPOCH.saturating_add(SignedDuration::from_hours(24 * i64::from(self.0)))
    }
}

impl From<Date> for Day {
    fn from(date: Date) -> Self {
        Self((date.duration_since(EPOCH).as_hours() / 24) as i32)
    }
}

impl Add<u16> for Day {
    type Output = Self;

    fn add(self, days: u16) -> Self {
        Self(self.0.saturating_add(days.into()))
    }
}

impl Sub<u16> for Day {
    type Output = Self;

    fn sub(self, days: u16) -> Self {
        Self(self.0.saturating_sub(days.into()))
    }
}

impl FromStr for Day {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The parser would also take a time and ignore its offset, which can mean another day.
        let is_date_only = text.len() == "YYYY-MM-DD".len();
        match text.parse::<Date>() {
            Ok(date) if is_date_only => Ok(date.into()),
            _ => Err(format!("{text:?} is not a day: write YYYY-MM-DD")),
        }
    }
}

impl TryFrom<String> for Day {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.date().fmt(f)
    }
}

impl Serialize for Day {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// An IANA time zone. Its rules are the bundled ones, so that no two hosts disagree on a day.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Zone(TimeZone);

impl Zone {
    pub fn name(&self) -> &str {
        self.0.iana_name().unwrap_or("UTC")
    }

    pub fn day_of(&self, time: Timestamp) -> Day {
        self.0.to_datetime(time).date().into()
    }

    pub fn start_of(&self, day: Day) -> Timestamp {
        self.0.to_timestamp(day.date().into()).unwrap_or(Timestamp::MAX)
    }
}

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match TimeZoneDatabase::bundled().get(&name) {
            Ok(zone) if !zone.is_unknown() => Ok(Self(zone)),
            _ => Err(format!("{name:?} is not an IANA zone, such as \"Europe/Paris\"")),
        }
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.name().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_starts_at_its_first_instant_even_where_midnight_is_skipped() {
        let zone = Zone::try_from("America/Santiago".to_owned()).unwrap();
        let day: Day = "2024-09-08".parse().unwrap();
        let start = zone.start_of(day);
        assert_eq!(start.to_string(), "2024-09-08T04:00:00Z");
        assert_eq!(zone.day_of(start), day);
        assert_eq!(zone.day_of(start - SignedDuration::from_nanos(1)), day - 1);
    }

    #[test]
    fn a_time_is_not_a_day() {
        assert!("2024-09-08T23:00:00-05:00".parse::<Day>().is_err());
    }
}
