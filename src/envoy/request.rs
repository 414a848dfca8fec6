//! What Envoy asks, and what it is told.

use std::fmt;

use bytes::Bytes;
use serde_json::{Map, Value};

use crate::bounds::{DESCRIPTOR_ENTRIES_MAX, DESCRIPTORS_MAX, MULTIPLIED_SECONDS_MAX};
use crate::http::{Problem, Result};
use crate::limits::window::{Period, Span, Window};

pub struct Request {
    pub domain: String,
    pub descriptors: Vec<Descriptor>,
    /// The cost of each descriptor that has none of its own. 0 and 1 both make a plain hit.
    pub hits_addend: u32,
}

impl Request {
    pub fn validate(&self) -> Result<()> {
        if self.domain.is_empty() {
            return Err(Problem::invalid("`domain` is empty"));
        }
        check_descriptor_count(self.descriptors.len())?;
        self.descriptors
            .iter()
            .try_for_each(|descriptor| check_entry_count(descriptor.entries.len()))
    }
}

pub fn check_descriptor_count(count: usize) -> Result<()> {
    if !(1..=DESCRIPTORS_MAX).contains(&count) {
        let cause = format!("`descriptors` has 1 to {DESCRIPTORS_MAX} items, not {count}");
        return Err(Problem::invalid(cause));
    }
    Ok(())
}

pub fn check_entry_count(count: usize) -> Result<()> {
    if count > DESCRIPTOR_ENTRIES_MAX {
        let cause =
            format!("a descriptor has at most {DESCRIPTOR_ENTRIES_MAX} `entries`, not {count}");
        return Err(Problem::invalid(cause));
    }
    Ok(())
}

pub struct Descriptor {
    pub entries: Vec<Entry>,
    /// It applies in the place of any rule.
    pub limit: Option<Limit>,
    /// A cost of its own. 0 only looks.
    pub hits_addend: Option<u64>,
    /// Whether the cost is given back.
    pub is_negative_hits: bool,
}

/// Envoy copies headers into these, so they need not be UTF-8.
pub struct Entry {
    pub key: Bytes,
    pub value: Bytes,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Limit {
    pub requests: u32,
    pub unit: Unit,
    /// How many units the limit is for.
    multiplier: u32,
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
    pub fn new(requests: u32, unit: Unit, multiplier: Option<u32>) -> Result<Self, String> {
        let multiplier = multiplier.unwrap_or(1);
        let max = MULTIPLIED_SECONDS_MAX / unit.seconds();
        if !(1..=max).contains(&multiplier) {
            let unit = unit.name().to_lowercase();
            return Err(format!(
                "the `unit_multiplier` of a {unit} is 1 to {max}, not {multiplier}"
            ));
        }
        Ok(Self { requests, unit, multiplier })
    }

    /// `None` for a single unit, which the protocol leaves unsaid.
    pub fn multiplier(self) -> Option<u32> {
        (self.multiplier > 1).then_some(self.multiplier)
    }

    /// Several weeks, months or years have no place in the calendar, and so they slide.
    pub fn span(self) -> Span {
        match (self.unit, self.multiplier) {
            (Unit::Week, 1) => Span::Calendar(Period::Week),
            (Unit::Month, 1) => Span::Calendar(Period::Month),
            (Unit::Year, 1) => Span::Calendar(Period::Year),
            (unit, multiplier) => Span::Sliding { seconds: unit.seconds() * multiplier },
        }
    }

    pub fn window(self) -> Window {
        Window::new(self.requests.into(), self.span())
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = self.unit.name().to_lowercase();
        match self.multiplier() {
            Some(count) => write!(f, "{} per {count} {unit}s", self.requests),
            None => write!(f, "{} per {unit}", self.requests),
        }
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

    /// A month and a year are as long as Envoy takes them to be.
    fn seconds(self) -> u32 {
        match self {
            Self::Second => 1,
            Self::Minute => 60,
            Self::Hour => 3_600,
            Self::Day => 86_400,
            Self::Week => 7 * 86_400,
            Self::Month => 30 * 86_400,
            Self::Year => 365 * 86_400,
        }
    }
}

pub type Metadata = Map<String, Value>;

pub struct Answer {
    pub is_over_limit: bool,
    /// One for each descriptor.
    pub statuses: Vec<Status>,
    /// For Envoy's dynamic metadata, if a rule that was passed has any.
    pub metadata: Option<Metadata>,
}

#[derive(Default)]
pub struct Status {
    pub is_over_limit: bool,
    /// It is 0 over the limit, since Envoy makes its headers from the status with least left.
    pub remaining: u32,
    /// `None` if no limit applies.
    pub standing: Option<Standing>,
}

pub struct Standing {
    pub limit: Limit,
    /// The rule's, or empty.
    pub name: String,
    /// Until the cost fits, or if it does, until more is free. It is rounded up.
    pub reset_seconds: u32,
}

/// Where both have a value, the one that is there stays.
pub fn merge_metadata(into: &mut Metadata, from: &Metadata) {
    for (key, new) in from {
        match (into.get_mut(key), new) {
            (Some(Value::Object(old)), Value::Object(new)) => merge_metadata(old, new),
            (Some(_), _) => {}
            (None, _) => drop(into.insert(key.clone(), new.clone())),
        }
    }
}
