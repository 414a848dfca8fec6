//! The series of rate-limit decisions and reservations, which last only as long as their policy.
//!
//! The Prometheus recorder cannot remove one series, so these are kept and rendered here.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::names::{
    DECISIONS, DECISIONS_HELP, OPEN_RESERVATIONS, OPEN_RESERVATIONS_HELP, RESERVATIONS,
    RESERVATIONS_HELP,
};

#[derive(Default)]
pub struct PolicyMeters {
    pub allowed: AtomicU64,
    pub denied: AtomicU64,
    pub shadow_denied: AtomicU64,
    pub degraded: AtomicU64,
    pub exempt: AtomicU64,
    pub opened_reservations: AtomicU64,
    pub settled_reservations: AtomicU64,
    pub expired_reservations: AtomicU64,
    pub open_reservations: AtomicU64,
}

impl PolicyMeters {
    /// While anything holds a policy's counters, this returns the same ones, so a reload keeps them.
    pub fn new(policy: &str) -> Arc<Self> {
        let mut policies = policies_in_use();
        if let Some(meters) = policies.get(policy).and_then(Weak::upgrade) {
            return meters;
        }
        let meters = Arc::default();
        policies.insert(policy.to_owned(), Arc::downgrade(&meters));
        meters
    }

    /// Each series of a metric, with the labels that it has beside the policy.
    fn decisions(&self) -> Vec<(&'static str, &AtomicU64)> {
        vec![
            (r#",decision="allowed""#, &self.allowed),
            (r#",decision="denied""#, &self.denied),
            (r#",decision="shadow_denied""#, &self.shadow_denied),
            (r#",decision="degraded""#, &self.degraded),
            (r#",decision="exempt""#, &self.exempt),
        ]
    }

    fn reservations(&self) -> Vec<(&'static str, &AtomicU64)> {
        vec![
            (r#",outcome="opened""#, &self.opened_reservations),
            (r#",outcome="settled""#, &self.settled_reservations),
            (r#",outcome="expired""#, &self.expired_reservations),
        ]
    }

    fn open(&self) -> Vec<(&'static str, &AtomicU64)> {
        vec![("", &self.open_reservations)]
    }
}

/// Appends the series in Prometheus's text format. A policy's name needs no escaping.
pub fn render_policies(text: &mut String) {
    render(text, DECISIONS, "counter", DECISIONS_HELP, PolicyMeters::decisions);
    render(text, RESERVATIONS, "counter", RESERVATIONS_HELP, PolicyMeters::reservations);
    render(text, OPEN_RESERVATIONS, "gauge", OPEN_RESERVATIONS_HELP, PolicyMeters::open);
}

fn render(
    text: &mut String,
    name: &str,
    kind: &str,
    help: &str,
    series_of: fn(&PolicyMeters) -> Vec<(&'static str, &AtomicU64)>,
) {
    let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}");
    for (policy, meters) in policies_in_use().iter() {
        let Some(meters) = meters.upgrade() else { continue };
        for (labels, value) in series_of(&meters) {
            let _ =
                writeln!(text, r#"{name}{{policy="{policy}"{labels}}} {}"#, value.load(Relaxed));
        }
    }
}

fn policies_in_use() -> MutexGuard<'static, BTreeMap<String, Weak<PolicyMeters>>> {
    static POLICIES: Mutex<BTreeMap<String, Weak<PolicyMeters>>> = Mutex::new(BTreeMap::new());

    let mut policies = POLICIES.lock().unwrap_or_else(PoisonError::into_inner);
    policies.retain(|_, meters| meters.strong_count() > 0);
    policies
}
