//! The series of Envoy's rules, which last only as long as their rule. No label comes from a request.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::names::{ENVOY_DECISIONS, ENVOY_DECISIONS_HELP};
use super::removable::{Metric, Removable};

static RULES: Removable<RuleMeters> = Removable::new();

#[derive(Default)]
pub struct RuleMeters {
    pub allowed: AtomicU64,
    pub denied: AtomicU64,
    pub shadow_denied: AtomicU64,
}

impl RuleMeters {
    pub fn new(domain: &str, rule: &str) -> Arc<Self> {
        RULES.get(&[("domain", domain), ("rule", rule)])
    }

    fn decisions(&self) -> Vec<(&'static str, &AtomicU64)> {
        vec![
            (r#",decision="allowed""#, &self.allowed),
            (r#",decision="denied""#, &self.denied),
            (r#",decision="shadow_denied""#, &self.shadow_denied),
        ]
    }
}

pub fn render_envoy_rules(text: &mut String) {
    let series = RuleMeters::decisions;
    RULES.render(
        text,
        Metric { name: ENVOY_DECISIONS, kind: "counter", help: ENVOY_DECISIONS_HELP, series },
    );
}
