//! When an operation has to end.

use std::time::Duration;

use tokio::time::Instant;

use crate::store::pace::Pace;

/// One part in this many of a timeout is kept for writing the reply.
const REPLY_SHARE: u32 = 32;

/// The deadline for work whose reply is due within `timeout` of `start`.
pub fn deadline_after(start: Instant, timeout: Duration) -> Instant {
    start + timeout - timeout / REPLY_SHARE
}

/// Each step of a query has the time of an ordinary request, and the whole has `query_timeout`.
pub(super) fn query_pace(deadline: Instant, query_timeout: Duration) -> Pace {
    let now = Instant::now();
    let end = deadline.max(deadline_after(now, query_timeout));
    Pace::new(deadline.saturating_duration_since(now), end)
}
