//! The metrics of each policy. Those of a policy that a reload removes stay until a restart.

use metrics::{Counter, Gauge, counter, gauge};

/// Making these starts each series at 0. Making them again gives the same series.
pub struct PolicyMeters {
    pub allowed: Counter,
    pub denied: Counter,
    pub shadow_denied: Counter,
    pub degraded: Counter,
    pub exempt: Counter,
    pub opened_reservations: Counter,
    pub settled_reservations: Counter,
    pub expired_reservations: Counter,
    pub open_reservations: Gauge,
}

impl PolicyMeters {
    pub fn new(policy: &str) -> Self {
        let decisions = |decision: &'static str| {
            counter!(
                description: "Rate-limit hits, by decision",
                "tallybit_ratelimit_decisions_total",
                "policy" => policy.to_owned(),
                "decision" => decision,
            )
        };
        let reservations = |outcome: &'static str| {
            counter!(
                description: "Reservations that were opened, were settled, or expired unsettled",
                "tallybit_reservations_total",
                "policy" => policy.to_owned(),
                "outcome" => outcome,
            )
        };
        Self {
            allowed: decisions("allowed"),
            denied: decisions("denied"),
            shadow_denied: decisions("shadow_denied"),
            degraded: decisions("degraded"),
            exempt: decisions("exempt"),
            opened_reservations: reservations("opened"),
            settled_reservations: reservations("settled"),
            expired_reservations: reservations("expired"),
            open_reservations: gauge!(
                description: "Reservations that are open, from all instances",
                "tallybit_reservations_open",
                "policy" => policy.to_owned(),
            ),
        }
    }
}
