//! What is left in each window after a decision, and which window holds a caller back most.

use std::cmp::Reverse;
use std::time::Duration;

use super::decision::Decision;
use crate::domain::limits::Span;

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
