//! Sends notes to Redis off the request's path, for the lists that operators read.
//!
//! No answer depends on such a list. So taking a note never waits or fails, and notes that Redis does
//! not take are dropped, which keeps an outage from piling them up.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::mem;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use super::call::Access;
use super::channel::Channel;
use super::client::Redis;
use super::context::Context;

const SEND_TIMEOUT: Duration = Duration::from_secs(1);

/// The notes for one kind of list that have not been sent yet.
pub trait Notes: Default + Send + 'static {
    /// The least time between two sendings. Notes gather meanwhile.
    const PAUSE: Duration;

    fn send(self, outbox: &Outbox<Self>, deadline: Instant) -> impl Future<Output = ()> + Send;
}

pub struct Outbox<N> {
    pub context: Context,
    unsent: Mutex<N>,
    has_notes: Notify,
    /// Held while notes are on their way, so that a flush also waits for those.
    sending: tokio::sync::Mutex<()>,
}

impl<N: Notes> Outbox<N> {
    /// Starts the task that sends the notes.
    pub fn start(context: &Context) -> Arc<Self> {
        let outbox = Arc::new(Self {
            context: context.clone(),
            unsent: Mutex::default(),
            has_notes: Notify::new(),
            sending: tokio::sync::Mutex::default(),
        });
        tokio::spawn(Arc::clone(&outbox).keep_sending());
        outbox
    }

    pub fn note(&self, add: impl FnOnce(&mut N)) {
        add(&mut self.unsent());
        self.has_notes.notify_one();
    }

    /// Sends every note so far, as before a listing or at the end of the process.
    pub async fn flush(&self, deadline: Instant) {
        let Ok(_turn) = timeout_at(deadline, self.sending.lock()).await else { return };
        let notes = mem::take(&mut *self.unsent());
        notes.send(self, deadline).await;
    }

    async fn keep_sending(self: Arc<Self>) {
        loop {
            self.has_notes.notified().await;
            self.flush(Instant::now() + SEND_TIMEOUT).await;
            sleep(N::PAUSE).await;
        }
    }

    fn unsent(&self) -> std::sync::MutexGuard<'_, N> {
        self.unsent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Notes for Sorted Sets that keep only their `LENGTH` latest members. A score is a time.
#[derive(Default)]
pub struct LatestMembers<const LENGTH: usize> {
    scores_by_key: HashMap<String, HashMap<String, i64>>,
}

impl<const LENGTH: usize> LatestMembers<LENGTH> {
    pub fn add(&mut self, key: String, member: String, score: i64) {
        let scores = self.scores_by_key.entry(key).or_default();
        scores.insert(member, score);
        if scores.len() > 2 * LENGTH {
            let mut latest_first: Vec<_> = scores.drain().collect();
            latest_first.sort_unstable_by_key(|&(_, score)| Reverse(score));
            scores.extend(latest_first.into_iter().take(LENGTH));
        }
    }

    /// Each set then lives for `ttl`, and loses any members up to the score `expired`.
    pub async fn send(self, redis: &Redis, ttl: Duration, expired: Option<i64>, deadline: Instant) {
        let mut calls = Vec::new();
        for (key, scores) in self.scores_by_key {
            // The listings use this channel too, so a later one cannot overtake these writes.
            let command = |name| redis.command(name, &key).channel(Channel::BulkReads);
            let scored: Vec<_> =
                scores.into_iter().map(|(member, score)| (score, member)).collect();
            calls.push(command("ZADD").arg("GT").arg(scored));
            calls.push(command("EXPIRE").arg(ttl.as_secs()));
            calls.push(command("ZREMRANGEBYRANK").arg(0).arg(-1 - LENGTH as i64));
            calls.extend(expired.map(|score| command("ZREMRANGEBYSCORE").arg("-inf").arg(score)));
        }
        redis.run(Access::RepeatableWrite, calls, deadline).await;
    }
}
