//! A limiter as every script takes it: its keys and its policy. `lua/limits/snapshot.lua` describes both.

use std::collections::BTreeMap;

use jiff::Timestamp;
use redis::Value;
use serde::Serialize;
use tokio::time::Instant;

use super::replies;
use super::target::Target;
use crate::limits::policy::Plan;
use crate::limits::window::{BillingDate, Period, Span, Window};
use crate::redis::{Access, Call, Context, DaySpan, Result, Script, Slot, call_on_its_day};

/// What a call is prepared with. A script that needs something else says so, and writes nothing.
#[derive(Clone, Copy)]
pub struct Attempt {
    /// It picks the periods, and the script confirms its day.
    pub now: Timestamp,
    /// Whether the call has the month of each billing date, and the keys that format 2 had for them.
    /// Only an id that has no open month can need them, and they take far more room than the rest.
    pub every_date: bool,
}

/// Sends the call that `prepare` makes, and again if the script needs another [`Attempt`].
pub async fn send(
    context: &Context,
    access: Access,
    prepare: impl Fn(Attempt) -> Call,
    deadline: Instant,
) -> Result<Value> {
    let attempt = async |every_date| {
        let prepare = |now| prepare(Attempt { now, every_date });
        Ok(call_on_its_day(context, access, prepare, deadline).await?.0)
    };
    match attempt(false).await {
        Ok(reply) if replies::needs_every_date(&reply) => attempt(true).await,
        result => result,
    }
}

impl Attempt {
    fn has_every_date_for(self, target: &Target) -> bool {
        self.every_date && target.policy.has_billing_month()
    }

    /// How many keys a limiter has.
    fn key_count(self, target: &Target) -> usize {
        let policy = &target.policy;
        let dated = if self.has_every_date_for(target) { BillingDate::all().count() } else { 0 };
        policy.windows.len() + 1 + usize::from(policy.block_seconds.is_some()) + dated
    }
}

#[derive(Serialize)]
pub struct PolicyArgument<'a> {
    spans: Vec<SpanArgument>,
    limits: Vec<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tier: Option<&'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    tiers: BTreeMap<&'a str, Vec<u64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub today: Option<DaySpan>,
    block_ms: Option<u64>,
    shadow: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_alternative: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    fixed_charges: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    every_date: bool,
    key_count: usize,
}

#[derive(Serialize)]
#[serde(untagged)]
enum SpanArgument {
    Seconds(u32),
    Period(PeriodArgument),
    Slots(String),
}

/// As `lua/limits/period.lua` describes it.
#[derive(Serialize)]
struct PeriodArgument {
    name: &'static str,
    keep: u8,
    keep_ms: i64,
    most_kept: u8,
    has_dates: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    date: Option<i8>,
    calendar: BTreeMap<i8, [i64; 3]>,
}

impl<'a> PolicyArgument<'a> {
    pub fn new(target: &'a Target, attempt: Attempt) -> Self {
        let Target { policy, plan, .. } = target;
        let limits = |plan: Plan| plan.windows(policy).map(|window| window.limit).collect();
        let tiers = policy.tiers.iter().enumerate().filter(|_| plan.tier.is_none());
        let tiers = tiers.map(|(position, tier)| {
            (tier.name.as_str(), limits(Plan { tier: Some(position), ..Plan::DEFAULT }))
        });
        let spans = policy.windows.iter().map(|window| match window.span {
            Span::Sliding { seconds } => SpanArgument::Seconds(seconds),
            Span::Calendar(period) => {
                SpanArgument::Period(PeriodArgument::new(target, window, period, attempt))
            }
            Span::Concurrent => SpanArgument::Slots(window.span.stored_name()),
        });
        Self {
            spans: spans.collect(),
            limits: limits(*plan),
            tier: plan.tier_name(policy),
            tiers: tiers.collect(),
            today: target.today(attempt.now).map(|today| DaySpan::new(&policy.zone, today)),
            block_ms: policy.block_seconds.map(|seconds| u64::from(seconds) * 1_000),
            shadow: policy.shadow,
            is_alternative: policy.is_alternative,
            fixed_charges: policy.fixed_charges,
            every_date: attempt.has_every_date_for(target),
            key_count: attempt.key_count(target),
        }
    }
}

impl PeriodArgument {
    fn new(target: &Target, window: &Window, period: Period, attempt: Attempt) -> Self {
        let zone = &target.policy.zone;
        let today = zone.day_of(attempt.now);
        let bounds = |date| {
            let start = |count| zone.start_of(period.later_start(today, date, count));
            // An id's last month is all that remembers its date, and so it stays for the next to begin.
            let kept = window.keep_periods.max((date != BillingDate::FIRST).into());
            [0, 1, 1 + kept].map(|count| start(count).as_millisecond())
        };
        let has_dates = period == Period::Month && target.policy.billing_dates;
        let is_sent = |&date: &BillingDate| attempt.every_date || date == target.likeliest_date();
        let calendar = if has_dates {
            BillingDate::all().filter(is_sent).map(|date| (date.number(), bounds(date))).collect()
        } else {
            BTreeMap::from([(0, bounds(BillingDate::FIRST))])
        };
        let date = target.plan.month_starts.map(BillingDate::number);
        Self {
            name: period.as_str(),
            keep: window.keep_periods,
            keep_ms: window.keep_time().as_millis() as i64,
            most_kept: window.most_kept(),
            has_dates,
            date,
            calendar,
        }
    }
}

/// The keys of a call.
#[derive(Default)]
pub struct ScriptKeys {
    names: Vec<String>,
    /// The positions of those that a moving slot may leave out, if they do not exist.
    optional: Vec<usize>,
}

impl ScriptKeys {
    /// With room for `count` limiters like `target`.
    pub fn with_room_for(target: &Target, attempt: Attempt, count: usize) -> Self {
        Self {
            names: Vec::with_capacity(count * attempt.key_count(target)),
            optional: Vec::with_capacity(count),
        }
    }

    pub fn of(target: &Target, attempt: Attempt) -> Self {
        let mut keys = Self::default();
        keys.add_limiter(target, attempt);
        keys
    }

    /// Returns the position of the limiter's first key, from 1.
    pub fn add_limiter(&mut self, target: &Target, attempt: Attempt) -> usize {
        let Target { policy, keys, .. } = target;
        let first = self.names.len() + 1;
        self.names.extend(policy.windows.iter().map(|window| keys.window(policy, window.span)));
        self.add_optional(keys.terms());
        if policy.block_seconds.is_some() {
            self.add(keys.block());
        }
        if attempt.has_every_date_for(target) {
            BillingDate::all().for_each(|date| self.add_optional(keys.dated_month(date)));
        }
        first
    }

    pub fn add(&mut self, key: String) {
        self.names.push(key);
    }

    pub fn add_optional(&mut self, key: String) {
        self.optional.push(self.names.len());
        self.names.push(key);
    }

    pub fn call(self, slot: Slot, script: &'static Script) -> Call {
        Call::script(slot, script, &self.names).optional_keys(self.optional)
    }
}

impl Extend<String> for ScriptKeys {
    fn extend<I: IntoIterator<Item = String>>(&mut self, keys: I) {
        self.names.extend(keys);
    }
}
