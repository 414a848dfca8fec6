//! Bounds what may be in progress at once: operations, bytes, queries or connections.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use crate::bounds::{QUERIES_RUNNING_MAX, QUERIES_WAITING_MAX};

/// A query waits this long for its turn, which lets a dashboard's burst of queries clear.
const QUERY_WAIT_MAX: Duration = Duration::from_secs(2);

/// A part of a budget. Dropping it gives that part back.
pub type Permit = tokio::sync::OwnedSemaphorePermit;

/// A fixed amount of something. Whoever asks for more than the whole gets the whole.
pub struct Budget {
    capacity: usize,
    free: Arc<Semaphore>,
}

impl Budget {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, free: Arc::new(Semaphore::new(capacity)) }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn used(&self) -> usize {
        self.capacity - self.free.available_permits()
    }

    /// `None` unless that much is free now.
    pub fn try_take(&self, amount: usize) -> Option<Permit> {
        Arc::clone(&self.free).try_acquire_many_owned(self.permits(amount)).ok()
    }

    /// Waits until that much is free. Callers are served in order of arrival.
    pub async fn take(&self, amount: usize) -> Permit {
        let permit = Arc::clone(&self.free).acquire_many_owned(self.permits(amount)).await;
        permit.expect("the semaphore is never closed")
    }

    /// As [`Self::take`], but gives up after `wait`.
    pub async fn take_within(&self, amount: usize, wait: Duration) -> Option<Permit> {
        timeout(wait, self.take(amount)).await.ok()
    }

    fn permits(&self, amount: usize) -> u32 {
        amount.min(self.capacity) as u32
    }
}

/// Lets a few long reads run at once, and a bounded number wait for their turn.
pub struct QueryQueue {
    running: Budget,
    waiting: Budget,
}

impl QueryQueue {
    pub fn new() -> Self {
        Self {
            running: Budget::new(QUERIES_RUNNING_MAX),
            waiting: Budget::new(QUERIES_WAITING_MAX),
        }
    }

    /// The query counts as running until the permit is dropped. `None` if its turn did not come.
    pub async fn admit(&self, deadline: Instant) -> Option<Permit> {
        let _waiting = self.waiting.try_take(1)?;
        let time_left = deadline.saturating_duration_since(Instant::now());
        self.running.take_within(1, time_left.min(QUERY_WAIT_MAX)).await
    }
}
