//! Which days audiences keep, and whether a stored day still means what the config file says.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use jiff::Timestamp;
use serde::Deserialize;
use toml::Spanned;

use crate::bounds::{DAYS_MAX, EVENT_LEAD_MAX};
use crate::calendar::{Day, Zone};
use crate::source::Source;

/// The `[audiences]` section of the config file.
#[derive(Clone, Debug)]
pub struct Calendar {
    pub zone: Zone,
    /// At least 1.
    pub keep_days: u16,
}

/// How a day was bounded, and for how long it was to be kept, when marks were stored for it.
///
/// The config can change, and a bitmap that has expired looks like a day without marks, so this is
/// stored with the marks. Times are Unix seconds.
#[derive(Clone, Debug, PartialEq)]
pub struct DayBounds {
    pub day: Day,
    span: Range<i64>,
    pub expires_at: i64,
    zone: String,
}

impl Default for Calendar {
    fn default() -> Self {
        Self { zone: Zone::default(), keep_days: 90 }
    }
}

impl Calendar {
    /// The day of an event at `at`, or of one now.
    pub fn day_of(&self, at: Option<Timestamp>, now: Timestamp) -> Result<Day, OutsideRetention> {
        let at = at.unwrap_or(now);
        if at > now + EVENT_LEAD_MAX {
            return Err(OutsideRetention(format!(
                "`at` is {at}, over five minutes ahead of {now:.0}"
            )));
        }
        let day = self.zone.day_of(at);
        self.check_kept(day, now)?;
        Ok(day)
    }

    /// The first and last of a range of days, all kept at `now`. `to` defaults to `today`, and `from`
    /// to `to`.
    pub fn range(
        &self,
        from: Option<Day>,
        to: Option<Day>,
        today: Day,
        now: Timestamp,
    ) -> Result<(Day, Day), InvalidQuery> {
        let to = to.unwrap_or(today);
        let from = from.unwrap_or(to);
        let latest = from.max(to);
        if latest > self.zone.day_of(now + EVENT_LEAD_MAX) {
            let zone = self.zone.name();
            return Err(OutsideRetention(format!("{latest} has not begun in {zone}")).into());
        }
        if from > to {
            return Err(InvalidQuery::Invalid(format!("`from`, {from}, is after `to`, {to}")));
        }
        self.check_kept(from, now)?;
        Ok((from, to))
    }

    pub fn bounds_of(&self, day: Day) -> DayBounds {
        let start = |day| self.zone.start_of(day).as_second();
        DayBounds {
            day,
            span: start(day)..start(day + 1),
            expires_at: start(day + self.keep_days),
            zone: self.zone.name().to_owned(),
        }
    }

    /// Refuses any of `days` whose bitmaps, by the `stored` bounds, may not hold exactly its marks.
    pub fn check_days(
        &self,
        days: &BTreeSet<Day>,
        stored: &[DayBounds],
        now: Timestamp,
    ) -> Result<(), OutsideRetention> {
        for stored in stored {
            let nearby = stored.day - DayBounds::REACH..=stored.day + DayBounds::REACH;
            for &day in days.range(nearby) {
                self.bounds_of(day).check_against(stored, now)?;
            }
        }
        Ok(())
    }

    fn check_kept(&self, day: Day, now: Timestamp) -> Result<(), OutsideRetention> {
        let oldest = self.zone.day_of(now) - (self.keep_days - 1);
        if day < oldest {
            let zone = self.zone.name();
            return Err(OutsideRetention(format!(
                "{day} in {zone} is no longer kept: the oldest is {oldest}"
            )));
        }
        Ok(())
    }
}

impl DayBounds {
    /// Zones are up to 26 hours apart, so one moment can have dates this many days apart.
    pub const REACH: u16 = 2;

    /// The reverse of `to_string`.
    pub fn parse(text: &str) -> Option<Self> {
        let words: Vec<&str> = text.split(' ').collect();
        let [day, start, end, expires_at, zone] = words[..] else { return None };
        Some(Self {
            day: day.parse().ok()?,
            span: start.parse().ok()?..end.parse().ok()?,
            expires_at: expires_at.parse().ok()?,
            zone: zone.to_owned(),
        })
    }

