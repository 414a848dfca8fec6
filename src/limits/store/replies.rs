//! The replies of each script.

use std::time::Duration;

use jiff::Timestamp;
use redis::Value;

use super::calls::Check;
use super::target::{LimiterState, Target, WindowState};
use crate::limits::evaluation::{Evaluation, Usage, Verdict};
use crate::limits::policy::Policy;
use crate::limits::window::{PeriodUsage, Span};
use crate::redis::{Cause, Result, StoreError, Unreadable, parse};
use crate::telemetry::Throttle;

/// How many items of a reply describe one window's [`Usage`].
const USAGE_ITEMS: usize = 5;

/// What a script did with a run of equal hits.
pub struct RunReport {
    /// How many hits were charged. They are the first of the run.
    pub charged: u32,
    /// The windows after those charges, and the verdict on the rest of the run.
    pub evaluation: Evaluation,
}

impl RunReport {
    /// The evaluation of the hit at `index` in the run, as if the later ones had not come yet.
    pub fn evaluation_of(&self, index: u32, cost: u64) -> Evaluation {
        let mut evaluation = self.evaluation.clone();
        if index < self.charged {
            let charged_later = self.charged - index - 1;
            evaluation.verdict = Verdict::Admitted;
            for usage in &mut evaluation.windows {
                usage.used -= u64::from(charged_later) * cost;
            }
        }
        evaluation
    }
}

pub enum RunReply {
    Decided(RunReport),
    /// One of the limiter's keys holds something that tallybit did not write.
    Unreadable,
    NeedsEveryDate,
}

/// Reads the reply of `hit.lua` for one run. Returns `None` if it has an unexpected form.
pub fn run(target: &Target, hit_count: u32, reply: Value) -> Option<RunReply> {
    match reply {
        Value::Int(number) => decode_fast_hit(target, hit_count, number).map(RunReply::Decided),
        _ if is_unreadable(&reply) => Some(RunReply::Unreadable),
        _ if needs_every_date(&reply) => Some(RunReply::NeedsEveryDate),
        _ => decode_report(&target.policy, &reply).map(RunReply::Decided),
    }
}

pub fn needs_every_date(reply: &Value) -> bool {
    is_word(reply, b"needs_every_date")
}

/// The answer to a request that may have an idempotency key.
pub struct Receipt<T> {
    pub value: T,
    /// Whether it is the remembered answer to an earlier copy of the request.
    pub is_replayed: bool,
}

impl<T> Receipt<T> {
    pub fn new(value: T) -> Self {
        Self { value, is_replayed: false }
    }
}

/// The idempotency key was used for another request. Nothing has changed.
#[derive(Clone, Copy)]
pub struct Mismatch;

pub type Keyed<T> = Result<Receipt<T>, Mismatch>;

/// Reads a reply that may be one of `lua/limits/once.lua`.
pub fn keyed<T>(reply: Value, read: impl FnOnce(Value) -> Result<T>) -> Result<Keyed<T>> {
    match reply.as_sequence() {
        _ if is_word(&reply, b"mismatch") => Ok(Err(Mismatch)),
        Some([Value::BulkString(word), first]) if word == b"replayed" => {
            Ok(Ok(Receipt { value: read(first.clone())?, is_replayed: true }))
        }
        _ => Ok(Ok(Receipt::new(read(reply)?))),
    }
}

pub struct CheckedHit {
    pub report: RunReport,
    /// The bucket that was filling in each window, which is where a charge went.
    pub buckets: Vec<u64>,
    pub marker: Marker,
}

/// Whether a check's result is remembered for its idempotency key.
#[derive(Clone, Copy, PartialEq)]
pub enum Marker {
    None,
    New,
    Replayed,
}

/// Why `check.lua` has decided nothing for a request with an idempotency key.
#[derive(Clone)]
pub enum Conflict {
    Mismatch,
    /// An earlier copy has opened the reservation that is made from this seed.
    OtherSeed(String),
}

