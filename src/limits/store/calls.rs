//! The keys and arguments of each script, as `lua/limits/snapshot.lua` describes them.
//!
//! `now` picks the periods, and the script confirms its day.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::target::Target;
use crate::bounds::{OPEN_RESERVATIONS_MAX, USAGE_MAX};
use crate::digest::Digest;
use crate::limits::policy::Hit;
use crate::limits::window::{Span, Window};
use crate::redis::{Call, Channel, Context, DaySpan, Namespace, Redis, Script, Slot, script};

static LIMIT_CHARGE: LazyLock<Script> = script!("limits/charge");
static LIMIT_CHECK: LazyLock<Script> = script!("limits/check");
static LIMIT_HIT: LazyLock<Script> = script!("limits/hit");
static LIMIT_LOOK: LazyLock<Script> = script!("limits/look");
static LIMIT_READ: LazyLock<Script> = script!("limits/read");
static LIMIT_REFUND: LazyLock<Script> = script!("limits/refund");
static LIMIT_SETTLE: LazyLock<Script> = script!("limits/settle");

/// No limit reaches this, so every greater cost is decided alike. Sending no more keeps Lua's
/// arithmetic exact.
const COST_MAX: u64 = USAGE_MAX + 1;

/// Builds a call of `hit.lua`.
pub struct HitCall<'a> {
    /// It has the policy and the plan of them all.
    first: &'a Target,
    keys: ScriptKeys,
    /// Of the limiter that was added last, from 1.
    first_key: usize,
    /// Three items for each run.
    runs: Vec<u64>,
}

impl<'a> HitCall<'a> {
    /// Starts an empty call, with room for `capacity` limiters like `first`.
    pub fn new(first: &'a Target, capacity: usize) -> Self {
        let keys = ScriptKeys::with_room_for(first, capacity);
        Self { first, keys, first_key: 1, runs: Vec::with_capacity(3 * capacity) }
    }

    pub fn add_limiter(&mut self, target: &Target) {
        self.first_key = self.keys.add_limiter(target);
    }

    /// Adds a run of equal hits to the limiter that was added last.
    pub fn add_run(&mut self, cost: u64, hit_count: usize) {
        self.runs.extend([self.first_key as u64, cost.min(COST_MAX), hit_count as u64]);
    }

    pub fn finish(self, slot: Slot, now: Timestamp) -> Call {
        let Target { policy, plan, .. } = self.first;
        let only_window = match plan.windows(policy).next() {
            Some(Window { limit, span: Span::Sliding { seconds } })
                if policy.windows.len() == 1 =>
            {
                Some((u64::from(seconds) * 1_000, limit, policy.block_seconds.is_some()))
            }
            _ => None,
        };
        let policy = PolicyArgument::new(self.first, now);
        let call = self.keys.call(slot, &LIMIT_HIT).packed(&policy);
        let call = call.unrolled(&only_window).unrolled(&self.runs);
        match policy.today {
            Some(today) => call.unrolled(&today.bounds()),
            None => call,
        }
    }
}

/// A limiter and a cost, among the others of a request.
pub struct Check {
    pub target: Target,
    pub cost: u64,
}

impl Check {
    pub fn new(namespace: &Namespace, hit: &Hit) -> Self {
        Self { target: Target::new(namespace, &hit.limiter), cost: hit.cost }
    }
}

/// What a call of `check.lua` does if every hit fits.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// It has all the checks of its request, and charges them.
    Whole,
    FindRefusals,
    Charge,
}

#[derive(Clone, Copy)]
pub struct NewReservation {
    pub name: Digest,
    pub ttl: Duration,
}

#[derive(Serialize)]
struct CheckArgument<'a> {
    policy: PolicyArgument,
    name: &'a str,
    cost: u64,
}

#[derive(Serialize)]
struct CheckArguments<'a> {
    checks: Vec<CheckArgument<'a>>,
    charge: bool,
    is_whole: bool,
    reservation: Option<ReservationArgument>,
}

#[derive(Serialize)]
struct ReservationArgument {
    name: String,
    ttl_ms: u64,
    open_max: u32,
}

/// A call of `check.lua`, for checks of one slot.
pub fn check(
    context: &Context,
    checks: &[&Check],
    pass: Pass,
    reservation: Option<NewReservation>,
    now: Timestamp,
) -> Call {
    let keys = keys_of_checks(context, checks, reservation.map(|reservation| reservation.name));
    let arguments = CheckArguments {
        checks: check_arguments(checks, now),
        charge: pass != Pass::FindRefusals,
        is_whole: pass == Pass::Whole,
        reservation: reservation.map(|NewReservation { name, ttl }| ReservationArgument {
            name: name.hex(),
            ttl_ms: ttl.as_millis() as u64,
            open_max: OPEN_RESERVATIONS_MAX,
        }),
    };
    call(context, &checks[0].target, keys, &LIMIT_CHECK).packed(&arguments)
}

