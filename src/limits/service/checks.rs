//! Several hits that are all charged, or none.

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::decision::{Decision, longest_denial};
use super::permitted::{Cost, PermittedLimiter, Policies, PolicyChoice};
use crate::bounds::CHECKS_MAX;
use crate::http::{Caller, Problem, Result};
use crate::id::Id;
use crate::limits::policy::Hit;
use crate::limits::store::Limits;
use crate::limits::store::calls::CheckRequest;
use crate::limits::store::replies::{Conflict, Receipt};

pub struct Check {
    pub id: Id,
    pub choice: PolicyChoice,
    pub cost: Option<i64>,
}

/// The hits that a list of checks comes to. Checks of the same id and policy add up to one hit.
#[derive(Default)]
pub(super) struct MergedChecks {
    pub limiters: Vec<PermittedLimiter>,
    /// In the order asked.
    pub shares: Vec<Share>,
}

/// One check, as a part of a limiter's hit.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Share {
    /// The position of the limiter.
    pub limiter: usize,
    pub cost: u64,
}

impl Share {
    /// What the shares of one limiter add up to.
    pub fn total(shares: &[Self], limiter: usize) -> u64 {
        let own = shares.iter().filter(|share| share.limiter == limiter);
        own.fold(0, |total, share| total.saturating_add(share.cost))
    }
}

impl MergedChecks {
    pub fn new(policies: &Policies, caller: &Caller, checks: Vec<Check>) -> Result<Self> {
        if !(1..=CHECKS_MAX).contains(&checks.len()) {
            let cause = format!("`checks` has 1 to {CHECKS_MAX} items, not {}", checks.len());
            return Err(Problem::invalid(cause));
        }
        let mut merged = Self::default();
        for check in checks {
            let limiter = policies.choose(caller, &check.choice)?.limiter(check.id);
            let cost = Cost::new(check.cost)?.get();
            let limiter = merged.position_of(limiter)?;
            merged.shares.push(Share { limiter, cost });
        }
        Ok(merged)
    }

    pub fn of_one(limiter: PermittedLimiter, cost: Cost) -> Self {
        Self { limiters: vec![limiter], shares: vec![Share { limiter: 0, cost: cost.get() }] }
    }

    /// What tells these checks from any others, however a request spells them.
    pub fn identity(&self) -> impl Serialize {
        (self.limiters.iter().map(PermittedLimiter::identity).collect::<Vec<_>>(), &self.shares)
    }

    /// Charges every hit and opens any reservation, or does nothing. Records the decisions.
    pub async fn decide(
        &self,
        limits: &Limits,
        request: CheckRequest<'_>,
        deadline: Instant,
    ) -> Result<Result<CheckDecisions, Conflict>> {
        let positions = 0..self.limiters.len();
        let limited = positions.clone().filter(|&position| !self.limiters[position].is_exempt);
        let hits: Vec<_> = limited.map(|position| self.hit(position)).collect();
        let Receipt { value: evaluations, is_replayed } =
            match limits.check(&hits, request, deadline).await {
                Ok(receipt) => receipt,
                Err(conflict) => return Ok(Err(conflict)),
            };

        let mut evaluated = hits.into_iter().zip(evaluations);
        let mut decisions = Vec::with_capacity(positions.len());
        for position in positions {
            decisions.push(if self.limiters[position].is_exempt {
                Decision::exempt(limits, self.hit(position))
            } else {
                let (hit, evaluation) = evaluated.next().expect("each hit has an evaluation");
                Decision::new(limits, hit, evaluation)?
            });
        }

        let all_allowed = longest_denial(&decisions).is_none();
        for (decision, limiter) in decisions.iter().zip(&self.limiters) {
            let only_looks = decision.is_free() && request.reservation.is_none();
            // A hit that would have passed, but was not charged, is neither allowed nor denied.
            if !only_looks && !is_replayed && (all_allowed || decision.denial().is_some()) {
                decision.record(limits, &limiter.meters);
            }
        }
        let positions = self.shares.iter().map(|share| share.limiter).collect();
        Ok(Ok(CheckDecisions { decisions, positions, is_replayed }))
    }

    fn hit(&self, position: usize) -> Hit {
        let limiter = self.limiters[position].limiter.clone();
        Hit { limiter, cost: Share::total(&self.shares, position) }
    }

    /// Adds the limiter, unless an earlier check has it.
    fn position_of(&mut self, new: PermittedLimiter) -> Result<usize> {
        // An exempt address can share its network with one that is not.
        let is_same = |old: &PermittedLimiter| {
            old.limiter.is_same_as(&new.limiter) && old.is_exempt == new.is_exempt
        };
        let Some(position) = self.limiters.iter().position(is_same) else {
            self.limiters.push(new);
            return Ok(self.limiters.len() - 1);
        };
        let (plan, new_plan) = (&mut self.limiters[position].limiter.plan, new.limiter.plan);
        plan.month_starts = plan.month_starts.or(new_plan.month_starts);
        let has_other_date =
            new_plan.month_starts.is_some_and(|date| plan.month_starts != Some(date));
        if plan.tier != new_plan.tier || has_other_date {
            let name = &new.policy().name;
            let cause =
                format!("two checks of one id under `{name}` differ in `tier` or `month_starts`");
            return Err(Problem::invalid(cause));
        }
        Ok(position)
    }
}

pub struct CheckDecisions {
    decisions: Vec<Decision>,
    /// For each check, the position of its decision.
    positions: Vec<usize>,
    /// Whether they are those of an earlier request with the same idempotency key.
    pub is_replayed: bool,
}

impl CheckDecisions {
    /// One decision for each pair of an id and a policy.
    pub fn by_limiter(&self) -> &[Decision] {
        &self.decisions
    }

    /// One decision for each check, in the order asked. It says whether that check alone would pass.
    pub fn by_check(&self) -> impl Iterator<Item = &Decision> {
        self.positions.iter().map(|&position| &self.decisions[position])
    }

    pub fn is_degraded(&self) -> bool {
        self.decisions.iter().any(Decision::is_degraded)
    }
}
