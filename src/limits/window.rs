//! One of a policy's limits: a sliding window, a period of the calendar, or concurrent slots.

use std::fmt;
use std::ops::Range;

use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp, ToSpan};
use serde::{Deserialize, Serialize};

use crate::bounds::USAGE_MAX;
use crate::calendar::Day;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub limit: u64,
    pub span: Span,
    /// For a period: how many finished ones are kept.
    pub keep_periods: u8,
}

impl Window {
    /// One that keeps no finished period.
    pub fn new(limit: u64, span: Span) -> Self {
        Self { limit, span, keep_periods: 0 }
    }

    /// For how long after its end a period is kept, however many have finished since. A new billing
    /// date or zone cuts a period short, which must not push out one that is yet to be billed.
    pub fn keep_time(self) -> SignedDuration {
        // A little less than any whole period, so that otherwise the count alone decides.
        let hours = match self.span.period() {
            Some(Period::Day) => 21,
            Some(Period::Week) => 6 * 24,
            _ => 27 * 24,
        };
        SignedDuration::from_hours(hours * i64::from(self.keep_periods))
    }

    /// How many finished periods are kept at most. It allows for a month of periods of one day each.
    pub fn most_kept(self) -> u8 {
        self.keep_periods + 31
    }
}

/// What a limit counts. No two windows of a policy have the same.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Span {
    /// The hits of the last so many seconds.
    Sliding { seconds: u32 },
    /// The hits since the period began.
    Calendar(Period),
    /// The open reservations. Each takes one slot, whatever its cost.
    Concurrent,
}

impl Span {
    pub fn period(self) -> Option<Period> {
        match self {
            Self::Calendar(period) => Some(period),
            Self::Sliding { .. } | Self::Concurrent => None,
        }
    }

    pub fn limit_max(self) -> u64 {
        match self {
            Self::Calendar(_) => USAGE_MAX,
            Self::Sliding { .. } | Self::Concurrent => u32::MAX.into(),
        }
    }

    /// How much of the limit a hit of `cost` takes.
    pub fn share_of(self, cost: u64) -> u64 {
        if self == Self::Concurrent { 1 } else { cost }
    }

    /// What replies call the window, such as `default-60s`.
    pub fn name_under(self, policy: &str) -> String {
        format!("{policy}-{self}")
    }

    /// The inverse of [`Self::stored_name`].
    pub fn named(stored_name: &str) -> Option<Self> {
        if stored_name == "concurrent" {
            return Some(Self::Concurrent);
        }
        let sliding = stored_name.parse().ok().map(|seconds| Self::Sliding { seconds });
        sliding.or_else(|| Period::named(stored_name).map(Self::Calendar))
    }

    /// What Redis calls the window: `60`, `month` or `concurrent`.
    pub fn stored_name(self) -> String {
        match self {
            Self::Sliding { seconds } => seconds.to_string(),
            other => other.to_string(),
        }
    }
}

/// What follows the policy's name in a header: `60s`, `month` or `concurrent`.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sliding { seconds } => write!(f, "{seconds}s"),
            Self::Calendar(period) => f.write_str(period.as_str()),
            Self::Concurrent => f.write_str("concurrent"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Period {
    Day,
    /// Monday to Sunday.
    Week,
    Month,
    /// Only Envoy's rules have it.
    #[serde(skip)]
    Year,
}

/// The date, 1 to 31, on which an id's month begins. A shorter month uses its last day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct BillingDate(i8);

impl BillingDate {
    pub const FIRST: Self = Self(1);

    pub fn all() -> impl Iterator<Item = Self> {
        (1..=31).map(Self)
    }

    pub fn number(self) -> i8 {
        self.0
    }

    /// The day on which a period begins, in the month that is `months` after that of `date`.
    fn in_month(self, date: Date, months: i8) -> Day {
        let first = date.first_of_month().saturating_add(months.months());
        let number = self.0.min(first.days_in_month());
        Day::from(first) + (number - 1).unsigned_abs().into()
    }
}

impl TryFrom<i64> for BillingDate {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        let date = Self::all().find(|date| i64::from(date.0) == number);
        date.ok_or_else(|| format!("`month_starts` is 1 to 31, not {number}"))
    }
}

impl Period {
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::Day, Self::Week, Self::Month, Self::Year];
        all.into_iter().find(|period| period.as_str() == name)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
            Self::Year => "year",
        }
    }

    /// From the first day of the period that `today` is in, to the first day of the next.
    pub fn days(self, today: Day, month_starts: BillingDate) -> Range<Day> {
        let date = today.date();
        match self {
            Self::Day => today..today + 1,
            Self::Week => {
                let monday = today - date.weekday().to_monday_zero_offset().unsigned_abs().into();
                monday..monday + 7
            }
            Self::Year => date.first_of_year().into()..Day::from(date.last_of_year()) + 1,
            Self::Month => {
                let months_back = i8::from(today < month_starts.in_month(date, 0));
                month_starts.in_month(date, -months_back)
                    ..month_starts.in_month(date, 1 - months_back)
            }
        }
    }

    /// The first day of the period that is `count` after that of `today`.
    pub fn later_start(self, today: Day, month_starts: BillingDate, count: u8) -> Day {
        let start = self.days(today, month_starts).start;
        match self {
            Self::Month => month_starts.in_month(start.date(), count.cast_signed()),
            _ => (0..count).fold(start, |start, _| self.days(start, month_starts).end),
        }
    }
}

/// The hits of one period.
pub struct PeriodUsage {
    pub from: Timestamp,
    /// The first moment after it.
    pub to: Timestamp,
    pub used: u64,
}

impl PeriodUsage {
    pub fn from_milliseconds(from: i64, to: i64, used: u64) -> Option<Self> {
        let time = |milliseconds| Timestamp::from_millisecond(milliseconds).ok();
        Some(Self { from: time(from)?, to: time(to)?, used })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn month(today: &str, month_starts: i64) -> String {
        let days = Period::Month.days(today.parse().unwrap(), month_starts.try_into().unwrap());
        format!("{} {}", days.start, days.end)
    }

    #[test]
    fn a_billing_date_falls_on_the_last_day_of_a_shorter_month_and_then_returns() {
        assert_eq!(month("2028-02-28", 31), "2028-01-31 2028-02-29");
        assert_eq!(month("2028-02-29", 31), "2028-02-29 2028-03-31");
        assert_eq!(month("2028-03-30", 31), "2028-02-29 2028-03-31");
        assert_eq!(month("2028-01-14", 15), "2027-12-15 2028-01-15");
    }
}
