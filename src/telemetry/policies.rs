//! The series of rate-limit decisions and reservations, which last only as long as their policy.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::names::{
    DECISIONS, DECISIONS_HELP, OPEN_RESERVATIONS, OPEN_RESERVATIONS_HELP, RESERVATIONS,
    RESERVATIONS_HELP,
};
use super::removable::{Metric, Removable};

static POLICIES: Removable<PolicyMeters> = Removable::new();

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
    pub fn new(policy: &str) -> Arc<Self> {
        POLICIES.get(&[("policy", policy)])
    }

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

pub fn render_policies(text: &mut String) {
    for metric in [
        Metric {
            name: DECISIONS,
            kind: "counter",
            help: DECISIONS_HELP,
            series: PolicyMeters::decisions,
        },
        Metric {
            name: RESERVATIONS,
            kind: "counter",
            help: RESERVATIONS_HELP,
            series: PolicyMeters::reservations,
        },
        Metric {
            name: OPEN_RESERVATIONS,
            kind: "gauge",
            help: OPEN_RESERVATIONS_HELP,
            series: PolicyMeters::open,
        },
    ] {
        POLICIES.render(text, metric);
    }
}
