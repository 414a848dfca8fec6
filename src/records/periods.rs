//! Cuts a range of days into periods.

use jiff::civil::Weekday;
use serde::Deserialize;

use crate::calendar::Day;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    #[default]
    Day,
    /// Monday to Sunday.
    Week,
    Month,
    /// All the days are one period.
    Range,
}

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    pub from: Day,
    pub to: Day,
}

impl Period {
    pub fn days(self) -> impl Iterator<Item = Day> {
        self.from.through(self.to)
    }
}

impl Grouping {
    /// `days` follow each other. The first and the last period may be cut short.
    pub fn periods(self, days: &[Day]) -> Vec<Period> {
        let runs = days.chunk_by(|_, &next| !self.starts_a_period(next));
        runs.map(|run| Period { from: run[0], to: run[run.len() - 1] }).collect()
    }

    fn starts_a_period(self, day: Day) -> bool {
        match self {
            Self::Day => true,
            Self::Week => day.date().weekday() == Weekday::Monday,
            Self::Month => day.date().day() == 1,
            Self::Range => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn periods(grouping: Grouping, from: &str, to: &str) -> Vec<String> {
        let days: Vec<_> = from.parse::<Day>().unwrap().through(to.parse().unwrap()).collect();
        let show = |period: Period| format!("{} {}", period.from, period.to);
        grouping.periods(&days).into_iter().map(show).collect()
    }

    #[test]
    fn a_week_runs_across_the_new_year() {
        assert_eq!(
            periods(Grouping::Week, "2026-12-27", "2027-01-05"),
            ["2026-12-27 2026-12-27", "2026-12-28 2027-01-03", "2027-01-04 2027-01-05"]
        );
    }

    #[test]
    fn a_month_has_its_leap_day() {
        assert_eq!(
            periods(Grouping::Month, "2028-01-31", "2028-03-02"),
            ["2028-01-31 2028-01-31", "2028-02-01 2028-02-29", "2028-03-01 2028-03-02"]
        );
    }
}
