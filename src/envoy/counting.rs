//! Charges the limited descriptors of one request, and says where each stands.
//!
//! Nothing tells a cost that is asked for from one that a finished stream reports. So a stated cost is
//! applied whatever the answer, and comes first. Plain hits are then all charged, or none.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::request::{Descriptor, Limit};
use crate::limits::evaluation::{Evaluation, Verdict};
use crate::limits::policy::{Hit, Limiter, Policy, is_refused};
use crate::limits::store::Limits;
use crate::limits::store::calls::CheckRequest;
use crate::limits::store::target::LimiterState;
use crate::redis::{Cause, Result, StoreError};

#[derive(Clone, Copy, PartialEq)]
enum Intent {
    /// A plain hit, which is charged if the request is allowed; or a cost of 0, which only looks.
    Ask,
    /// A stated cost, which counts until its unit of time ends.
    Spend,
    GiveBack,
}

/// The descriptors that have one count and one intent.
pub struct Count {
    pub hit: Hit,
    pub limit: Limit,
    intent: Intent,
    /// Whether it is an alternative, and another has been found to have room already.
    is_optional: bool,
    pub reading: Reading,
}

#[derive(Default)]
pub struct Reading {
    pub is_over: bool,
    pub remaining: u64,
    pub reset: Duration,
}

#[derive(Default)]
pub struct Counts(pub Vec<Count>);

impl Counts {
    /// Returns the position of the descriptor's count. Of two limits for one count, the lower applies.
    /// `request_cost` is for a descriptor without a cost of its own.
    pub fn add(
        &mut self,
        descriptor: &Descriptor,
        request_cost: Option<u64>,
        limit: Limit,
        limiter: Limiter,
    ) -> usize {
        let stated_cost = descriptor.hits_addend.or(request_cost);
        let intent = match stated_cost {
            _ if descriptor.is_negative_hits => Intent::GiveBack,
            Some(1..) => Intent::Spend,
            Some(0) | None => Intent::Ask,
        };
        let cost = stated_cost.unwrap_or(1);
        let is_same = |count: &Count| {
            count.intent == intent
                && count.limit.span() == limit.span()
                && count.hit.limiter.id == limiter.id
        };
        let Some(position) = self.0.iter().position(is_same) else {
            self.0.push(Count {
                hit: Hit { limiter, cost },
                limit,
                intent,
                is_optional: false,
                reading: Reading::default(),
            });
            return self.0.len() - 1;
        };
        let count = &mut self.0[position];
        count.hit.cost = match stated_cost {
            Some(cost) => count.hit.cost.saturating_add(cost),
            // Two of a route's actions can make the same descriptor of one request.
            None => count.hit.cost.max(cost),
        };
        if limit.requests < count.limit.requests {
            count.limit = limit;
            count.hit.limiter = limiter;
        }
        position
    }

    pub async fn apply(&mut self, limits: &Limits, deadline: Instant) -> Result<()> {
        if self.0.iter().all(|count| count.intent == Intent::Ask) {
            return self.ask(limits, deadline).await;
        }
        // Boxed, so that the future of an ordinary request stays small.
        Box::pin(async {
            self.spend_and_give_back(limits, deadline).await?;
            self.allow_for_what_is_spent();
            self.ask(limits, deadline).await.map_err(StoreError::into_outcome_unknown)
        })
        .await
    }

    pub fn is_refused(&self) -> bool {
        is_refused(self.0.iter().map(|count| (count.policy(), count.reading.is_over)))
    }

    async fn spend_and_give_back(&mut self, limits: &Limits, deadline: Instant) -> Result<()> {
        let direct = self.0.iter_mut().filter(|count| count.intent != Intent::Ask);
        let applying = direct.map(async |count| {
            let is_spent = count.intent == Intent::Spend;
            let receipt = if is_spent {
                limits.charge(&count.hit, None, deadline).await?
            } else {
                limits.refund(&count.hit, None, deadline).await?
            };
            let state = receipt.map_err(|_| Cause::UnexpectedReply)?.value;
            count.reading = Reading::of_state(&state, is_spent);
            Ok(())
        });
        let results: Vec<Result<()>> = join_all(applying).await;
        let may_have_written = results
            .iter()
            .any(|result| result.as_ref().err().is_none_or(StoreError::is_outcome_unknown));
        let outcome: Result<()> = results.into_iter().collect();
        outcome.map_err(|error| if may_have_written { error.into_outcome_unknown() } else { error })
    }

    /// Redis decides the rest without seeing those, so what they have settled is put into the hits.
    fn allow_for_what_is_spent(&mut self) {
        // A descriptor that is still to be asked reads as having room.
        let is_refused = self.is_refused();
        let passes = |count: &Count| !count.reading.is_over || count.policy().shadow;
        let has_quota = self.0.iter().any(|count| {
            count.intent != Intent::Ask && count.policy().is_alternative && passes(count)
        });
        for count in self.0.iter_mut().filter(|count| count.intent == Intent::Ask) {
            if is_refused {
                count.hit.cost = 0;
            }
            count.is_optional = has_quota && count.policy().is_alternative;
        }
    }

    async fn ask(&mut self, limits: &Limits, deadline: Instant) -> Result<()> {
        let mut asking: Vec<_> =
            self.0.iter_mut().filter(|count| count.intent == Intent::Ask).collect();
        if let [only] = asking.as_mut_slice() {
            only.reading = Reading::of_evaluation(&limits.hit(&only.hit, deadline).await?);
            return Ok(());
        }
        let hits: Vec<_> = asking.iter().map(|count| count.hit_to_check()).collect();
        let checking = Box::pin(limits.check(&hits, CheckRequest::default(), deadline));
        let evaluations = checking.await.map_err(|_| Cause::UnexpectedReply)?.value;
        let only_looks = hits.iter().all(|hit| hit.cost == 0);
        for (count, evaluation) in asking.into_iter().zip(evaluations) {
            let evaluation = evaluation
                .map_err(|error| if only_looks { error.into_not_applied() } else { error });
            count.reading = Reading::of_evaluation(&evaluation?);
        }
        Ok(())
    }
}

impl Count {
    pub fn policy(&self) -> &Policy {
        &self.hit.limiter.policy
    }

    fn hit_to_check(&self) -> Hit {
        let mut hit = self.hit.clone();
        if self.is_optional {
            let in_shadow_mode =
                Policy { shadow: true, ..self.policy().with_windows(vec![self.limit.window()]) };
            hit.limiter.policy = Arc::new(in_shadow_mode);
        }
        hit
    }
}

impl Reading {
    fn of_evaluation(evaluation: &Evaluation) -> Self {
        let usage = &evaluation.windows[0];
        let reset = match evaluation.verdict {
            Verdict::Admitted => usage.frees_in,
            // No wait would do, so it is as long as any can be.
            Verdict::NeverFits => Duration::from_secs(usage.seconds.unwrap_or_default().into()),
            refusal => refusal.retry_after().unwrap_or_default(),
        };
        Self { is_over: evaluation.verdict != Verdict::Admitted, remaining: usage.room(), reset }
    }

    fn of_state(state: &LimiterState, is_spent: bool) -> Self {
        let window = &state.windows[0];
        Self {
            is_over: is_spent && window.used > window.limit,
            remaining: window.limit.saturating_sub(window.used),
            reset: window.frees_in,
        }
    }
}
