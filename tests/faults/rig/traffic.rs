//! Concurrent callers who note what they were told, so that the store can be checked against it.
//!
//! For every counter, acknowledged <= stored <= acknowledged + unknown. No read on the way may
//! show less than was acknowledged before it began.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::background::in_background;
use super::calendar::Calendar;
use super::expected::{Audit, Expected};
use super::notes::{Counts, Notes};
use super::requests::persist;
use super::updates::{self, FIELDS, Retry, Shape, Update};
use crate::support::{Client, until};

const CALLERS: usize = 6;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(20);

pub struct Traffic {
    pub retry: Retry,
    pub shape: Shape,
    calendar: Option<Calendar>,
    next_key: AtomicU64,
    notes: Mutex<Notes>,
}

impl Traffic {
    pub fn new(retry: Retry) -> Self {
        Self::with(retry, Shape { records: 12, fields: 1, batch_length: 5 }, None)
    }

    /// With a calendar, it also notes on which day each increment was applied.
    pub fn with(retry: Retry, shape: Shape, calendar: Option<Calendar>) -> Self {
        let notes = Mutex::new(Notes::new(shape));
        Self { retry, shape, calendar, next_key: AtomicU64::new(0), notes }
    }

    pub fn id(&self, record: usize) -> String {
        format!("{:?}-{record}", self.retry)
    }

    pub fn counts(&self) -> Counts {
        self.notes.lock().unwrap().counts
    }

    /// Since the call before.
    pub fn take_longest_write(&self) -> Duration {
        std::mem::take(&mut self.notes.lock().unwrap().longest_write)
    }

    pub fn expected(&self, record: usize, field: usize) -> Expected {
        self.notes.lock().unwrap().expected[record][field].clone()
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
        let call = |client: &Client, random: &mut Rng| match random.u8(..5) {
            0 => self.read(client, random),
            1 => self.send_batch(client, random),
            _ => self.send_single(client, random),
        };
        in_background(CALLERS, clients, call, events);
    }

    pub fn wait_for_progress(&self) {
        let goal = self.counts().acknowledged + 40;
        until("increments are acknowledged", || self.counts().acknowledged >= goal);
    }

    pub fn wait_for_failure(&self) {
        let failures = |counts: Counts| counts.refused + counts.unknown;
        let before = failures(self.counts());
        until("an increment fails", || failures(self.counts()) > before);
    }

    /// Checks every total, and adds the violations that the callers met on the way.
    pub fn audit(&self, client: &Client) -> Audit {
        let violations = self.notes.lock().unwrap().violations.clone();
        let mut audit = Audit { stored: 0, violations };
        for record in 0..self.shape.records {
            let id = self.id(record);
            let reply = persist(client, "GET", &format!("/posts/{id}/stats")).ok();
            for (field, name) in FIELDS[..self.shape.fields].iter().enumerate() {
                let total = reply["values"][name].as_u64().unwrap();
                audit.stored += total;
                if let Err(violation) = self.expected(record, field).check_total(total) {
                    audit.violations.push(format!("{id} {name} {violation}"));
                }
            }
        }
        audit
    }

    #[track_caller]
    pub fn assert_correct(&self, client: &Client) {
        let audit = self.audit(client);
        assert!(audit.violations.is_empty(), "{:#?}", audit.violations);
        if self.retry == Retry::WithKey {
            assert_eq!(audit.stored, self.counts().sent);
        }
    }

    fn read(&self, client: &Client, random: &mut Rng) {
        let record = random.usize(..self.shape.records);
        let field = random.usize(..self.shape.fields);
        let least = self.expected(record, field).acknowledged;
        let path = format!("/posts/{}/stats/{}", self.id(record), FIELDS[field]);
        let Ok(reply) = client.try_send("GET", &path, "") else { return };

        let mut notes = self.notes.lock().unwrap();
        notes.counts.reads += 1;
        if reply.status != 503 && reply.json["value"].as_u64().is_none_or(|value| value < least) {
            let violation = format!("after {least} were acknowledged, a read gave {}", reply.text);
            notes.violations.push(violation);
        }
    }

    fn send_single(&self, client: &Client, random: &mut Rng) {
        let field = random.usize(..self.shape.fields);
        let started = Instant::now();
        self.deliver(client, vec![self.new_update(field..field + 1, random)]);
        let longest = &mut self.notes.lock().unwrap().longest_write;
        *longest = started.elapsed().max(*longest);
    }

    fn send_batch(&self, client: &Client, random: &mut Rng) {
        let mut updates = Vec::new();
        for _ in 0..self.shape.batch_length {
            updates.push(self.new_update(0..self.shape.fields, random));
        }
        self.deliver(client, updates);
    }

    fn new_update(&self, fields: Range<usize>, random: &mut Rng) -> Update {
        self.notes.lock().unwrap().counts.sent += fields.len() as u64;
        let record = random.usize(..self.shape.records);
        let key = self.next_key.fetch_add(1, SeqCst);
        let idempotency_key = (self.retry == Retry::WithKey).then(|| key.to_string());
        Update { record, id: self.id(record), fields, idempotency_key }
    }

    fn deliver(&self, client: &Client, mut pending: Vec<Update>) {
        let today = || self.calendar.as_ref().map(Calendar::today);
        let first_day = today();
        until("every update is settled", || {
            let statuses = updates::send(client, &pending);
            let day = first_day.filter(|_| today() == first_day);
            for (update, &status) in std::mem::take(&mut pending).into_iter().zip(&statuses) {
                self.notes.lock().unwrap().record(&update, status, day, self.retry);
                if self.retry != Retry::Never && matches!(status, 503 | 504) {
                    pending.push(update);
                }
            }
            if statuses.iter().any(|&status| status != 200) {
                std::thread::sleep(PAUSE_AFTER_FAILURE);
            }
            pending.is_empty()
        });
    }
}
