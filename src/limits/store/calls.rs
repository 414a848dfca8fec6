//! The call of each script.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::arguments::{Attempt, PolicyArgument, ScriptKeys};
use super::keys;
use super::target::Target;
use crate::bounds::{OPEN_RESERVATIONS_MAX, USAGE_MAX, WINDOW_SECONDS_MAX};
use crate::digest::Digest;
use crate::idempotency::KeyedRequest;
use crate::limits::policy::Hit;
use crate::limits::window::{Span, Window};
use crate::redis::{Call, Channel, Context, Namespace, Redis, Script, Slot, script};

static LIMIT_CHARGE: LazyLock<Script> = script!("limits/charge");
static LIMIT_CHECK: LazyLock<Script> = script!("limits/check");
static LIMIT_HIT: LazyLock<Script> = script!("limits/hit");
static LIMIT_KEEP: LazyLock<Script> = script!("limits/keep");
static LIMIT_LOOK: LazyLock<Script> = script!("limits/look");
static LIMIT_READ: LazyLock<Script> = script!("limits/read");
static LIMIT_REFUND: LazyLock<Script> = script!("limits/refund");
static LIMIT_RESET: LazyLock<Script> = script!("limits/reset");
static LIMIT_SETTLE: LazyLock<Script> = script!("limits/settle");

/// No limit reaches this, so every greater cost is decided alike. Sending no more keeps Lua's
/// arithmetic exact.
const COST_MAX: u64 = USAGE_MAX + 1;

/// Builds a call of `hit.lua`.
pub struct HitCall<'a> {
    /// It has the policy and the plan of them all.
    first: &'a Target,
    attempt: Attempt,
    keys: ScriptKeys,
    /// Of the limiter that was added last, from 1.
    first_key: usize,
    /// Three items for each run.
    runs: Vec<u64>,
}

impl<'a> HitCall<'a> {
    /// Starts an empty call, with room for `capacity` limiters like `first`.
    pub fn new(first: &'a Target, attempt: Attempt, capacity: usize) -> Self {
        let keys = ScriptKeys::with_room_for(first, attempt, capacity);
        Self { first, attempt, keys, first_key: 1, runs: Vec::with_capacity(3 * capacity) }
    }

    pub fn add_limiter(&mut self, target: &Target) {
        self.first_key = self.keys.add_limiter(target, self.attempt);
    }

    /// Adds a run of equal hits to the limiter that was added last.
    pub fn add_run(&mut self, cost: u64, hit_count: usize) {
        self.runs.extend([self.first_key as u64, cost.min(COST_MAX), hit_count as u64]);
    }

    pub fn finish(self, slot: Slot) -> Call {
        let Target { policy, plan, .. } = self.first;
        let only_window = match plan.windows(policy).next() {
            Some(Window { limit, span: Span::Sliding { seconds }, .. })
                if policy.windows.len() == 1 && seconds <= WINDOW_SECONDS_MAX =>
            {
                Some((u64::from(seconds) * 1_000, limit, policy.block_seconds.is_some()))
            }
            _ => None,
        };
        let policy = PolicyArgument::new(self.first, self.attempt);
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

#[derive(Clone)]
pub struct NewReservation {
    pub name: Digest,
    /// What its token is made from, beside its request. A marker keeps it for the repeats.
    pub seed: String,
    pub ttl: Duration,
}

/// What all the calls for one request's checks share.
#[derive(Clone, Copy, Default)]
pub struct CheckRequest<'a> {
    /// It is opened if the hits are charged.
    pub reservation: Option<&'a NewReservation>,
    pub key: Option<&'a KeyedRequest>,
}

#[derive(Serialize)]
struct CheckArgument<'a> {
    policy: PolicyArgument<'a>,
    name: &'a str,
    cost: u64,
}

#[derive(Serialize)]
struct CheckArguments<'a> {
    checks: Vec<CheckArgument<'a>>,
    charge: bool,
    is_whole: bool,
    reservation: Option<ReservationArgument<'a>>,
    idempotency: Option<&'a KeyedRequest>,
}

#[derive(Serialize)]
struct ReservationArgument<'a> {
    name: String,
    seed: &'a str,
    ttl_ms: u64,
    open_max: u32,
}

/// A call of `check.lua`, for checks of one slot.
pub fn check(
    context: &Context,
    checks: &[&Check],
    pass: Pass,
    CheckRequest { reservation, key }: CheckRequest,
    attempt: Attempt,
) -> Call {
    let mut keys = ScriptKeys::default();
    for Check { target, .. } in checks {
        keys.add_limiter(target, attempt);
        if let Some(reservation) = reservation {
            keys.extend(reservation_keys(context, target, reservation.name));
        }
        keys.extend(marker_of(target, key));
    }
    let arguments = CheckArguments {
        checks: check_arguments(checks, attempt),
        charge: pass != Pass::FindRefusals,
        is_whole: pass == Pass::Whole,
        reservation: reservation.map(|NewReservation { name, seed, ttl }| ReservationArgument {
            name: name.hex(),
            seed,
            ttl_ms: ttl.as_millis() as u64,
            open_max: OPEN_RESERVATIONS_MAX,
        }),
        idempotency: key,
    };
    call(context, &checks[0].target, keys, &LIMIT_CHECK).packed(&arguments)
}

/// What a call of `settle.lua` does to a reservation that is open.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Action<'a> {
    Settle {
        idempotency: Option<&'a KeyedRequest>,
    },
    Renew {
        ttl_ms: u64,
    },
    /// The markers of the key that opened it go too.
    Cancel {
        #[serde(skip)]
        opened_with: Option<&'a KeyedRequest>,
    },
}

