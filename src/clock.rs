//! The time of day, as Redis has it.
//!
//! Redis expires keys, so its clock decides what day it is. This one is set from Redis twice a
//! second and runs on monotonic time in between, so the host's own time of day does not matter.
//! It is still only a good guess: whatever depends on the day has Redis confirm it.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::time::sleep;

/// One is made when a command starts. Its clones are the same clock.
#[derive(Clone)]
pub struct Clock {
    started: Instant,
    /// The time of day at `started`, in Unix microseconds.
    started_at: Arc<AtomicI64>,
}

impl Clock {
    /// It shows the host's time until it is first set.
    pub fn new() -> Self {
        let started_at = AtomicI64::new(Timestamp::now().as_microsecond());
        Self { started: Instant::now(), started_at: Arc::new(started_at) }
    }

    pub fn now(&self) -> Timestamp {
        let now = self.started_at.load(Relaxed) + self.elapsed_microseconds();
        Timestamp::from_microsecond(now).unwrap_or(Timestamp::MAX)
    }

    pub fn set(&self, now: Timestamp) {
        self.started_at.store(now.as_microsecond() - self.elapsed_microseconds(), Relaxed);
    }

    /// `time` may have been worked out on a host whose clock is ahead, so the wait has a limit.
    pub async fn wait_until(&self, time: Timestamp, longest: Duration) {
        if let Ok(wait) = Duration::try_from(time.duration_since(self.now())) {
            sleep(wait.min(longest)).await;
        }
    }

    fn elapsed_microseconds(&self) -> i64 {
        self.started.elapsed().as_micros() as i64
    }
}
