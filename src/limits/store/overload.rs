//! Tells the service's own backlog from a Redis that has stopped answering.
//!
//! Either can fill the queue or use up a hit's time, but a limit may fail open only for Redis.

use std::time::Duration;

use tokio::time::Instant;

use super::keys::LimiterKeys;
use crate::budget::Permit;
use crate::limits::policy::Hit;
use crate::redis::{CallError, Cause, Namespace, Redis, StoreError, Workload};

/// A queue that has had no room for this long is not moving, however long the deadline is.
const WAIT_MAX: Duration = Duration::from_secs(1);

/// A full queue does not say whether Redis has failed, so hits that may fail open wait to find out.
/// They keep half their time for Redis. Other hits are refused at once.
pub async fn admit(
    redis: &Redis,
    hits: &[Hit],
    operations: usize,
    deadline: Instant,
) -> Result<Permit, CallError> {
    if !hits.iter().all(|hit| hit.limiter.policy.fail_open || hit.limiter.policy.shadow) {
        return redis.admit(Workload::Checks, operations);
    }
    let time_left = deadline.saturating_duration_since(Instant::now());
    redis.admit_within(Workload::Checks, operations, WAIT_MAX.min(time_left / 2)).await
}

/// Renames a timeout as an overload if Redis kept answering others. The proof is a write that both
/// left and came back in the second half of the wait, which a stalled or slow Redis cannot give.
/// If no request's write gets through, that of `redis/probe.rs` does.
pub fn attribute_timeout(
    redis: &Redis,
    namespace: &Namespace,
    hits: &[Hit],
    start: Instant,
    error: StoreError,
) -> StoreError {
    let StoreError::Redis(failure) = &error else { return error };
    if !matches!(failure.cause(), Cause::Timeout) {
        return error;
    }
    let halfway = start + start.elapsed() / 2;
    let mut slots =
        hits.iter().map(|hit| redis.slot(LimiterKeys::new(namespace, &hit.limiter).stem()));
    if !slots.all(|slot| redis.has_answered_write_sent_after(slot, halfway)) {
        return error;
    }
    StoreError::Redis(failure.clone().into_overloaded())
}
