//! The deadlines of work that takes many trips to Redis.

use std::time::Duration;

use tokio::time::Instant;

/// Long work may take its time while Redis answers, and ends as soon as a short request would when
/// Redis does not.
#[derive(Clone, Copy)]
pub struct Pace {
    /// For each trip.
    step: Duration,
    end: Option<Instant>,
}

impl Pace {
    pub fn new(step: Duration, end: Instant) -> Self {
        Self { step, end: Some(end) }
    }

    pub fn endless(step: Duration) -> Self {
        Self { step, end: None }
    }

    /// One trip may take all the time.
    pub fn until(end: Instant) -> Self {
        Self::new(end.saturating_duration_since(Instant::now()), end)
    }

    pub fn next_deadline(self) -> Instant {
        let step_end = Instant::now() + self.step;
        self.end.map_or(step_end, |end| end.min(step_end))
    }
}
