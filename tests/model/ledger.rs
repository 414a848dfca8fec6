//! A model of one metered id: a list of every charge and every reservation.

use jiff::Timestamp;
use jiff::civil::{Date, Weekday};
use jiff::tz::TimeZone;

#[derive(Clone, Copy, Debug)]
pub enum Span {
    Seconds(i64),
    Day,
    Week,
    Month,
}

/// Times are Unix milliseconds.
pub struct Ledger {
    pub zone: TimeZone,
    pub month_starts: i8,
    /// Each is `(limit, span)`.
    pub windows: &'static [(u64, Span)],
    pub concurrent: Option<usize>,
    /// Each is `(time, amount)`.
    pub charges: Vec<(i64, u64)>,
    pub reservations: Vec<Reservation>,
}

pub struct Reservation {
    /// A position among the charges.
    pub charge: usize,
    pub expires: i64,
    pub is_settled: bool,
}

impl Ledger {
    /// When a charge that is made at `time` stops counting.
    pub fn release(&self, span: Span, time: i64) -> i64 {
        if let Span::Seconds(seconds) = span {
            let window = seconds * 1_000;
            let first_bucket_without_it = time * 60 / window + 61;
            return (first_bucket_without_it * window + 59) / 60;
        }
        let begins_period = |date: &Date| match span {
            Span::Week => date.weekday() == Weekday::Monday,
            Span::Month => date.day() == self.month_starts.min(date.days_in_month()),
            _ => true,
        };
        let today = self.zone.to_datetime(Timestamp::from_millisecond(time).unwrap()).date();
        let next = today.series(jiff::Span::new().days(1)).skip(1).find(begins_period).unwrap();
        self.zone.to_timestamp(next.into()).unwrap().as_millisecond()
    }

    pub fn used(&self, span: Span, now: i64) -> u64 {
        let counting = self.charges.iter().filter(|&&(time, _)| self.release(span, time) > now);
        counting.map(|&(_, amount)| amount).sum()
    }

    pub fn open(&self, now: i64) -> usize {
        self.reservations.iter().filter(|held| !held.is_settled && held.expires > now).count()
    }

    /// The first moment from `now` on at which `cost` fits.
    pub fn first_fit(&self, cost: u64, now: i64) -> i64 {
        let mut moments = vec![now];
        moments.extend(self.reservations.iter().map(|held| held.expires));
        for &(_, span) in self.windows {
            moments.extend(self.charges.iter().map(|&(time, _)| self.release(span, time)));
        }
        moments.retain(|&moment| moment >= now);
        moments.sort_unstable();
        moments.dedup();
        let fits = |&moment: &i64| {
            self.concurrent.is_none_or(|limit| self.open(moment) < limit)
                && self.windows.iter().all(|&(limit, span)| self.used(span, moment) + cost <= limit)
        };
        moments.into_iter().find(fits).unwrap()
    }

    /// Less comes off the reservation's own charge. More is a new charge.
    pub fn settle(&mut self, position: usize, cost: u64, now: i64) {
        let held = &mut self.reservations[position];
        held.is_settled = true;
        let (_, reserved) = &mut self.charges[held.charge];
        match cost.checked_sub(*reserved) {
            Some(excess) => self.charges.push((now, excess)),
            None => *reserved = cost,
        }
    }
}
