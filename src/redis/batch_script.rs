//! Scripts that take many independent operations in one call.

use std::cmp::Ordering;
use std::sync::{Arc, LazyLock};

use metrics::{Histogram, histogram};
use redis::Value;

use super::call::Call;
use super::channel::Channel;
use super::client::Redis;
use super::error::{CallError, Cause, Result};
use super::slot::Slot;

static BATCH_SIZES: LazyLock<Histogram> = LazyLock::new(
    || histogram!(description: "Operations in one script call", "tallybit_redis_batch_size"),
);

/// The most work in one call. Redis serves nobody else while a script runs, so this caps the stall.
pub const CALL_WEIGHT_MAX: usize = 128;

pub trait BatchScript: Send + Sync + 'static {
    type Operation: Send + Sync;
    type Answer: Send;

    const CHANNEL: Channel = Channel::Writes;

    fn slot(operation: &Self::Operation) -> Slot;

    /// Brings together the operations that can share a call, and within those, the equal ones.
    fn order(first: &Self::Operation, second: &Self::Operation) -> Ordering;

    fn can_share(first: &Self::Operation, second: &Self::Operation) -> bool;

    /// Redis's work for the operation, where an ordinary one is 1.
    fn weight(operation: &Self::Operation) -> usize;

    fn call(&self, operations: &[Self::Operation]) -> Call;

    /// An answer for each operation, or `None` if the reply is not of the script's form. It runs
    /// even if the callers have gone, so it can keep counts.
    fn answers(&self, operations: &[Self::Operation], reply: Value) -> Option<Vec<Self::Answer>>;

    /// Runs in the place of [`Self::answers`] if the operations may have been applied unanswered.
    fn note_unknown_outcome(&self, _operations: &[Self::Operation]) {}
}

/// An operation comes back with its answer, in case it has to be sent again.
pub type Answered<S> = (<S as BatchScript>::Operation, <S as BatchScript>::Answer);

/// How many of `operations`, from the first, make up one call.
pub fn call_length<'a, S: BatchScript>(
    operations: impl IntoIterator<Item = &'a S::Operation>,
) -> usize {
    let mut operations = operations.into_iter();
    let Some(first) = operations.next() else { return 0 };
    let mut length = 1;
    let mut weight = S::weight(first);
    for operation in operations {
        if weight >= CALL_WEIGHT_MAX || !S::can_share(first, operation) {
            break;
        }
        length += 1;
        weight += S::weight(operation);
    }
    length
}

/// A script, and the Redis that runs it.
pub struct BoundScript<S> {
    pub redis: Arc<Redis>,
    pub script: S,
}

impl<S: BatchScript> BoundScript<S> {
    pub fn encode(&self, operations: &[S::Operation]) -> Call {
        BATCH_SIZES.record(operations.len() as f64);
        self.script.call(operations).channel(S::CHANNEL)
    }

    pub fn decode(
        &self,
        operations: Vec<S::Operation>,
        reply: Result<Value>,
    ) -> Result<impl Iterator<Item = Answered<S>> + use<S>> {
        let error = match reply.map(|reply| self.script.answers(&operations, reply)) {
            Ok(Some(answers)) if answers.len() == operations.len() => {
                return Ok(operations.into_iter().zip(answers));
            }
            Ok(_) => CallError::OutcomeUnknown(Cause::UnexpectedReply),
            Err(error) => error,
        };
        if let CallError::OutcomeUnknown(_) = error {
            self.script.note_unknown_outcome(&operations);
        }
        Err(error)
    }
}
