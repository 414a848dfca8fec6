//! Single hits. Those that wait together share a call, and equal ones share a step.

use std::cmp::Ordering;
use std::sync::Arc;

use redis::Value;
use serde::Serialize;
use tokio::time::Instant;

use super::Windows;
use super::wire::{PolicyArgument, Report, bounded_cost, key_list};
use crate::domain::codec::Unreadable;
use crate::domain::policy::{Decision, Hit, Policy};
use crate::store::error::Result;
use crate::store::keys::LimiterKeys;
use crate::store::link::{Call, Combine, Slot};
use crate::store::scripts::WINDOW_HIT;

pub(super) struct Judge;

pub(super) struct Operation {
    slot: Slot,
    keys: LimiterKeys,
    policy: Arc<Policy>,
    cost: u64,
}

#[derive(Default, Serialize)]
struct Arguments {
    policies: Vec<PolicyArgument>,
    steps: Vec<u64>,
}

impl Windows {
    pub async fn hit(&self, hit: &Hit, deadline: Instant) -> Result<Decision> {
        let keys = self.keys.limiter(&hit.limiter);
        let (slot, policy) = (self.link.slot(keys.stem()), Arc::clone(&hit.limiter.policy));
        let operation = Operation { slot, keys, policy, cost: bounded_cost(hit.cost) };
        match self.combiner.submit(operation, deadline).await {
            Ok((_, decision)) => decision.ok_or(Unreadable::Misshapen.into()),
            Err(error) if hit.cost == 0 => Err(error.harmless()),
            Err(error) => Err(error),
        }
    }
}

fn steps(operations: &[Operation]) -> impl Iterator<Item = &[Operation]> {
    operations.chunk_by(|first, second| Judge::order(first, second).is_eq())
}

impl Combine for Judge {
    type Operation = Operation;
    /// `None` if the limiter's keys are not ours.
    type Answer = Option<Decision>;

    fn slot(operation: &Operation) -> Slot {
        operation.slot
    }

    fn order(first: &Operation, second: &Operation) -> Ordering {
        fn rank(operation: &Operation) -> impl Ord {
            (operation.slot, Arc::as_ptr(&operation.policy), &operation.keys, operation.cost)
        }
        rank(first).cmp(&rank(second))
    }

    fn weight(operation: &Operation) -> usize {
        operation.policy.windows.len()
    }

    fn call(&self, operations: &[Operation]) -> Call {
        let (mut arguments, mut keys) =
            (Arguments::default(), Vec::with_capacity(2 * operations.len()));
        for group in operations.chunk_by(|first, second| Arc::ptr_eq(&first.policy, &second.policy))
        {
            arguments.policies.push(group[0].policy.as_ref().into());
            for step in steps(group) {
                arguments.steps.extend([
                    arguments.policies.len() as u64,
                    step[0].cost,
                    step.len() as u64,
                ]);
                keys.extend(key_list(&step[0].keys, &step[0].policy));
            }
        }
        Call::script(operations[0].slot, &WINDOW_HIT, &keys).packed(&arguments)
    }

    fn answers(&self, operations: &[Operation], reply: Value) -> Option<Vec<Self::Answer>> {
        let mut answers = Vec::with_capacity(operations.len());
        for (step, reply) in steps(operations).zip(reply.into_sequence().ok()?) {
            let Value::BulkString(text) = reply else { return None };
            let report = Report::read(&step[0].policy, &text);
            answers.extend(
                (0..step.len() as u32)
                    .map(|turn| Some(report.as_ref()?.decision_at(turn, step[0].cost))),
            );
        }
        Some(answers)
    }
}