    /// Refuses this day if the marks that were stored under `stored` make its bitmaps untrue.
    fn check_against(&self, stored: &Self, now: Timestamp) -> Result<(), OutsideRetention> {
        let day = self.day;
        if day == stored.day && self.span == stored.span {
            if stored.expires_at <= now.as_second() {
                let cause = format!("{day} has expired, under an earlier `keep_days`");
                return Err(OutsideRetention(cause));
            }
            return Ok(());
        }
        let overlaps = self.span.start < stored.span.end && stored.span.start < self.span.end;
        if overlaps || day == stored.day {
            return Err(OutsideRetention(format!(
                "{day} in {} cannot be told: marks of that time were cut into days in {}",
                self.zone, stored.zone
            )));
        }
        Ok(())
    }
}

/// The stored form.
impl fmt::Display for DayBounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { day, span, expires_at, zone } = self;
        write!(f, "{day} {} {} {expires_at} {zone}", span.start, span.end)
    }
}

/// Why nothing can be said about a day.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct OutsideRetention(pub(super) String);

/// Why a query is refused before anything is read.
#[derive(Debug, thiserror::Error)]
pub enum InvalidQuery {
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    OutsideRetention(#[from] OutsideRetention),
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AudiencesEntry {
    #[serde(default)]
    zone: Zone,
    keep_days: Option<Spanned<i64>>,
}

impl AudiencesEntry {
    pub fn validate(self, source: &Source) -> anyhow::Result<Calendar> {
        let mut calendar = Calendar { zone: self.zone, ..Calendar::default() };
        if let Some(days) = &self.keep_days {
            calendar.keep_days = keep_days(source, days)?;
        }
        Ok(calendar)
    }
}

fn keep_days(source: &Source, entry: &Spanned<i64>) -> anyhow::Result<u16> {
    let given = *entry.get_ref();
    match u16::try_from(given) {
        Ok(days) if (1..=DAYS_MAX).contains(&days) => Ok(days),
        _ => {
            let cause = format!("`audiences.keep_days` is 1 to {DAYS_MAX}, not {given}");
            Err(source.error(entry.span(), cause))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NO_DAYS: [u8; 0] = [];

    fn calendar(zone: &str, keep_days: u16) -> Calendar {
        Calendar { zone: zone.to_owned().try_into().unwrap(), keep_days }
    }

    fn june(day: u8) -> Day {
        format!("2030-06-{day:02}").parse().unwrap()
    }

    /// The days of June that a reader refuses at noon on the 20th, after `writer` marked the 10th.
    fn refused(writer: Calendar, reader_zone: &str) -> Vec<u8> {
        let text = writer.bounds_of(june(10)).to_string();
        let stored = [DayBounds::parse(&text).unwrap()];
        let reader = calendar(reader_zone, 30);
        let now = "2030-06-20T12:00:00Z".parse().unwrap();
        let is_refused = |day| reader.check_days(&[june(day)].into(), &stored, now).is_err();
        (1..=20).filter(|&day| is_refused(day)).collect()
    }

    #[test]
    fn a_day_is_refused_once_its_own_expiry_has_passed() {
        assert_eq!(refused(calendar("UTC", 10), "UTC"), [10]);
        assert_eq!(refused(calendar("UTC", 11), "UTC"), NO_DAYS);
    }

    #[test]
    fn marks_from_another_zone_spoil_the_days_that_they_overlap() {
        assert_eq!(refused(calendar("UTC", 30), "Asia/Tokyo"), [10, 11]);
        assert_eq!(refused(calendar("UTC", 30), "America/Lima"), [9, 10]);
        assert_eq!(refused(calendar("Pacific/Pago_Pago", 30), "Pacific/Kiritimati"), [10, 11, 12]);
    }

    #[test]
    fn zones_are_alike_if_they_give_a_date_the_same_hours() {
        assert_eq!(refused(calendar("Europe/Paris", 30), "Europe/Berlin"), NO_DAYS);
        assert_eq!(refused(calendar("Pacific/Honolulu", 30), "Pacific/Kiritimati"), [10, 11]);
    }
}
