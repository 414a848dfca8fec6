//! So many requests a unit of time.

use std::fmt;

use crate::domain::limits::{Period, Span, Window};

#[derive(Clone, Copy, PartialEq)]
pub struct Limit {
    pub requests: u32,
    pub unit: Unit,
}

/// The numbers are those of Envoy's protocol.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Second = 1,
    Minute = 2,
    Hour = 3,
    Day = 4,
    Week = 7,
    Month = 5,
    Year = 6,
}

impl Limit {
    pub fn window(self) -> Window {
        Window { limit: self.requests.into(), span: self.unit.span() }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} per {}", self.requests, self.unit.name().to_lowercase())
    }
}

impl Unit {
    pub const NAMES: &str = "second, minute, hour, day, week, month or year";
    const ALL: [Self; 7] =
        [Self::Second, Self::Minute, Self::Hour, Self::Day, Self::Week, Self::Month, Self::Year];

    /// In any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|unit| unit.name().eq_ignore_ascii_case(name))
    }

    pub fn numbered(number: i128) -> Option<Self> {
        Self::ALL.into_iter().find(|&unit| unit as i128 == number)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Second => "SECOND",
            Self::Minute => "MINUTE",
            Self::Hour => "HOUR",
            Self::Day => "DAY",
            Self::Week => "WEEK",
            Self::Month => "MONTH",
            Self::Year => "YEAR",
        }
    }

    fn span(self) -> Span {
        match self {
            Self::Second => Span::Sliding { seconds: 1 },
            Self::Minute => Span::Sliding { seconds: 60 },
            Self::Hour => Span::Sliding { seconds: 3_600 },
            Self::Day => Span::Sliding { seconds: 86_400 },
            Self::Week => Span::Calendar(Period::Week),
            Self::Month => Span::Calendar(Period::Month),
            Self::Year => Span::Calendar(Period::Year),
        }
    }
}
