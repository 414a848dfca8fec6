//! Concurrent callers who write down what they were told, and the audit of that against the store.
//!
//! For every counter, acknowledged <= stored <= acknowledged + unknown. No read on the way may
//! show less than was acknowledged before it began.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::persist;
use crate::support::{Client, Reply, eventually, until};

const CALLERS: usize = 6;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(5);

/// What a caller does about an increment that was not acknowledged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Habit {
    SendOnce,
    RetryWithKey,
    /// The mistake that the audit has to catch.
    RetryWithoutKey,
}

pub struct Ledger {
    habit: Habit,
    batch_length: usize,
    accounts: Vec<Account>,
    /// Increments that were sent, not counting their repeats.
    sent: AtomicU64,
    /// Replies to increments, repeats included, that were a 503, and that were a 504 or missing.
    refusals: AtomicU64,
    doubts: AtomicU64,
    reads: AtomicU64,
    violations: Mutex<Vec<String>>,
}

#[derive(Default)]
struct Account {
    acknowledged: AtomicU64,
    unknown: AtomicU64,
}

/// Also when the test panics, or its callers would never end.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

impl Ledger {
    pub fn new(habit: Habit) -> Self {
        Self::sized(habit, 12, 5)
    }

    pub fn sized(habit: Habit, counters: usize, batch_length: usize) -> Self {
        Self {
            habit,
            batch_length,
            accounts: (0..counters).map(|_| Account::default()).collect(),
            sent: AtomicU64::new(0),
            refusals: AtomicU64::new(0),
            doubts: AtomicU64::new(0),
            reads: AtomicU64::new(0),
            violations: Mutex::default(),
        }
    }

    /// The id of a counter's post.
    pub fn id(&self, counter: usize) -> String {
        format!("{:?}-{counter}", self.habit)
    }

    /// Keeps up increments, batches and reads from before `events` until some time after.
    pub fn under_load(&self, clients: &[&Client], events: impl FnOnce()) {
        self.until_the_end_of(clients, || {
            self.wait_for_progress();
            events();
            self.wait_for_progress();
        });
    }

    /// For `events` after which there may be no service left.
    pub fn until_the_end_of(&self, clients: &[&Client], events: impl FnOnce()) {
        let stop = &AtomicBool::new(false);
        std::thread::scope(|scope| {
            let _stop = StopOnDrop(stop);
            for (seed, client) in (0..).zip(clients.iter().cycle().take(CALLERS)) {
                let mut random = Rng::with_seed(seed);
                scope.spawn(move || {
                    while !stop.load(SeqCst) {
                        match random.u8(..5) {
                            0 => self.read(client, random.usize(..self.accounts.len())),
                            1 => self.increment(client, self.batch_length, &mut random),
                            _ => self.increment(client, 1, &mut random),
                        }
                    }
                });
            }
            events();
        });
    }

    pub fn wait_for_progress(&self) {
        let goal = self.acknowledged() + 40;
        until("increments are acknowledged", || self.acknowledged() >= goal);
    }

    pub fn wait_for_failure(&self) {
        let before = self.refusals() + self.doubts();
        until("an increment fails", || self.refusals() + self.doubts() > before);
    }

    pub fn sent(&self) -> u64 {
        self.sent.load(SeqCst)
    }

    pub fn acknowledged(&self) -> u64 {
        self.accounts.iter().map(|account| account.acknowledged.load(SeqCst)).sum()
    }

    pub fn refusals(&self) -> u64 {
        self.refusals.load(SeqCst)
    }

    pub fn doubts(&self) -> u64 {
        self.doubts.load(SeqCst)
    }

    pub fn reads(&self) -> u64 {
        self.reads.load(SeqCst)
    }

