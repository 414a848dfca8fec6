//! A limiter with its keys, and what reading those shows.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::keys::LimiterKeys;
use crate::calendar::Day;
use crate::limits::policy::{Limiter, Plan, Policy, StoredId};
use crate::limits::window::{BillingDate, Period, PeriodUsage, Span, Window};
use crate::redis::Namespace;

/// As in `lua/limits/ring_format.lua`.
const BUCKETS: usize = 61;

#[derive(Clone)]
pub struct Target {
    pub policy: Arc<Policy>,
    pub plan: Plan,
    pub keys: LimiterKeys,
}

impl Target {
    pub fn new(namespace: &Namespace, limiter: &Limiter) -> Self {
        Self {
            policy: Arc::clone(&limiter.policy),
            plan: limiter.plan,
            keys: LimiterKeys::new(namespace, limiter),
        }
    }

    pub fn of_stored(namespace: &Namespace, policy: Arc<Policy>, id: &StoredId) -> Self {
        Self { keys: LimiterKeys::of_stored(namespace, &policy, id), plan: Plan::DEFAULT, policy }
    }

    /// The billing date of the request, or else that of most ids.
    pub fn likeliest_date(&self) -> BillingDate {
        self.plan.month_starts.unwrap_or(BillingDate::FIRST)
    }

    /// The day that its periods follow from, if it has any.
    pub fn today(&self, now: Timestamp) -> Option<Day> {
        self.policy.has_periods().then(|| self.policy.zone.day_of(now))
    }

    /// From the first moment of the period that `now` is in, to that of the next.
    fn bounds(&self, period: Period, now: Timestamp) -> Range<Timestamp> {
        let zone = &self.policy.zone;
        let days = period.days(zone.day_of(now), self.likeliest_date());
        zone.start_of(days.start)..zone.start_of(days.end)
    }

    /// The length of a window, or of the period that `now` is in.
    fn seconds(&self, span: Span, now: Timestamp) -> Option<u32> {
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

pub struct LimiterState {
    /// How long the id stays blocked, or 0 if it is not.
    pub blocked_ms: u64,
    /// That of the request or of the id's plan.
    pub tier: Option<String>,
    /// In the policy's order.
    pub windows: Vec<WindowState>,
}

pub struct WindowState {
    pub span: Span,
    /// The length of the window or of the present period. Slots have none.
    pub seconds: Option<u32>,
    /// The limit of the policy or the tier, or the id's override.
    pub limit: u64,
    pub used: u64,
    /// Until there is more room than now.
    pub frees_in: Duration,
    /// For a sliding window: the hits in each bucket, oldest first.
    pub buckets: Vec<u64>,
    /// For a period: when the next begins.
    pub resets_at: Option<Timestamp>,
    /// For a period: the finished ones that are kept, latest first.
    pub past: Vec<PeriodUsage>,
}

impl LimiterState {
    pub fn unused(target: &Target, now: Timestamp) -> Self {
        let windows = target.plan.windows(&target.policy).map(|Window { limit, span, .. }| {
            let (buckets, resets_at) = match span {
                Span::Sliding { .. } => (vec![0; BUCKETS], None),
                Span::Calendar(period) => (Vec::new(), Some(target.bounds(period, now).end)),
                Span::Concurrent => (Vec::new(), None),
            };
            let seconds = target.seconds(span, now);
            WindowState {
                span,
                seconds,
                limit,
                used: 0,
                frees_in: Duration::ZERO,
                buckets,
                resets_at,
                past: Vec::new(),
            }
        });
        let tier = target.plan.tier_name(&target.policy).map(str::to_owned);
        Self { blocked_ms: 0, tier, windows: windows.collect() }
    }
}
