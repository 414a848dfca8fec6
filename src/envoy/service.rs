//! Checks a request of Envoy's, and puts its answer together.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use serde_json::json;

use super::counting::{Count, Counts};
use super::request::{Answer, Metadata, Request, Standing, Status, merge_metadata};
use super::rulebook::{Match, MeteredDomain, Rulebook, match_all};
use super::rules::policy_name;
use crate::http::{Caller, Code, Result};
use crate::limits::service::LimitService;
use crate::telemetry::{Throttle, shortened};

pub struct EnvoyService {
    limits: Arc<LimitService>,
    /// Empty without `--envoy-rules`.
    rulebook: ArcSwapOption<Rulebook>,
}

impl EnvoyService {
    pub fn new(limits: Arc<LimitService>) -> Self {
        Self { limits, rulebook: ArcSwapOption::empty() }
    }

    pub fn replace_rules(&self, rulebook: Rulebook) {
        let domains = rulebook.domains.values().map(MeteredDomain::for_operators);
        self.limits.replace_envoy_domains(domains.collect());
        self.rulebook.store(Some(Arc::new(rulebook)));
    }

    pub fn check_is_on(&self) -> Result<()> {
        self.rulebook().map(drop)
    }

    /// A failure of Redis is always an error, so that Envoy's `failure_mode_deny` decides.
    pub async fn decide(&self, caller: &Caller, request: Request) -> Result<Answer> {
        let rulebook = self.rulebook()?;
        request.validate()?;
        let Some(domain) = rulebook.domains.get(&request.domain) else {
            caller.authorize_policy(&policy_name(&request.domain))?;
            log_unknown_domain(&request.domain);
            let statuses: Vec<_> = request.descriptors.iter().map(|_| Status::default()).collect();
            rulebook.unknown_domain.allowed.increment(statuses.len() as u64);
            return Ok(Answer { is_over_limit: false, statuses, metadata: None });
        };
        caller.authorize_policy(&domain.policy.name)?;

        let mut matches = match_all(domain, &request.descriptors);
        let mut counts = Counts::default();
        let mut positions = Vec::with_capacity(matches.len());
        let cost = Some(request.hits_addend.into()).filter(|&cost| cost > 1);
        // This consumes the descriptors, so that their entries are not held while Redis answers.
        for (descriptor, found) in request.descriptors.into_iter().zip(&mut matches) {
            let limited = found.limited.take();
            positions.push(
                limited.map(|(limit, limiter)| counts.add(&descriptor, cost, limit, limiter)),
            );
        }
        counts.apply(&self.limits.store, self.limits.timeouts.deadline()).await?;

        let is_over_limit = counts.is_refused();
        let mut statuses = Vec::with_capacity(matches.len());
        for (found, position) in matches.iter().zip(positions) {
            let count = position.map(|position| &counts.0[position]);
            self.record(found, count, is_over_limit);
            statuses.push(status(found, count));
        }
        let metadata = metadata(&request.domain, &matches, &statuses);
        Ok(Answer { is_over_limit, statuses, metadata })
    }

    fn rulebook(&self) -> Result<Arc<Rulebook>> {
        let is_off = || Code::NotFound.because("this instance was started without --envoy-rules");
        self.rulebook.load_full().ok_or_else(is_off)
    }

    /// Counts one descriptor in the metrics, and lists it for operators if it got the request refused.
    fn record(&self, found: &Match, count: Option<&Count>, is_refused: bool) {
        let counter = match count.filter(|count| count.reading.is_over) {
            None => &found.meters.allowed,
            Some(count) if count.policy().shadow => &found.meters.shadow_denied,
            Some(count) => {
                if is_refused {
                    self.limits
                        .store
                        .throttled
                        .note_descriptor(&count.hit.limiter, found.rule.is_none());
                }
                &found.meters.denied
            }
        };
        counter.increment(1);
    }
}

/// A mistyped domain limits nothing, and looks to Envoy like any allowed request.
fn log_unknown_domain(domain: &str) {
    static THROTTLE: Throttle = Throttle::new(1);

    if THROTTLE.admit().is_some() {
        let domain = shortened(domain);
        tracing::warn!(domain, "no rule file has this domain, so its requests are not limited");
    }
}

fn status(found: &Match, count: Option<&Count>) -> Status {
    let Some(count) = count else {
        let is_unlimited = found.rule.is_some();
        return Status { remaining: if is_unlimited { u32::MAX } else { 0 }, ..Status::default() };
    };
    let reading = &count.reading;
    Status {
        is_over_limit: reading.is_over && !count.policy().shadow,
        remaining: if reading.is_over {
            0
        } else {
            reading.remaining.try_into().unwrap_or(u32::MAX)
        },
        standing: Some(Standing {
            limit: count.limit,
            name: found.rule.map(|rule| rule.name.clone()).unwrap_or_default(),
            reset_seconds: reading.reset.as_millis().div_ceil(1_000) as u32,
        }),
    }
}

/// That of the limits which were passed, so that Envoy can route to what still has quota.
fn metadata(domain: &str, matches: &[Match], statuses: &[Status]) -> Option<Metadata> {
    let mut merged = Metadata::new();
    for (found, status) in matches.iter().zip(statuses) {
        if let Some(rule) = found.rule.filter(|rule| rule.limit.is_some() && !status.is_over_limit)
        {
            merge_metadata(&mut merged, &rule.metadata);
        }
    }
    (!merged.is_empty()).then(|| {
        Metadata::from_iter([("domain".into(), json!(domain)), ("metadata".into(), merged.into())])
    })
}
