//! Bounds how many queries run at once, and how many wait to.

use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use crate::domain::bounds::{QUERIES_RUNNING_MAX, QUERIES_WAITING_MAX};
use crate::redis::Cause;

/// This is long enough for a dashboard's burst of queries to clear.
const WAIT_MAX: Duration = Duration::from_secs(2);

pub struct QueryQueue {
    running: Semaphore,
    waiting: Semaphore,
}

impl QueryQueue {
    pub fn new() -> Self {
        Self {
            running: Semaphore::new(QUERIES_RUNNING_MAX),
            waiting: Semaphore::new(QUERIES_WAITING_MAX),
        }
    }

    /// Waits until a query may run. It counts as running until the permit is dropped.
    pub async fn admit(&self, deadline: Instant) -> Result<SemaphorePermit<'_>, Cause> {
        let _waiting = self.waiting.try_acquire().map_err(|_| Cause::Overloaded)?;
        let wait_until = deadline.min(Instant::now() + WAIT_MAX);
        match timeout_at(wait_until, self.running.acquire()).await {
            Ok(Ok(permit)) => Ok(permit),
            _ => Err(Cause::Overloaded),
        }
    }
}
