//! The policies, tokens and audience calendar in force. A reload replaces them whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::domain::access::Token;
use crate::domain::audiences::Calendar;
use crate::domain::limits::Policy;
use crate::telemetry::PolicyMeters;

pub struct Rules {
    pub(super) policies: BTreeMap<String, MeteredPolicy>,
    pub(super) tokens: Vec<Token>,
    pub(super) calendar: Calendar,
}

/// A policy with its counters, which are looked up once here and not on every hit.
pub(super) struct MeteredPolicy {
    pub policy: Arc<Policy>,
    pub meters: Arc<PolicyMeters>,
}

impl Rules {
    pub fn new(policies: Vec<Policy>, tokens: Vec<Token>, calendar: Calendar) -> Self {
        let mut by_name = BTreeMap::new();
        for policy in policies {
            let name = policy.name.clone();
            let meters = PolicyMeters::new(&name);
            by_name.insert(name, MeteredPolicy { policy: Arc::new(policy), meters });
        }
        Self { policies: by_name, tokens, calendar }
    }
}