/// What a call of `settle.lua` does to a reservation that is open.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Action {
    Settle,
    Renew { ttl_ms: u64 },
    Cancel,
}

#[derive(Serialize)]
struct SettleArguments<'a> {
    name: String,
    #[serde(flatten)]
    action: Action,
    adopt_until: Option<i64>,
    checks: Vec<CheckArgument<'a>>,
}

/// A call of `settle.lua`, for checks of one slot with their final costs.
pub fn settle(
    context: &Context,
    name: Digest,
    checks: &[&Check],
    action: Action,
    adopt_until: Option<Timestamp>,
    now: Timestamp,
) -> Call {
    let keys = keys_of_checks(context, checks, Some(name));
    let arguments = SettleArguments {
        name: name.hex(),
        action,
        adopt_until: adopt_until.map(Timestamp::as_millisecond),
        checks: check_arguments(checks, now),
    };
    call(context, &checks[0].target, keys, &LIMIT_SETTLE).packed(&arguments)
}

/// A call of `read.lua`.
pub fn read(context: &Context, target: &Target, now: Timestamp) -> Call {
    let call = call(context, target, ScriptKeys::of(target), &LIMIT_READ);
    call.packed(&PolicyArgument::new(target, now)).channel(Channel::Reads)
}

/// A call of `look.lua`.
pub fn look(context: &Context, check: &Check, now: Timestamp) -> Call {
    let call = call(context, &check.target, ScriptKeys::of(&check.target), &LIMIT_LOOK);
    call.packed(&CheckArgument::new(check, now)).channel(Channel::Reads)
}

/// A call of `charge.lua`.
pub fn charge(context: &Context, check: &Check, now: Timestamp) -> Call {
    let keys = ScriptKeys::of(&check.target);
    call(context, &check.target, keys, &LIMIT_CHARGE).packed(&CheckArgument::new(check, now))
}

#[derive(Serialize)]
struct RefundArguments<'a> {
    policy: PolicyArgument,
    cost: u64,
    buckets: &'a [u64],
    may_continue: bool,
}

/// A call of `refund.lua`. It takes from `buckets`, one for each window, or else the newest hits.
pub fn refund(
    context: &Context,
    check: &Check,
    buckets: Option<&[u64]>,
    may_continue: bool,
    now: Timestamp,
) -> Call {
    let Check { target, cost } = check;
    let mut keys = ScriptKeys::of(target);
    keys.add_optional(target.keys.open_reservations());
    keys.add_optional(target.keys.refundable_charges());
    let arguments = RefundArguments {
        policy: PolicyArgument::new(target, now),
        cost: COST_MAX.min(*cost),
        buckets: buckets.unwrap_or_default(),
        may_continue,
    };
    call(context, target, keys, &LIMIT_REFUND).packed(&arguments)
}

impl<'a> CheckArgument<'a> {
    fn new(Check { target, cost }: &'a Check, now: Timestamp) -> Self {
        let policy = PolicyArgument::new(target, now);
        Self { policy, name: &target.policy.name, cost: COST_MAX.min(*cost) }
    }
}

fn check_arguments<'a>(checks: &[&'a Check], now: Timestamp) -> Vec<CheckArgument<'a>> {
    checks.iter().map(|check| CheckArgument::new(check, now)).collect()
}

fn keys_of_checks(context: &Context, checks: &[&Check], reservation: Option<Digest>) -> ScriptKeys {
    let mut keys = ScriptKeys::default();
    for Check { target, .. } in checks {
        keys.add_limiter(target);
        if let Some(name) = reservation {
            keys.add(target.keys.open_reservations());
            keys.add(target.keys.refundable_charges());
            keys.add(target.keys.reservation(&context.namespace, name));
        }
    }
    keys
}

fn call(context: &Context, target: &Target, keys: ScriptKeys, script: &'static Script) -> Call {
    keys.call(context.redis.slot(target.keys.stem()), script).channel(Channel::CheckWrites)
}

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

/// The checks of one slot, which share a script call.
#[derive(Default)]
pub struct SlotGroup<'a> {
    pub checks: Vec<&'a Check>,
    /// Where each check stands in the request.
    pub positions: Vec<usize>,
}

pub fn group_by_slot<'a>(redis: &Redis, checks: &'a [Check]) -> Vec<SlotGroup<'a>> {
    let mut groups = BTreeMap::<Slot, SlotGroup>::new();
    for (position, check) in checks.iter().enumerate() {
        let group = groups.entry(redis.slot(check.target.keys.stem())).or_default();
        group.checks.push(check);
        group.positions.push(position);
    }
    groups.into_values().collect()
}