#[derive(Serialize)]
struct SettleArguments<'a> {
    name: String,
    #[serde(flatten)]
    action: Action<'a>,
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
    attempt: Attempt,
) -> Call {
    let first = &checks[0].target;
    let mut keys = ScriptKeys::default();
    for Check { target, .. } in checks {
        keys.add_limiter(target, attempt);
        keys.extend(reservation_keys(context, target, name));
    }
    match action {
        Action::Settle { idempotency: Some(request) } => {
            keys.add(keys::marker(&first.keys.reservation(&context.namespace, name), request.key));
        }
        Action::Cancel { opened_with } => {
            keys.extend(checks.iter().filter_map(|check| marker_of(&check.target, opened_with)));
        }
        _ => {}
    }
    let arguments = SettleArguments {
        name: name.hex(),
        action,
        adopt_until: adopt_until.map(Timestamp::as_millisecond),
        checks: check_arguments(checks, attempt),
    };
    call(context, first, keys, &LIMIT_SETTLE).packed(&arguments)
}

/// A call of `read.lua`.
pub fn read(context: &Context, target: &Target, attempt: Attempt) -> Call {
    let call = call(context, target, ScriptKeys::of(target, attempt), &LIMIT_READ);
    call.packed(&PolicyArgument::new(target, attempt)).channel(Channel::Reads)
}

/// A call of `keep.lua`.
pub fn keep(context: &Context, target: &Target, attempt: Attempt) -> Call {
    let call = call(context, target, ScriptKeys::of(target, attempt), &LIMIT_KEEP);
    call.packed(&PolicyArgument::new(target, attempt))
}

/// A call of `reset.lua`.
pub fn reset(context: &Context, target: &Target, attempt: Attempt) -> Call {
    let mut keys = ScriptKeys::of(target, attempt);
    keys.add_optional(target.keys.block());
    keys.add_optional(target.keys.open_reservations());
    keys.add_optional(target.keys.refundable_charges());
    call(context, target, keys, &LIMIT_RESET).packed(&PolicyArgument::new(target, attempt))
}

/// A cost for one limiter alone.
#[derive(Clone, Copy)]
pub struct Amount<'a> {
    pub check: &'a Check,
    pub key: Option<&'a KeyedRequest>,
}

#[derive(Serialize)]
struct AmountArguments<'a> {
    policy: PolicyArgument<'a>,
    cost: u64,
    idempotency: Option<&'a KeyedRequest>,
}

impl<'a> Amount<'a> {
    fn arguments(self, attempt: Attempt) -> AmountArguments<'a> {
        let CheckArgument { policy, cost, .. } = CheckArgument::new(self.check, attempt);
        AmountArguments { policy, cost, idempotency: self.key }
    }

    fn call(self, context: &Context, script: &'static Script, attempt: Attempt) -> Call {
        let target = &self.check.target;
        let mut keys = ScriptKeys::of(target, attempt);
        keys.extend(marker_of(target, self.key));
        call(context, target, keys, script).packed(&self.arguments(attempt))
    }
}

/// A call of `look.lua`.
pub fn look(context: &Context, amount: Amount, attempt: Attempt) -> Call {
    amount.call(context, &LIMIT_LOOK, attempt).channel(Channel::Reads)
}

/// A call of `charge.lua`.
pub fn charge(context: &Context, amount: Amount, attempt: Attempt) -> Call {
    amount.call(context, &LIMIT_CHARGE, attempt)
}

#[derive(Serialize)]
struct RefundArguments<'a> {
    #[serde(flatten)]
    amount: AmountArguments<'a>,
    buckets: Option<&'a [u64]>,
    may_continue: bool,
}

/// A call of `refund.lua`. With `buckets`, it undoes a check's charge.
pub fn refund(
    context: &Context,
    amount: Amount,
    buckets: Option<&[u64]>,
    may_continue: bool,
    attempt: Attempt,
) -> Call {
    let target = &amount.check.target;
    let mut keys = ScriptKeys::of(target, attempt);
    keys.add_optional(target.keys.open_reservations());
    keys.add_optional(target.keys.refundable_charges());
    keys.extend(marker_of(target, amount.key));
    let arguments = RefundArguments { amount: amount.arguments(attempt), buckets, may_continue };
    call(context, target, keys, &LIMIT_REFUND).packed(&arguments)
}

impl<'a> CheckArgument<'a> {
    fn new(Check { target, cost }: &'a Check, attempt: Attempt) -> Self {
        let policy = PolicyArgument::new(target, attempt);
        Self { policy, name: &target.policy.name, cost: COST_MAX.min(*cost) }
    }
}

fn check_arguments<'a>(checks: &[&'a Check], attempt: Attempt) -> Vec<CheckArgument<'a>> {
    checks.iter().map(|check| CheckArgument::new(check, attempt)).collect()
}

fn reservation_keys(context: &Context, Target { keys, .. }: &Target, name: Digest) -> [String; 3] {
    [
        keys.open_reservations(),
        keys.refundable_charges(),
        keys.reservation(&context.namespace, name),
    ]
}

fn marker_of(target: &Target, request: Option<&KeyedRequest>) -> Option<String> {
    request.map(|request| target.keys.marker(request.key))
}

fn call(context: &Context, target: &Target, keys: ScriptKeys, script: &'static Script) -> Call {
    keys.call(context.redis.slot(target.keys.stem()), script).channel(Channel::CheckWrites)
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
