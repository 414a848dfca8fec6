//! The domains in force, with a policy and meters for each rule, and the limit that each descriptor gets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use metrics::{Counter, counter};

use super::request::{Descriptor, Limit};
use super::rules::{Domain, Rule, descriptor_id, entries_of, policy_name};
use crate::id::Id;
use crate::limits::policy::{Limiter, Plan, Policy};
use crate::limits::service::subject::EnvoyDomain;

/// The `rule` labels of descriptors that have no rule.
const OWN_LIMIT: &str = "(own limit)";
const NO_RULE: &str = "(no rule)";

/// A reload replaces it whole.
pub struct Rulebook {
    pub(super) domains: BTreeMap<String, MeteredDomain>,
    pub(super) unknown_domain: RuleMeters,
}

pub(super) struct MeteredDomain {
    pub domain: Arc<Domain>,
    /// It has no window. It stands for all the domain's rules, which share its name.
    pub policy: Arc<Policy>,
    /// One for each rule.
    pub rules: Vec<MeteredRule>,
    pub own_limit: RuleMeters,
    pub no_rule: RuleMeters,
}

pub(super) struct MeteredRule {
    /// `None` if it is unlimited. Hits share a call to Redis only if they share this very value.
    pub policy: Option<Arc<Policy>>,
    pub meters: RuleMeters,
}

/// The series of one rule. No label comes from a request.
pub(super) struct RuleMeters {
    pub allowed: Counter,
    pub denied: Counter,
    pub shadow_denied: Counter,
}

impl RuleMeters {
    fn new(domain: &str, rule: &str) -> Self {
        // The exporter takes a backslash in a label for the start of an escape.
        let label = |text: &str| text.replace('\\', r"\\");
        let decisions = |decision: &'static str| {
            counter!(
                description: "Envoy's descriptors, by their rule and their own decision",
                "tallybit_envoy_decisions_total",
                "domain" => label(domain),
                "rule" => label(rule),
                "decision" => decision,
            )
        };
        Self {
            allowed: decisions("allowed"),
            denied: decisions("denied"),
            shadow_denied: decisions("shadow_denied"),
        }
    }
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
        let name = policy_name(&domain.name);
        let policy = Policy { name, hash_ids, fixed_charges: true, ..Policy::default() };
        let rules = domain.rules.iter().map(|rule| {
            let with_modes = |limit: Limit| Policy {
                shadow: rule.shadow_mode,
                is_alternative: rule.quota_mode,
                ..policy.with_windows(vec![limit.window()])
            };
            MeteredRule {
                policy: rule.limit.map(with_modes).map(Arc::new),
                meters: RuleMeters::new(&domain.name, &rule.label),
            }
        });
        Self {
            rules: rules.collect(),
            own_limit: RuleMeters::new(&domain.name, OWN_LIMIT),
            no_rule: RuleMeters::new(&domain.name, NO_RULE),
            policy: Arc::new(policy),
            domain: Arc::new(domain),
        }
    }

    /// For the routes with which operators read and reset a descriptor's count.
    pub fn for_operators(&self) -> EnvoyDomain {
        let domain = Arc::clone(&self.domain);
        let find_rule = move |id: &Id| {
            let (position, id) = domain.find(&entries_of(id)?)?;
            Some((domain.rules[position].limit?.window(), id))
        };
        EnvoyDomain { policy: Arc::clone(&self.policy), find_rule: Arc::new(find_rule) }
    }
}

pub(super) struct Match<'a> {
    /// `None` if the descriptor has no rule, has a limit of its own, or its rule is replaced.
    pub rule: Option<&'a Rule>,
    pub limited: Option<(Limit, Limiter)>,
    pub meters: &'a RuleMeters,
}

/// One match for each descriptor.
pub(super) fn match_all<'a>(
    domain: &'a MeteredDomain,
    descriptors: &[Descriptor],
) -> Vec<Match<'a>> {
    let mut matches: Vec<_> =
        descriptors.iter().map(|descriptor| match_one(domain, descriptor)).collect();
    let rules = matches.iter().filter_map(|found| found.rule);
    let replaced: BTreeSet<_> = rules.flat_map(|rule| &rule.replaces).collect();
    for found in &mut matches {
        if found.rule.is_some_and(|rule| rule.limit.is_some() && replaced.contains(&rule.name)) {
            *found = no_rule(domain);
        }
    }
    matches
}

fn match_one<'a>(domain: &'a MeteredDomain, descriptor: &Descriptor) -> Match<'a> {
    if let Some(limit) = descriptor.limit {
        let policy = Arc::new(domain.policy.with_windows(vec![limit.window()]));
        let id = descriptor_id(descriptor.entries.iter().map(|entry| (entry, None)));
        let limiter = Limiter { policy, plan: Plan::DEFAULT, id };
        return Match { rule: None, limited: Some((limit, limiter)), meters: &domain.own_limit };
    }
    let Some((position, id)) = domain.domain.find(&descriptor.entries) else {
        return no_rule(domain);
    };
    let rule = &domain.domain.rules[position];
    let metered = &domain.rules[position];
    let limiter = metered.policy.clone().map(|policy| Limiter { policy, plan: Plan::DEFAULT, id });
    Match { rule: Some(rule), limited: rule.limit.zip(limiter), meters: &metered.meters }
}

fn no_rule(domain: &MeteredDomain) -> Match<'_> {
    Match { rule: None, limited: None, meters: &domain.no_rule }
}