/// Reads the reply of `check.lua`, which has an entry for each of `checks`.
pub fn check(checks: &[&Check], reply: Value) -> Result<Result<Vec<CheckedHit>, Conflict>> {
    read(reply, |reply| match reply.as_sequence()? {
        [Value::BulkString(word)] if word == b"mismatch" => Some(Err(Conflict::Mismatch)),
        [Value::BulkString(word), seed] if word == b"other_seed" => {
            Some(Err(Conflict::OtherSeed(parse(seed.clone()).ok()?)))
        }
        _ => decode_checked(checks, reply).map(Ok),
    })
}

/// Reads the reply of `look.lua`.
pub fn look(policy: &Policy, reply: Value) -> Result<Evaluation> {
    read(reply, |reply| Some(decode_report(policy, &reply)?.evaluation))
}

/// Whether `refund.lua` has refunded nothing yet, and has to be called again.
pub fn is_busy(reply: &Value) -> bool {
    is_word(reply, b"busy")
}

/// Reads the reply of `read.lua`, `charge.lua` or `refund.lua`.
pub fn state(policy: &Policy, reply: Value) -> Result<LimiterState> {
    read(reply, |reply| decode_state(policy, reply))
}

/// Reads the reply of a script that has nothing to tell.
pub fn done(reply: Value) -> Result<()> {
    read(reply, |reply| is_word(&reply, b"done").then_some(()))
}

/// What `settle.lua` found of a reservation.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// It was open, and so has been settled, cancelled or renewed.
    Open {
        expires: Timestamp,
    },
    Settled,
    /// Its time is over, or it never was.
    Unknown,
    /// Its time ran out after only some of its slots were settled.
    PartlySettled,
}

pub fn standing(reply: Value) -> Result<Standing> {
    read(reply, |reply| match reply.as_sequence()? {
        [Value::BulkString(word), Value::Int(expires)] if word == b"done" => {
            Some(Standing::Open { expires: Timestamp::from_millisecond(*expires).ok()? })
        }
        [Value::BulkString(word)] if word == b"settled" => Some(Standing::Settled),
        [Value::BulkString(word)] if word == b"unknown" => Some(Standing::Unknown),
        _ => None,
    })
}

fn read<T>(reply: Value, decode: impl FnOnce(Value) -> Option<T>) -> Result<T> {
    if is_unreadable(&reply) {
        return Err(Unreadable::Malformed.into());
    }
    decode(reply).ok_or(StoreError::outcome_unknown(Cause::UnexpectedReply))
}

fn is_unreadable(reply: &Value) -> bool {
    is_word(reply, b"unreadable")
}

fn is_word(reply: &Value, wanted: &[u8]) -> bool {
    matches!(reply.as_sequence(), Some([Value::BulkString(word)]) if word == wanted)
}

/// Decodes the integer that says that a whole run was admitted to a policy's only window. Its
/// encoder is the last line of `lua/limits/fast_hit.lua`.
fn decode_fast_hit(target: &Target, hit_count: u32, number: i64) -> Option<RunReport> {
    let window = target.plan.windows(&target.policy).next()?;
    let Span::Sliding { seconds } = window.span else { return None };
    let windows = vec![Usage {
        span: window.span,
        seconds: Some(seconds),
        limit: window.limit,
        used: (number >> 32) as u64,
        frees_in: milliseconds(number & 0xFFFF_FFFF),
    }];
    let tier = target.plan.tier_name(&target.policy).map(str::to_owned);
    let evaluation = Evaluation { verdict: Verdict::Admitted, tier, windows };
    Some(RunReport { charged: hit_count, evaluation })
}

/// Decodes what `limiter.report` in `lua/limits/limiter.lua` gives.
fn decode_report(policy: &Policy, reply: &Value) -> Option<RunReport> {
    let [
        Value::BulkString(word),
        Value::Int(charged),
        Value::Int(wait_ms),
        Value::Int(slowest_number),
        tier,
        lost_tier,
        usages @ ..,
    ] = reply.as_sequence()?
    else {
        return None;
    };
    let windows: Vec<_> = usages.chunks(USAGE_ITEMS).map(decode_usage).collect::<Option<_>>()?;
    let retry_after = milliseconds(*wait_ms);
    let verdict = match word.as_slice() {
        b"admitted" => Verdict::Admitted,
        b"deferred" => {
            let slowest = windows.get(usize::try_from(slowest_number - 1).ok()?)?.span;
            Verdict::Deferred { retry_after, slowest }
        }
        b"blocked" => Verdict::Blocked { retry_after },
        b"too_many_open" => Verdict::TooManyOpen { retry_after },
        b"never" => Verdict::NeverFits,
        _ => return None,
    };
    let evaluation = Evaluation { verdict, tier: decode_tier(policy, tier, lost_tier), windows };
    Some(RunReport { charged: *charged as u32, evaluation })
}

