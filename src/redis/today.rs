//! Has a script confirm the day that its call was prepared on. `lua/lib/clock.lua` does the check.
//!
//! The day is picked by a clock that can be off, and a call can wait across midnight. Without this,
//! a write could be acknowledged on a day whose key Redis has already expired.

use jiff::Timestamp;
use redis::Value;
use serde::Serialize;
use tokio::time::Instant;

use super::call::{Access, Call};
use super::context::Context;
use super::error::CallError;
use crate::calendar::{Day, Zone};

/// The expected day, in Unix milliseconds. `to` is the first moment of the next day.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct DaySpan {
    from: i64,
    to: i64,
}

impl DaySpan {
    pub fn bounds(self) -> (i64, i64) {
        (self.from, self.to)
    }

    pub fn new(zone: &Zone, day: Day) -> Self {
        let start = |day| zone.start_of(day).as_millisecond();
        Self { from: start(day), to: start(day + 1) }
    }
}

/// Sends the call that `prepare` makes for a time: first for that of `clock`, and then for Redis's
/// own, for as long as the script says that it is another day. Returns the last time too.
pub async fn call_on_its_day(
    Context { redis, clock, .. }: &Context,
    access: Access,
    prepare: impl Fn(Timestamp) -> Call,
    deadline: Instant,
) -> Result<(Value, Timestamp), CallError> {
    let mut now = clock.now();
    loop {
        let reply = redis.call(access, prepare(now), deadline).await?;
        match read_wrong_day(&reply) {
            Some(redis_time) => now = redis_time,
            None => return Ok((reply, now)),
        }
    }
}

/// Redis's time, if the script has replied that it is another day and has written nothing.
pub fn read_wrong_day(reply: &Value) -> Option<Timestamp> {
    match reply.as_sequence()? {
        [Value::BulkString(word), Value::Int(now_ms)] if word == b"wrong_day" => {
            Timestamp::from_millisecond(*now_ms).ok()
        }
        _ => None,
    }
}
