//! A policy and a limiter's keys, as `lua/limits/snapshot.lua` describes them.

use jiff::Timestamp;
use serde::Serialize;

use crate::domain::limits::Span;
use crate::redis::{Call, Script, Slot};
use crate::store::limits::target::Target;
use crate::store::today::DaySpan;

#[derive(Serialize)]
pub struct PolicyArgument {
    spans: Vec<SpanArgument>,
    limits: Vec<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub today: Option<DaySpan>,
    block_ms: Option<u64>,
    shadow: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_alternative: bool,
    key_count: usize,
}

#[derive(Serialize)]
#[serde(untagged)]
enum SpanArgument {
    Seconds(u32),
    Period { name: &'static str, starts: i64, ends: i64 },
    Slots(String),
}

impl PolicyArgument {
    pub fn new(target: &Target, now: Timestamp) -> Self {
        let policy = &target.policy;
        let spans = policy.windows.iter().map(|window| SpanArgument::new(target, window.span, now));
        Self {
            spans: spans.collect(),
            limits: target.plan.windows(policy).map(|window| window.limit).collect(),
            today: target.today(now).map(|today| DaySpan::new(&policy.zone, today)),
            block_ms: policy.block_seconds.map(|seconds| u64::from(seconds) * 1_000),
            shadow: policy.shadow,
            is_alternative: policy.is_alternative,
            key_count: key_count(target),
        }
    }
}

impl SpanArgument {
    fn new(target: &Target, span: Span, now: Timestamp) -> Self {
        match span {
            Span::Sliding { seconds } => Self::Seconds(seconds),
            Span::Calendar(period) => {
                let bounds = target.bounds(period, now);
                let starts = bounds.start.as_millisecond();
                Self::Period { name: period.as_str(), starts, ends: bounds.end.as_millisecond() }
            }
            Span::Concurrent => Self::Slots(span.stored_name()),
        }
    }
}

/// How many keys a limiter has.
fn key_count(Target { policy, .. }: &Target) -> usize {
    policy.windows.len() + 1 + usize::from(policy.block_seconds.is_some())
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
    pub fn with_room_for(target: &Target, count: usize) -> Self {
        Self {
            names: Vec::with_capacity(count * key_count(target)),
            optional: Vec::with_capacity(count),
        }
    }

    pub fn of(target: &Target) -> Self {
        let mut keys = Self::default();
        keys.add_limiter(target);
        keys
    }

    /// Returns the position of the limiter's first key, from 1.
    pub fn add_limiter(&mut self, Target { policy, plan, keys }: &Target) -> usize {
        let first = self.names.len() + 1;
        for window in &policy.windows {
            self.names.push(keys.window(window.span, plan.month_starts));
        }
        self.add_optional(keys.limits());
        if policy.block_seconds.is_some() {
            self.names.push(keys.block());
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
