//! Counts each policy's open and expired reservations, for the metrics.
//!
//! A reservation's own keys expire unseen, and are spread over the slots. So instances also report
//! to one list for each policy, off the request's path. No limit depends on it.

use std::collections::HashMap;
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::domain::digest::Digest;
use crate::redis::{Access, Call, Workload, parse};
use crate::store::context::Context;
use crate::store::error::Result;
use crate::store::scripts::LIMIT_TALLY;
use crate::telemetry::PolicyMeters;

/// The script allows a second for a report to arrive.
const PAUSE: Duration = Duration::from_millis(250);
const WRITE_TIMEOUT: Duration = Duration::from_secs(1);
/// A call with this many reports takes Redis about half a millisecond.
const REPORTS_PER_CALL: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    Opened { expires: Timestamp },
    Renewed { expires: Timestamp },
    Settled,
}

type Reports = HashMap<Digest, Event>;

pub struct Tally {
    context: Context,
    /// By policy. One that has no reports is here for as long as its list has names.
    unsent: Mutex<HashMap<String, Reports>>,
}

impl Tally {
    pub(super) fn start(context: &Context) -> Arc<Self> {
        let tally = Arc::new(Self { context: context.clone(), unsent: Mutex::default() });
        let this = Arc::clone(&tally);
        tokio::spawn(async move {
            loop {
                sleep(PAUSE).await;
                this.send(Instant::now() + WRITE_TIMEOUT).await;
            }
        });
        tally
    }

    pub fn note(&self, policy: &str, reservation: Digest, event: Event) {
        let mut by_policy = self.lock();
        let latest =
            by_policy.entry(policy.to_owned()).or_default().entry(reservation).or_insert(event);
        if *latest != Event::Settled {
            *latest = event;
        }
    }

    /// Reports that Redis does not take are dropped, so that an outage cannot pile them up.
    pub async fn send(&self, deadline: Instant) {
        let by_policy = mem::take(&mut *self.lock());
        let sending = by_policy.iter().map(async |(policy, reports)| {
            let has_names = self.report(policy, reports, deadline).await;
            if has_names.unwrap_or(true) {
                self.lock().entry(policy.clone()).or_default();
            }
        });
        join_all(sending).await;
    }

    /// Returns whether the policy's list still has any names.
    async fn report(&self, policy: &str, reports: &Reports, deadline: Instant) -> Result<bool> {
        let reports: Vec<_> = reports.iter().collect();
        let mut calls: Vec<_> =
            reports.chunks(REPORTS_PER_CALL).map(|reports| self.call(policy, reports)).collect();
        if calls.is_empty() {
            calls.push(self.call(policy, &[]));
        }
        let meters = PolicyMeters::new(policy);
        let mut has_names = false;
        for reply in self.context.redis.run(Access::Write, calls, deadline).await {
            let (open, expired, names): (u64, u64, u64) = parse(reply?)?;
            meters.open_reservations.store(open, Relaxed);
            meters.expired_reservations.fetch_add(expired, Relaxed);
            has_names = names > 0;
        }
        Ok(has_names)
    }

    fn call(&self, policy: &str, reports: &[(&Digest, &Event)]) -> Call {
        let key = self.context.keys.reservation_tally(policy);
        let mut call =
            self.context.redis.script(&LIMIT_TALLY, &[key]).workload(Workload::BulkReads);
        for (name, event) in reports {
            let (word, expires_ms) = match event {
                Event::Opened { expires } => ("opened", expires.as_millisecond()),
                Event::Renewed { expires } => ("renewed", expires.as_millisecond()),
                Event::Settled => ("settled", 0),
            };
            call = call.arg(word).arg(name.hex()).arg(expires_ms);
        }
        call
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Reports>> {
        self.unsent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