fn decode_usage(items: &[Value]) -> Option<Usage> {
    let [name, Value::Int(seconds), Value::Int(limit), Value::Int(used), Value::Int(frees_in_ms)] =
        items
    else {
        return None;
    };
    let span = match name {
        Value::Int(seconds) => Span::Sliding { seconds: *seconds as u32 },
        other => Span::named(text(other)?)?,
    };
    Some(Usage {
        span,
        seconds: (span != Span::Concurrent).then_some(*seconds as u32),
        limit: *limit as u64,
        used: *used as u64,
        frees_in: milliseconds(*frees_in_ms),
    })
}

/// Returns the tier in force. A plan whose tier the policy has lost is logged.
fn decode_tier(policy: &Policy, tier: &Value, lost_tier: &Value) -> Option<String> {
    static THROTTLE: Throttle = Throttle::new(1);

    if let Some(tier) = text(lost_tier)
        && THROTTLE.admit().is_some()
    {
        tracing::warn!(
            policy = policy.name,
            tier,
            "an id's plan names a tier that its policy lacks, so the policy's own limits apply"
        );
    }
    text(tier).map(str::to_owned)
}

/// `None` if it is empty.
fn text(value: &Value) -> Option<&str> {
    let Value::BulkString(bytes) = value else { return None };
    str::from_utf8(bytes).ok().filter(|text| !text.is_empty())
}

fn decode_checked(checks: &[&Check], reply: Value) -> Option<Vec<CheckedHit>> {
    let (word, entries): (String, Vec<Value>) = parse(reply).ok()?;
    if word != "checked" || entries.len() != checks.len() {
        return None;
    }
    let mut checked_hits = Vec::with_capacity(checks.len());
    for (check, entry) in checks.iter().zip(entries) {
        let (report, buckets, marker): (Value, Vec<u64>, Value) = parse(entry).ok()?;
        let report = decode_report(&check.target.policy, &report)?;
        let marker = match text(&marker) {
            None => Marker::None,
            Some("new") => Marker::New,
            Some(_) => Marker::Replayed,
        };
        checked_hits.push(CheckedHit { report, buckets, marker });
    }
    Some(checked_hits)
}

/// Decodes what `limiter.describe` in `lua/limits/limiter.lua` gives.
fn decode_state(policy: &Policy, reply: Value) -> Option<LimiterState> {
    let (word, blocked_ms, tier, lost_tier, windows): (String, u64, Value, Value, Vec<Value>) =
        parse(reply).ok()?;
    let windows = windows.iter().map(decode_window).collect::<Option<_>>()?;
    let tier = decode_tier(policy, &tier, &lost_tier);
    (word == "state").then_some(LimiterState { blocked_ms, tier, windows })
}

fn decode_window(window: &Value) -> Option<WindowState> {
    let (usage, rest) = window.as_sequence()?.split_at_checked(USAGE_ITEMS)?;
    let Usage { span, seconds, limit, used, frees_in } = decode_usage(usage)?;
    let [buckets, Value::Int(ends_ms), past] = rest else { return None };
    let past = past.as_sequence()?.iter().map(|period| {
        let (from, to, used) = parse(period.clone()).ok()?;
        PeriodUsage::from_milliseconds(from, to, used)
    });
    Some(WindowState {
        span,
        seconds,
        limit,
        used,
        frees_in,
        buckets: parse(buckets.clone()).ok()?,
        resets_at: Timestamp::from_millisecond(*ends_ms).ok().filter(|_| *ends_ms != 0),
        past: past.collect::<Option<_>>()?,
    })
}

fn milliseconds(number: i64) -> Duration {
    Duration::from_millis(number.try_into().unwrap_or(0))
}
