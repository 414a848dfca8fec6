//! Counts each policy's open and expired reservations, for the metrics.
//!
//! A reservation's own keys expire unseen, and are spread over the slots. So instances also report
//! to one list for each policy, off the request's path. No limit depends on it.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::time::Instant;

use super::keys;
use crate::digest::Digest;
use crate::limits::meters::PolicyMeters;
use crate::redis::{Access, Call, Channel, Context, Notes, Outbox, Result, Script, parse, script};

static LIMIT_TALLY: LazyLock<Script> = script!("limits/tally");

/// A call with this many reports takes Redis about half a millisecond.
const REPORTS_PER_CALL: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    Opened { expires: Timestamp },
    Renewed { expires: Timestamp },
    Settled,
}

type Reports = HashMap<Digest, Event>;

pub struct Tally(Arc<Outbox<UnsentReports>>);

/// By policy. One that has no reports is here for as long as its list has names.
#[derive(Default)]
struct UnsentReports(HashMap<String, Reports>);

impl Tally {
    pub(super) fn start(context: &Context) -> Self {
        Self(Outbox::start(context))
    }

    pub fn note(&self, policy: &str, reservation: Digest, event: Event) {
        self.0.note(|UnsentReports(by_policy)| {
            let latest =
                by_policy.entry(policy.to_owned()).or_default().entry(reservation).or_insert(event);
            if *latest != Event::Settled {
                *latest = event;
            }
        });
    }

    pub async fn flush(&self, deadline: Instant) {
        self.0.flush(deadline).await;
    }
}

impl Notes for UnsentReports {
    /// The script allows a second for a report to arrive.
    const PAUSE: Duration = Duration::from_millis(250);

    async fn send(self, outbox: &Outbox<Self>, deadline: Instant) {
        let sending = self.0.into_iter().map(async |(policy, reports)| {
            let has_names = report(&outbox.context, &policy, &reports, deadline).await;
            if has_names.unwrap_or(true) {
                outbox.note(|Self(by_policy)| {
                    by_policy.entry(policy).or_default();
                });
            }
        });
        join_all(sending).await;
    }
}

/// Returns whether the policy's list still has any names.
async fn report(
    context: &Context,
    policy: &str,
    reports: &Reports,
    deadline: Instant,
) -> Result<bool> {
    let reports: Vec<_> = reports.iter().collect();
    let mut calls: Vec<_> =
        reports.chunks(REPORTS_PER_CALL).map(|reports| call(context, policy, reports)).collect();
    if calls.is_empty() {
        calls.push(call(context, policy, &[]));
    }

    let meters = PolicyMeters::new(policy);
    let mut has_names = false;
    for reply in context.redis.run(Access::Write, calls, deadline).await {
        let (open, expired, names): (u64, u64, u64) = parse(reply?)?;
        meters.open_reservations.set(open as f64);
        meters.expired_reservations.increment(expired);
        has_names = names > 0;
    }
    Ok(has_names)
}

fn call(context: &Context, policy: &str, reports: &[(&Digest, &Event)]) -> Call {
    let key = keys::reservation_tally(&context.namespace, policy);
    let mut call = context.redis.script(&LIMIT_TALLY, &[key]).channel(Channel::BackgroundWrites);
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
