//! The domains in force, with a policy and meters for each rule. A reload replaces them whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::domain::envoy::{Domain, Limit, policy_name};
use crate::domain::limits::Policy;
use crate::telemetry::RuleMeters;

/// The `rule` labels of descriptors that have no rule.
const OWN_LIMIT: &str = "(own limit)";
const NO_RULE: &str = "(no rule)";

pub struct Rulebook {
    pub(super) domains: BTreeMap<String, MeteredDomain>,
    pub(super) unknown_domain: Arc<RuleMeters>,
}

pub(super) struct MeteredDomain {
    pub domain: Domain,
    /// It has no window. It stands for all the domain's rules, which share its name.
    pub policy: Arc<Policy>,
    /// One for each rule.
    pub rules: Vec<MeteredRule>,
    pub own_limit: Arc<RuleMeters>,
    pub no_rule: Arc<RuleMeters>,
}

pub(super) struct MeteredRule {
    /// `None` if it is unlimited. Hits share a call to Redis only if they share this very value.
    pub policy: Option<Arc<Policy>>,
    pub meters: Arc<RuleMeters>,
}

impl Rulebook {
    /// With `hash_ids`, Redis holds only a hash of each descriptor.
    pub fn new(domains: Vec<Domain>, hash_ids: bool) -> Self {
        let metered = domains
            .into_iter()
            .map(|domain| (domain.name.clone(), MeteredDomain::new(domain, hash_ids)));
        Self { domains: metered.collect(), unknown_domain: RuleMeters::new("", NO_RULE) }
    }
}

impl MeteredDomain {
    fn new(domain: Domain, hash_ids: bool) -> Self {
        let policy = Policy { name: policy_name(&domain.name), hash_ids, ..Policy::default() };
        let rules = domain.rules.iter().map(|rule| {
            let with_modes = |limit| Policy {
                shadow: rule.shadow_mode,
                is_alternative: rule.quota_mode,
                ..with_limit(&policy, limit)
            };
            let label = if rule.name.is_empty() { &rule.path } else { &rule.name };
            MeteredRule {
                policy: rule.limit.map(with_modes).map(Arc::new),
                meters: RuleMeters::new(&domain.name, label),
            }
        });
        Self {
            rules: rules.collect(),
            own_limit: RuleMeters::new(&domain.name, OWN_LIMIT),
            no_rule: RuleMeters::new(&domain.name, NO_RULE),
            policy: Arc::new(policy),
            domain,
        }
    }
}

/// A policy that counts under the same keys as `like`, and enforces `limit`.
pub(super) fn with_limit(like: &Policy, limit: Limit) -> Policy {
    Policy {
        name: like.name.clone(),
        hash_ids: like.hash_ids,
        windows: vec![limit.window()],
        ..Policy::default()
    }
}
