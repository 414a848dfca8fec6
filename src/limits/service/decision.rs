//! Turns what Redis says of a hit into what the caller is told, allowing for exemptions, shadow mode
//! and outages. It also finds the window that holds a caller back most.

use std::cmp::Reverse;
use std::time::Duration;

use crate::bounds::OPEN_RESERVATIONS_MAX;
use crate::http::{Code, Problem, Result};
use crate::id::Id;
use crate::limits::evaluation::{Evaluation, Verdict};
use crate::limits::meters::PolicyMeters;
use crate::limits::policy::{Hit, Policy};
use crate::limits::store::Limits;
use crate::limits::store::target::LimiterState;
use crate::limits::window::Span;
use crate::redis::StoreError;

pub struct Decision {
    hit: Hit,
    basis: Basis,
}

/// Where there is no evaluation, the limits come from a limiter that has not been used.
enum Basis {
    Evaluated(Evaluation),
    /// Redis gave no answer, and the policy lets the hit through.
    Degraded(LimiterState),
    Exempt(LimiterState),
}

/// The window with least left.
pub struct TightestWindow {
    pub limit: u64,
    /// `None` for the slots of a `concurrent` policy.
    pub seconds: Option<u32>,
    /// `None` if the decision is degraded.
    pub remaining: Option<u64>,
}

impl Decision {
    pub(super) fn new(
        limits: &Limits,
        hit: Hit,
        evaluation: Result<Evaluation, StoreError>,
    ) -> Result<Self> {
        let policy = &hit.limiter.policy;
        let basis = match evaluation {
            Ok(evaluation) => Basis::Evaluated(evaluation),
            // A shadow policy refuses nobody, whatever went wrong.
            Err(_) if policy.shadow => Basis::Degraded(limits.unused(&hit.limiter)),
            // Callers can overload the service, so that must not lift their limit.
            Err(error) if policy.fail_open && !error.is_overload() => {
                Basis::Degraded(limits.unused(&hit.limiter))
            }
            Err(error) => return Err(error.into()),
        };
        Ok(Self { hit, basis })
    }

    pub(super) fn exempt(limits: &Limits, hit: Hit) -> Self {
        Self { basis: Basis::Exempt(limits.unused(&hit.limiter)), hit }
    }

    pub fn id(&self) -> &Id {
        &self.hit.limiter.id
    }

    pub fn policy(&self) -> &Policy {
        &self.hit.limiter.policy
    }

    pub fn evaluation(&self) -> Option<&Evaluation> {
        match &self.basis {
            Basis::Evaluated(evaluation) => Some(evaluation),
            Basis::Degraded(_) | Basis::Exempt(_) => None,
        }
    }

    /// Whether the hit was let through without an answer from Redis.
    pub fn is_degraded(&self) -> bool {
        matches!(self.basis, Basis::Degraded(_))
    }

    pub fn is_exempt(&self) -> bool {
        matches!(self.basis, Basis::Exempt(_))
    }

    /// Whether the hit was let through only because its policy is in shadow mode.
    pub fn would_deny(&self) -> bool {
        self.policy().shadow && self.over_limit().is_some()
    }

    /// `None` if the hit is allowed.
    pub fn denial(&self) -> Option<Denial<'_>> {
        if self.policy().shadow {
            return None;
        }
        self.over_limit().map(|evaluation| Denial { hit: &self.hit, evaluation })
    }

    pub fn tightest_window(&self) -> TightestWindow {
        match &self.basis {
            Basis::Evaluated(evaluation) => {
                let usage = evaluation.tightest();
                let remaining = Some(evaluation.remaining(usage));
                TightestWindow { limit: usage.limit, seconds: usage.seconds, remaining }
            }
            Basis::Degraded(unused) | Basis::Exempt(unused) => {
                let smallest =
                    unused.windows.iter().min_by_key(|window| (window.limit, window.seconds));
                let window = smallest.expect("a policy has a window");
                let remaining = self.is_exempt().then_some(window.limit);
                TightestWindow { limit: window.limit, seconds: window.seconds, remaining }
            }
        }
    }

    /// The names of the windows that the cost does not fit, or `None` if Redis did not refuse it.
    pub fn exceeded_windows(&self) -> Option<Vec<String>> {
        let exceeded = self.over_limit()?.exceeded(self.evaluated_cost());
        Some(exceeded.map(|usage| usage.span.name_under(&self.policy().name)).collect())
    }

    pub(super) fn evaluated_cost(&self) -> u64 {
        self.hit.evaluated_cost()
    }

    /// Whether the hit only reads the windows, unless it is part of a reservation.
    pub(super) fn is_free(&self) -> bool {
        self.hit.cost == 0
    }

    /// Counts the decision in the metrics, and lists a refused id for operators.
    pub(super) fn record(&self, limits: &Limits, meters: &PolicyMeters) {
        let counter = if self.is_degraded() {
            &meters.degraded
        } else if self.is_exempt() {
            &meters.exempt
        } else if self.would_deny() {
            &meters.shadow_denied
        } else if let Some(Denial { hit, evaluation }) = self.denial() {
            let exceeded = evaluation.exceeded(hit.evaluated_cost());
            let exceeded = exceeded.map(|usage| (usage.span, usage.limit));
            limits.throttled.note(&hit.limiter, evaluation.tier.as_deref(), exceeded);
            &meters.denied
        } else {
            &meters.allowed
        };
        counter.increment(1);
    }

    /// The evaluation if it is against the hit, whether or not the policy enforces that.
    fn over_limit(&self) -> Option<&Evaluation> {
        self.evaluation().filter(|evaluation| evaluation.verdict != Verdict::Admitted)
    }
}

