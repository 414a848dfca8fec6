//! Single hits. Those that wait together share a script call.
//!
//! Hits of one limiter with the same cost form a run, which the script decides in one step.

use std::cmp::Ordering;
use std::sync::Arc;

use jiff::Timestamp;
use redis::Value;

use super::arguments::Attempt;
use super::calls::HitCall;
use super::replies::{self, RunReply};
use super::target::Target;
use crate::calendar::Day;
use crate::limits::evaluation::Evaluation;
use crate::limits::policy::{Hit, Plan, Policy};
use crate::redis::{BatchScript, Call, Channel, Context, Slot, read_wrong_day};

/// Reading the keys of every billing date takes Redis as long as this many windows.
const DATED_KEYS_WEIGHT: usize = 3;

/// A hit that waits for its call.
pub struct PendingHit {
    slot: Slot,
    target: Target,
    cost: u64,
    attempt: Attempt,
    /// The day on which it was prepared, if the policy has periods.
    today: Option<Day>,
}

pub enum HitAnswer {
    Decided(Evaluation),
    /// One of the limiter's keys holds something that tallybit did not write.
    Unreadable,
    /// Nothing was written, because for Redis it is another day.
    WrongDay {
        now: Timestamp,
    },
    /// Nothing was written, because its [`Attempt`] needs `every_date`.
    NeedsEveryDate,
}

impl PendingHit {
    pub fn new(context: &Context, hit: &Hit, attempt: Attempt) -> Self {
        let target = Target::new(&context.namespace, &hit.limiter);
        let slot = context.redis.slot(target.keys.stem());
        Self { slot, cost: hit.cost, attempt, today: target.today(attempt.now), target }
    }

    /// What the hits of one call have in common.
    fn call_key(&self) -> (Slot, *const Policy, Plan, Option<Day>, bool) {
        (
            self.slot,
            Arc::as_ptr(&self.target.policy),
            self.target.plan,
            self.today,
            self.attempt.every_date,
        )
    }
}

pub struct HitBatch;

impl BatchScript for HitBatch {
    type Operation = PendingHit;
    type Answer = HitAnswer;

    const CHANNEL: Channel = Channel::CheckWrites;

    fn slot(hit: &PendingHit) -> Slot {
        hit.slot
    }

    fn order(first: &PendingHit, second: &PendingHit) -> Ordering {
        let by_call = first.call_key().cmp(&second.call_key());
        by_call
            .then_with(|| (&first.target.keys, first.cost).cmp(&(&second.target.keys, second.cost)))
    }

    fn can_share(first: &PendingHit, second: &PendingHit) -> bool {
        first.call_key() == second.call_key()
    }

    fn weight(hit: &PendingHit) -> usize {
        let dated_keys = if hit.attempt.every_date { DATED_KEYS_WEIGHT } else { 0 };
        hit.target.policy.windows.len() + dated_keys
    }

    fn call(&self, hits: &[PendingHit]) -> Call {
        let first = &hits[0];
        let mut call = HitCall::new(&first.target, first.attempt, hits.len());
        for limiter_hits in hits.chunk_by(is_same_limiter) {
            call.add_limiter(&limiter_hits[0].target);
            for run in runs(limiter_hits) {
                call.add_run(run[0].cost, run.len());
            }
        }
        call.finish(first.slot)
    }

    fn answers(&self, hits: &[PendingHit], reply: Value) -> Option<Vec<HitAnswer>> {
        if let Some(now) = read_wrong_day(&reply) {
            return Some(hits.iter().map(|_| HitAnswer::WrongDay { now }).collect());
        }
        let run_replies = reply.into_sequence().ok()?;
        let mut answers = Vec::with_capacity(hits.len());
        for (run, reply) in runs(hits).zip(run_replies) {
            let PendingHit { target, cost, .. } = &run[0];
            let hit_count = run.len() as u32;
            let reply = replies::run(target, hit_count, reply)?;
            for index in 0..hit_count {
                answers.push(match &reply {
                    RunReply::Decided(report) => {
                        HitAnswer::Decided(report.evaluation_of(index, *cost))
                    }
                    RunReply::Unreadable => HitAnswer::Unreadable,
                    RunReply::NeedsEveryDate => HitAnswer::NeedsEveryDate,
                });
            }
        }
        Some(answers)
    }
}

fn is_same_limiter(first: &PendingHit, second: &PendingHit) -> bool {
    first.target.keys == second.target.keys
}

/// Splits the sorted hits of one call into runs.
fn runs(hits: &[PendingHit]) -> impl Iterator<Item = &[PendingHit]> {
    hits.chunk_by(|first, second| is_same_limiter(first, second) && first.cost == second.cost)
}
