//! A model of one metered id: a list of every charge, every period and every reservation.

use jiff::civil::{Date, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

/// The tier `pro` has each limit so many times.
pub const PRO_FACTOR: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Span {
    Seconds(i64),
    Day,
    Week,
    Month,
}

/// Times are Unix milliseconds.
pub struct Ledger {
    pub zone: TimeZone,
    /// Each is `(limit, span)`.
    pub windows: &'static [(u64, Span)],
    pub concurrent: Option<usize>,
    pub keep_periods: usize,
    pub plan: Plan,
    /// Each is `(time, amount)`.
    pub charges: Vec<(i64, u64)>,
    /// Oldest first.
    pub periods: Vec<Period>,
    pub reservations: Vec<Reservation>,
}

#[derive(Clone, Copy, Default)]
pub struct Plan {
    pub is_pro: bool,
    pub month_starts: Option<i8>,
}

#[derive(Clone)]
pub struct Period {
    pub span: Span,
    pub from: i64,
    pub to: i64,
    pub date: i8,
    /// Positions among the charges.
    charges: Vec<usize>,
}

pub struct Reservation {
    /// A position among the charges.
    pub charge: usize,
    pub month_starts: Option<i8>,
    pub expires: i64,
    pub is_settled: bool,
}

/// When a charge that is made at `time` leaves a sliding window.
fn release(seconds: i64, time: i64) -> i64 {
    let window = seconds * 1_000;
    let first_bucket_without_it = time * 60 / window + 61;
    (first_bucket_without_it * window + 59) / 60
}

impl Ledger {
    pub fn limit(&self, policy_limit: u64) -> u64 {
        if self.plan.is_pro { PRO_FACTOR * policy_limit } else { policy_limit }
    }

    pub fn total(&self, period: &Period) -> u64 {
        period.charges.iter().map(|&position| self.charges[position].1).sum()
    }

    fn periods_of(&self, span: Span) -> impl Iterator<Item = &Period> {
        self.periods.iter().rev().filter(move |period| period.span == span)
    }

    /// The period in which a request that names `month_starts` counts.
    pub fn period_at(&self, span: Span, now: i64, month_starts: Option<i8>) -> Period {
        let latest = self.periods_of(span).next();
        if let Some(open) = latest.filter(|period| period.to > now && self.total(period) > 0) {
            return open.clone();
        }
        let date = month_starts.or(self.plan.month_starts).or(latest.map(|period| period.date));
        let date = date.unwrap_or(1);
        let begins_period = |day: &Date| match span {
            Span::Week => day.weekday() == Weekday::Monday,
            Span::Month => day.day() == date.min(day.days_in_month()),
            _ => true,
        };
        let start_of = |day: Date| self.zone.to_timestamp(day.into()).unwrap().as_millisecond();
        let today = self.zone.to_datetime(Timestamp::from_millisecond(now).unwrap()).date();
        let from = start_of(today.series((-1).day()).find(begins_period).unwrap());
        let to = start_of(today.series(1.day()).skip(1).find(begins_period).unwrap());
        let last_end = self.periods_of(span).map(|period| period.to).find(|&end| end <= now);
        Period { span, from: from.max(last_end.unwrap_or(0)), to, date, charges: Vec::new() }
    }

    /// The finished periods that are kept, latest first.
    pub fn past(&self, span: Span, now: i64) -> Vec<&Period> {
        let finished = self.periods_of(span).filter(|period| period.to <= now);
        // Only a month is ever cut short here.
        let recent_ms =
            if span == Span::Month { self.keep_periods as i64 * 27 * 86_400_000 } else { 0 };
        let is_kept = |&(newer, period): &(usize, &Period)| {
            newer < self.keep_periods || now - period.to < recent_ms
        };
        let with_hits = finished.filter(|period| self.total(period) > 0);
        with_hits.enumerate().filter(is_kept).map(|(_, period)| period).collect()
    }

    pub fn used(&self, span: Span, now: i64) -> u64 {
        let Span::Seconds(seconds) = span else {
            let latest = self.periods_of(span).next();
            return latest.filter(|period| period.to > now).map_or(0, |open| self.total(open));
        };
        let counting = self.charges.iter().filter(|&&(time, _)| release(seconds, time) > now);
        counting.map(|&(_, amount)| amount).sum()
    }

    pub fn open(&self, now: i64) -> usize {
        self.reservations.iter().filter(|held| !held.is_settled && held.expires > now).count()
    }

    /// The first moment from `now` on at which `cost` fits.
    pub fn first_fit(&self, cost: u64, now: i64) -> i64 {
        let mut moments = vec![now];
        moments.extend(self.reservations.iter().map(|held| held.expires));
        moments.extend(self.periods.iter().map(|period| period.to));
        for &(_, span) in self.windows {
            if let Span::Seconds(seconds) = span {
                moments.extend(self.charges.iter().map(|&(time, _)| release(seconds, time)));
            }
        }
        moments.retain(|&moment| moment >= now);
        moments.sort_unstable();
        moments.dedup();
        let fits = |&moment: &i64| {
            let has_room = |&(limit, span)| self.used(span, moment) + cost <= self.limit(limit);
            self.concurrent.is_none_or(|limit| self.open(moment) < limit)
                && self.windows.iter().all(has_room)
        };
        moments.into_iter().find(fits).unwrap()
    }

    pub fn charge(&mut self, amount: u64, now: i64, month_starts: Option<i8>) {
        let calendar = self.windows.iter().filter(|(_, span)| !matches!(span, Span::Seconds(_)));
        for &(_, span) in calendar.filter(|_| amount > 0) {
            let mut period = self.period_at(span, now, month_starts);
            period.charges.push(self.charges.len());
            self.periods.retain(|other| other.span != span || other.to <= now);
            self.periods.push(period);
        }
        self.charges.push((now, amount));
    }

    /// Less comes off the reservation's own charge. More is a new charge.
    pub fn settle(&mut self, position: usize, cost: u64, now: i64) {
        let held = &mut self.reservations[position];
        held.is_settled = true;
        let month_starts = held.month_starts;
        let (_, reserved) = &mut self.charges[held.charge];
        match cost.checked_sub(*reserved) {
            Some(excess) => self.charge(excess, now, month_starts),
            None => *reserved = cost,
        }
    }
}