    /// The sum of the stored counters, and every breach of the promise.
    pub fn audit(&self, client: &Client) -> (u64, Vec<String>) {
        let (mut sum, mut violations) = (0, self.violations.lock().unwrap().clone());
        for (counter, account) in self.accounts.iter().enumerate() {
            let stored =
                persist(client, "GET", &self.path(counter)).ok()["value"].as_u64().unwrap();
            let (least, unknown) =
                (account.acknowledged.load(SeqCst), account.unknown.load(SeqCst));
            if !(least..=least + unknown).contains(&stored) {
                let id = self.id(counter);
                violations
                    .push(format!("{id} holds {stored}: {least} acknowledged, {unknown} unknown"));
            }
            sum += stored;
        }
        (sum, violations)
    }

    #[track_caller]
    pub fn assert_balanced(&self, client: &Client) {
        let (stored, violations) = self.audit(client);
        assert!(violations.is_empty(), "{violations:#?}");
        if self.habit == Habit::RetryWithKey {
            assert_eq!(stored, self.sent());
        }
    }

    fn path(&self, counter: usize) -> String {
        format!("/posts/{}/stats/views", self.id(counter))
    }

    fn read(&self, client: &Client, counter: usize) {
        let least = self.accounts[counter].acknowledged.load(SeqCst);
        let Ok(reply) = client.try_send("GET", &self.path(counter), "") else { return };
        self.reads.fetch_add(1, SeqCst);
        if reply.status != 503 && reply.json["value"].as_u64().is_none_or(|value| value < least) {
            self.violation(format!("after {least} were acknowledged, a read gave {}", reply.text));
        }
    }

    /// An increment is its counter, and a number of its own that serves as its key.
    fn increment(&self, client: &Client, count: usize, random: &mut Rng) {
        let new = |_| (random.usize(..self.accounts.len()), self.sent.fetch_add(1, SeqCst));
        let mut open: Vec<_> = (0..count).map(new).collect();
        eventually("every increment is settled", || {
            let mut statuses = self.send(client, &open).into_iter();
            let mut failed = false;
            open.retain(|&(counter, _)| {
                let status = statuses.next().expect("each increment has a result");
                failed |= status != 200;
                !self.settle(&self.accounts[counter], status)
            });
            if failed {
                std::thread::sleep(PAUSE_AFTER_FAILURE);
            }
            open.is_empty().then_some(())
        });
    }

    /// A status for each increment. Getting no reply counts as a 504.
    fn send(&self, client: &Client, increments: &[(usize, u64)]) -> Vec<u64> {
        let key = |number: u64| (self.habit == Habit::RetryWithKey).then(|| number.to_string());
        let reply = if let &[(counter, number)] = increments {
            let keyed = key(number).map(|key| client.with("idempotency-key", &key));
            let path = format!("{}:incr", self.path(counter));
            keyed.as_ref().unwrap_or(client).try_send("POST", &path, "")
        } else {
            let updates = increments.iter().map(|&(counter, number)| {
                json!({ "id": self.id(counter), "incr": { "views": 1 }, "idempotency_key": key(number) })
            });
            let body = json!({ "updates": updates.collect::<Value>() });
            client.try_send("POST", "/posts/stats:batchUpdate", body)
        };
        match reply {
            Ok(Reply { json, status, .. }) => match json["results"].as_array() {
                Some(results) => results.iter().map(|it| it["status"].as_u64().unwrap()).collect(),
                None => vec![status.into(); increments.len()],
            },
            Err(_) => vec![504; increments.len()],
        }
    }

    /// False if the increment has to be sent again.
    fn settle(&self, account: &Account, status: u64) -> bool {
        let once = self.habit == Habit::SendOnce;
        match status {
            200 => _ = account.acknowledged.fetch_add(1, SeqCst),
            503 => _ = self.refusals.fetch_add(1, SeqCst),
            504 => {
                self.doubts.fetch_add(1, SeqCst);
                account.unknown.fetch_add(once.into(), SeqCst);
            }
            _ => self.violation(format!("an increment got a {status}")),
        }
        once || !matches!(status, 503 | 504)
    }

    fn violation(&self, text: String) {
        self.violations.lock().unwrap().push(text);
    }
}
