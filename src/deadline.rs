//! When work has to end.

use std::time::Duration;

use tokio::time::Instant;

/// One part in this many of a timeout is kept for writing the reply.
const REPLY_SHARE: u32 = 32;

/// How long a request's work may take. The time starts once the request's body has arrived.
/// Otherwise a caller could send a body late, and so make a healthy Redis seem to time out.
#[derive(Clone, Copy)]
pub struct Timeouts {
    pub request: Duration,
    /// For audience queries and reads across records.
    pub query: Duration,
}

impl Timeouts {
    /// For an ordinary request whose work starts now.
    pub fn deadline(self) -> Instant {
        deadline_after(self.request)
    }

    pub fn query_deadline(self) -> Instant {
        deadline_after(self.query)
    }

    /// Each step of a query has the time of an ordinary request, and the whole has that of a query.
    pub fn query_pace(self) -> Pace {
        Pace::new(time_for_work(self.request), self.deadline().max(self.query_deadline()))
    }
}

/// The deadline for work that starts now, and whose reply is due within `timeout`.
pub fn deadline_after(timeout: Duration) -> Instant {
    Instant::now() + time_for_work(timeout)
}

fn time_for_work(timeout: Duration) -> Duration {
    timeout - timeout / REPLY_SHARE
}

/// Long work may take its time while Redis answers, and ends as soon as a short request would when
/// Redis does not.
#[derive(Clone, Copy)]
pub struct Pace {
    /// For each trip.
    step: Duration,
    end: Option<Instant>,
}

impl Pace {
    fn new(step: Duration, end: Instant) -> Self {
        Self { step, end: Some(end) }
    }

    pub fn endless(step: Duration) -> Self {
        Self { step, end: None }
    }

    pub fn next_deadline(self) -> Instant {
        let step_end = Instant::now() + self.step;
        self.end.map_or(step_end, |end| end.min(step_end))
    }
}
