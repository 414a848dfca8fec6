//! Lets callers who ask at the same time share one trip to Redis.

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

/// The last answer, and when it was asked for. It is locked while a question is on its way.
pub struct SharedQuestion<T>(Mutex<Option<(Instant, T)>>);

impl<T: Clone> SharedQuestion<T> {
    pub fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Returns an answer that was asked for no earlier than this call. It runs `question` only if no
    /// other caller has got one meanwhile. `None` if another's question lasts past `deadline`.
    pub async fn ask<E>(
        &self,
        question: impl Future<Output = Result<T, E>>,
        deadline: Instant,
    ) -> Option<Result<T, E>> {
        let called_at = Instant::now();
        let mut last = timeout_at(deadline, self.0.lock()).await.ok()?;
        if let Some((_, answer)) = last.as_ref().filter(|(asked_at, _)| *asked_at >= called_at) {
            return Some(Ok(answer.clone()));
        }
        let asked_at = Instant::now();
        Some(question.await.inspect(|answer| *last = Some((asked_at, answer.clone()))))
    }
}
