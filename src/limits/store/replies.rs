//! The replies of each script.

use std::time::Duration;

use jiff::Timestamp;
use redis::Value;

use super::calls::Check;
use super::target::{LimiterState, Target, WindowState};
use crate::limits::evaluation::{Evaluation, Usage, Verdict};
use crate::limits::window::Span;
use crate::redis::{Cause, Result, StoreError, Unreadable, parse};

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
}

/// Reads the reply of `hit.lua` for one run. Returns `None` if it has an unexpected form.
pub fn run(target: &Target, hit_count: u32, reply: Value, now: Timestamp) -> Option<RunReply> {
    match reply {
        Value::Int(number) => decode_fast_hit(target, hit_count, number).map(RunReply::Decided),
        _ if is_unreadable(&reply) => Some(RunReply::Unreadable),
        _ => decode_report(target, &reply, now).map(RunReply::Decided),
    }
}

pub struct CheckedHit {
    pub report: RunReport,
    /// The bucket that was filling in each window, which is where a charge went.
    pub buckets: Vec<u64>,
}

/// Reads the reply of `check.lua`, which has an entry for each of `checks`.
pub fn check(checks: &[&Check], reply: Value, now: Timestamp) -> Result<Vec<CheckedHit>> {
    read(reply, |reply| decode_checked(checks, reply, now))
}

/// Reads the reply of `look.lua`.
pub fn look(target: &Target, reply: Value, now: Timestamp) -> Result<Evaluation> {
    read(reply, |reply| Some(decode_report(target, &reply, now)?.evaluation))
}

/// Whether `refund.lua` has refunded nothing yet, and has to be called again.
pub fn is_busy(reply: &Value) -> bool {
    is_word(reply, b"busy")
}

/// Reads the reply of `read.lua`, `charge.lua` or `refund.lua`.
pub fn state(target: &Target, reply: Value, now: Timestamp) -> Result<LimiterState> {
    read(reply, |reply| decode_state(target, reply, now))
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
    let evaluation = Evaluation { verdict: Verdict::Admitted, windows };
    Some(RunReport { charged: hit_count, evaluation })
}

/// Decodes what `limiter.report` in `lua/limits/limiter.lua` gives.
fn decode_report(target: &Target, reply: &Value, now: Timestamp) -> Option<RunReport> {
    let [
        Value::BulkString(word),
        Value::Int(charged),
        Value::Int(wait_ms),
        Value::Int(slowest_number),
        usages @ ..,
    ] = reply.as_sequence()?
    else {
        return None;
    };
    let policy = &target.policy;
    let retry_after = milliseconds(*wait_ms);
    let verdict = match word.as_slice() {
        b"admitted" => Verdict::Admitted,
        b"deferred" => {
            let slowest = policy.windows.get(usize::try_from(slowest_number - 1).ok()?)?.span;
            Verdict::Deferred { retry_after, slowest }
        }
        b"blocked" => Verdict::Blocked { retry_after },
        b"too_many_open" => Verdict::TooManyOpen { retry_after },
        b"never" => Verdict::NeverFits,
        _ => return None,
    };
    let mut usages = usages.chunks(3);
    let mut windows = Vec::with_capacity(policy.windows.len());
    for window in &policy.windows {
        let &[Value::Int(limit), Value::Int(used), Value::Int(frees_in_ms)] = usages.next()? else {
            return None;
        };
        windows.push(Usage {
            span: window.span,
            seconds: target.seconds(window.span, now),
            limit: limit as u64,
            used: used as u64,
            frees_in: milliseconds(frees_in_ms),
        });
    }
    Some(RunReport { charged: *charged as u32, evaluation: Evaluation { verdict, windows } })
}

fn decode_checked(checks: &[&Check], reply: Value, now: Timestamp) -> Option<Vec<CheckedHit>> {
    let (word, entries): (String, Vec<Value>) = parse(reply).ok()?;
    if word != "checked" || entries.len() != checks.len() {
        return None;
    }
    let mut checked_hits = Vec::with_capacity(checks.len());
    for (check, entry) in checks.iter().zip(entries) {
        let (report, buckets): (Value, Vec<u64>) = parse(entry).ok()?;
        let report = decode_report(&check.target, &report, now)?;
        checked_hits.push(CheckedHit { report, buckets });
    }
    Some(checked_hits)
}

/// Decodes what `limiter.describe` in `lua/limits/limiter.lua` gives.
fn decode_state(target: &Target, reply: Value, now: Timestamp) -> Option<LimiterState> {
    let (word, blocked_ms, entries): (String, u64, Vec<Value>) = parse(reply).ok()?;
    if word != "state" {
        return None;
    }
    let mut windows = Vec::with_capacity(entries.len());
    for (window, entry) in target.policy.windows.iter().zip(entries) {
        let span = window.span;
        let (limit, used, frees_in_ms, buckets, ends_ms): (_, _, _, _, i64) = parse(entry).ok()?;
        let resets_at = Timestamp::from_millisecond(ends_ms).ok().filter(|_| ends_ms != 0);
        let seconds = target.seconds(span, now);
        let frees_in = milliseconds(frees_in_ms);
        windows.push(WindowState { span, seconds, limit, used, frees_in, buckets, resets_at });
    }
    Some(LimiterState { blocked_ms, windows })
}

fn milliseconds(number: i64) -> Duration {
    Duration::from_millis(number.try_into().unwrap_or(0))
}
