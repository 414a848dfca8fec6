//! A limiter with its keys, as a call needs it.

use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;

use crate::domain::calendar::Day;
use crate::domain::limits::{Limiter, Period, Plan, Policy, Span};
use crate::store::keys::{Keys, LimiterKeys};

pub struct Target {
    pub policy: Arc<Policy>,
    pub plan: Plan,
    pub keys: LimiterKeys,
}

impl Target {
    pub fn new(keys: &Keys, limiter: &Limiter) -> Self {
        Self {
            policy: Arc::clone(&limiter.policy),
            plan: limiter.plan,
            keys: keys.limiter(limiter),
        }
    }

    /// The day that its periods follow from, if it has any.
    pub fn today(&self, now: Timestamp) -> Option<Day> {
        self.policy.has_periods().then(|| self.policy.zone.day_of(now))
    }

    /// From the first moment of the period that `now` is in, to that of the next.
    pub fn bounds(&self, period: Period, now: Timestamp) -> Range<Timestamp> {
        let zone = &self.policy.zone;
        let days = period.days(zone.day_of(now), self.plan.month_starts);
        zone.start_of(days.start)..zone.start_of(days.end)
    }

    /// The length of a window, or of the period that `now` is in.
    pub fn seconds(&self, span: Span, now: Timestamp) -> Option<u32> {
        match span {
            Span::Sliding { seconds } => Some(seconds),
            Span::Calendar(period) => {
                let Range { start, end } = self.bounds(period, now);
                u32::try_from(end.as_second() - start.as_second()).ok()
            }
            Span::Concurrent => None,
        }
    }
}