/// Why a hit is refused.
#[derive(Clone, Copy)]
pub struct Denial<'a> {
    hit: &'a Hit,
    evaluation: &'a Evaluation,
}

impl Denial<'_> {
    /// How long until the same cost fits, or `None` if it is above a limit and never will.
    pub fn retry_after(self) -> Option<Duration> {
        self.evaluation.verdict.retry_after()
    }

    pub fn problem(self) -> Problem {
        let name = &self.hit.limiter.policy.name;
        match self.evaluation.verdict {
            Verdict::NeverFits => {
                let cost = self.hit.evaluated_cost();
                let windows = self.evaluation.windows.iter();
                let too_small = windows.filter(|usage| usage.limit < usage.span.share_of(cost));
                let limit = too_small.map(|usage| usage.limit).min().unwrap_or_default();
                Code::CostExceedsLimit.because(format!(
                    "a cost of {cost} never fits the limit of {limit} under `{name}`"
                ))
            }
            Verdict::Blocked { .. } => {
                Code::RateLimited.because(format!("the id is blocked under `{name}`"))
            }
            Verdict::TooManyOpen { .. } => Code::TooManyReservations.because(format!(
                "the id has {OPEN_RESERVATIONS_MAX} open reservations under `{name}`: settle some"
            )),
            _ => Code::RateLimited.because(format!("the limit of `{name}` is reached")),
        }
    }
}

/// The denial that lasts longest. A cost that never fits is denied for ever.
pub fn longest_denial(decisions: &[Decision]) -> Option<Denial<'_>> {
    let denials = decisions.iter().filter_map(Decision::denial);
    denials.max_by_key(|denial| denial.retry_after().unwrap_or(Duration::MAX))
}

/// One window of one limiter.
pub struct WindowQuota<'a> {
    pub policy: &'a str,
    /// Where the window stands in its policy.
    position: usize,
    pub span: Span,
    pub seconds: Option<u32>,
    pub limit: u64,
    pub remaining: u64,
    pub reset: Duration,
    /// The same as `reset`, if the caller is refused and has to wait for this window.
    wait: Option<Duration>,
}

impl WindowQuota<'_> {
    /// Puts the longest wait first, then the least left, then the latest reset.
    fn rank(&self) -> impl Ord + use<> {
        (Reverse(self.wait), self.remaining, Reverse(self.reset))
    }
}

/// One quota for each window of each policy, by policy name. Where several ids share a policy, the
/// one that is held back most stands for each window.
pub fn window_quotas(decisions: &[Decision]) -> Vec<WindowQuota<'_>> {
    let mut quotas = Vec::with_capacity(decisions.len());
    for decision in decisions {
        add_windows(&mut quotas, decision);
    }
    quotas.sort_by_key(|quota| (quota.policy, quota.position, quota.rank()));
    quotas.dedup_by_key(|quota| (quota.policy, quota.position));
    quotas
}

/// The window that holds the caller back most. After a refusal, its reset is the longest wait.
pub fn most_restrictive<'q, 'a>(quotas: &'q [WindowQuota<'a>]) -> Option<&'q WindowQuota<'a>> {
    quotas.iter().min_by_key(|quota| quota.rank())
}

fn add_windows<'a>(quotas: &mut Vec<WindowQuota<'a>>, decision: &'a Decision) {
    let Some(evaluation) = decision.evaluation() else { return };
    let is_enforced = decision.denial().is_some();
    for (position, usage) in evaluation.windows.iter().enumerate() {
        let wait = evaluation.wait_for(usage, decision.evaluated_cost());
        quotas.push(WindowQuota {
            policy: &decision.policy().name,
            position,
            span: usage.span,
            seconds: usage.seconds,
            limit: usage.limit,
            remaining: evaluation.remaining(usage),
            reset: wait.unwrap_or(usage.frees_in),
            wait: wait.filter(|_| is_enforced),
        });
    }
}
