//! The keys and arguments of each script. `now` picks the periods, and the script confirms its day.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::arguments::{PolicyArgument, ScriptKeys};
use crate::domain::bounds::USAGE_MAX;
use crate::domain::digest::Digest;
use crate::domain::limits::{Hit, Span, Window};
use crate::redis::{Call, Script, Slot, Workload};
use crate::store::context::Context;
use crate::store::keys::Keys;
use crate::store::limits::target::Target;
use crate::store::scripts::{
    LIMIT_CHARGE, LIMIT_CHECK, LIMIT_HIT, LIMIT_READ, LIMIT_REFUND, LIMIT_SETTLE,
};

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
    pub fn new(keys: &Keys, hit: &Hit) -> Self {
        Self { target: Target::new(keys, &hit.limiter), cost: hit.cost }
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
    call(context, target, ScriptKeys::of(target), &LIMIT_READ)
        .packed(&PolicyArgument::new(target, now))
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
}

/// A call of `refund.lua`. It takes from `buckets`, one for each window, or else the newest hits.
pub fn refund(context: &Context, check: &Check, buckets: Option<&[u64]>, now: Timestamp) -> Call {
    let Check { target, cost } = check;
    let mut keys = ScriptKeys::of(target);
    keys.add_optional(target.keys.open_reservations());
    keys.add_optional(target.keys.claims());
    let arguments = RefundArguments {
        policy: PolicyArgument::new(target, now),
        cost: COST_MAX.min(*cost),
        buckets: buckets.unwrap_or_default(),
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
            keys.add(target.keys.claims());
            keys.add(context.keys.reservation(&target.keys, name));
        }
    }
    keys
}

fn call(context: &Context, target: &Target, keys: ScriptKeys, script: &'static Script) -> Call {
    keys.call(context.redis.slot(target.keys.stem()), script).workload(Workload::Checks)
}
