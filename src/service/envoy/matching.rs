//! Finds each descriptor's limit.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::rulebook::{MeteredDomain, with_limit};
use crate::domain::envoy::{Descriptor, Limit, Rule, descriptor_id};
use crate::domain::limits::{Limiter, Plan};
use crate::telemetry::RuleMeters;

pub struct Match<'a> {
    /// `None` if the descriptor has no rule, has a limit of its own, or its rule is replaced.
    pub rule: Option<&'a Rule>,
    pub limited: Option<(Limit, Limiter)>,
    pub meters: &'a RuleMeters,
}

/// One match for each descriptor.
pub fn match_all<'a>(domain: &'a MeteredDomain, descriptors: &[Descriptor]) -> Vec<Match<'a>> {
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
        let policy = Arc::new(with_limit(&domain.policy, limit));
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
