//! Takes calls to their servers, in rounds, until each has its result.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, join_all};
use redis::Value;
use tokio::time::{Instant, sleep};

use super::call::{Access, Call};
use super::endpoint::Options;
use super::error::{CallError, Cause, Result};
use super::node_batch::{Destination, NodeBatch};
use super::replica_wait::ReplicaWait;
use super::retry::{Next, PendingCall};
use super::slot::ScratchKeys;
use super::slot_map::SlotMap;
use super::topology::Topology;

const PAUSE: Duration = Duration::from_millis(20);

/// The terms on which some calls are sent.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub topology: &'a Topology,
    pub options: &'a Options,
    pub scratch: &'a ScratchKeys,
    pub access: Access,
    pub deadline: Instant,
}

/// Some calls, on their way.
pub struct Delivery<'a> {
    terms: Terms<'a>,
    /// After this, a call that Redis keeps turning away is not sent again.
    give_up: Instant,
    pending: Vec<PendingCall>,
}

/// A call's place among those of its delivery, and its final result.
pub type Finished = (usize, Result<Value>);

impl<'a> Delivery<'a> {
    pub fn new(terms: Terms<'a>, calls: Vec<Call>) -> Self {
        let mut pending = Vec::with_capacity(calls.len());
        for (position, call) in calls.into_iter().enumerate() {
            pending.push(PendingCall::new(position, call));
        }
        let give_up = terms.deadline.min(Instant::now() + terms.options.patience);
        Self { terms, give_up, pending }
    }

    /// Runs every round, and returns a result for each call, in order.
    pub async fn finish(mut self) -> Vec<Result<Value>> {
        let mut results = vec![Err(Cause::Timeout.into()); self.pending.len()];
        while let Some(finished) = self.next_round().await {
            for (position, result) in finished {
                results[position] = result;
            }
        }
        results
    }

    /// Sends once each call that has no result yet, and returns those that now have one. Returns
    /// `None` if no call is left.
    pub async fn next_round(&mut self) -> Option<Vec<Finished>> {
        if self.pending.is_empty() {
            return None;
        }
        if self.pending.iter().any(PendingCall::needs_pause) {
            sleep(PAUSE).await;
        }
        if self.pending.iter().any(PendingCall::needs_key_search) {
            self.find_absent_keys().await;
        }

        let mut finished = Vec::with_capacity(self.pending.len());
        for (call, next) in self.terms.send_all(mem::take(&mut self.pending)).await {
            match next {
                Next::Done(result) => {
                    finished.push((call.position, result.inspect_err(CallError::report)));
                }
                Next::Again(cause) if call.needs_pause() && self.is_out_of_patience() => {
                    let error = CallError::NotApplied(cause);
                    error.report();
                    finished.push((call.position, Err(error)));
                }
                Next::Again(_) => self.pending.push(call),
                // It is not reported, since none of its operations has failed yet.
                Next::Divide(cause) => finished.push((call.position, Err(cause.into()))),
            }
        }
        Some(finished)
    }

    fn is_out_of_patience(&self) -> bool {
        Instant::now() + PAUSE >= self.give_up
    }

    /// In a moving slot, Redis refuses a script that names a key which neither node has. `EXISTS`
    /// names one key, and so is answered at every stage of the move.
    ///
    /// The future is boxed, because it holds a delivery of its own.
    fn find_absent_keys(&mut self) -> BoxFuture<'_, ()> {
        // A search can begin as patience ends, and must still leave time for the try after it.
        let deadline = self.terms.deadline.min(self.give_up + self.terms.options.patience);
        let terms = Terms { access: Access::Read, deadline, ..self.terms };
        let refused = self.pending.iter_mut().filter(|pending| pending.needs_key_search());
        let searches = refused.map(move |pending| async move {
            let replies = Delivery::new(terms, pending.call.key_searches()).finish().await;
            let is_absent = replies.iter().map(|reply| matches!(reply, Ok(Value::Int(0))));
            pending.leave_out_keys(is_absent);
        });
        join_all(searches).map(drop).boxed()
    }
}

impl Terms<'_> {
    async fn send_all(&self, calls: Vec<PendingCall>) -> Vec<(PendingCall, Next)> {
        let failed = |call, cause: Cause| (call, Next::Done(Err(cause.into())));
        let map = match self.topology.map(self.deadline).await {
            Ok(map) => map,
            Err(cause) => {
                return calls.into_iter().map(|call| failed(call, cause.clone())).collect();
            }
        };
        let mut decided = Vec::with_capacity(calls.len());
        let mut batches: Vec<NodeBatch> = Vec::new();
        for call in calls {
            match self.route(&map, &call) {
                Ok(destination) => self.add_to_batch(&mut batches, destination, call),
                Err(cause) => decided.push(failed(call, cause)),
            }
        }
        let sent = join_all(batches.into_iter().map(|batch| self.send(&map, batch))).await;
        decided.extend(sent.into_iter().flatten());
        decided
    }

    fn route(&self, map: &SlotMap, pending: &PendingCall) -> Result<Destination, Cause> {
        if let Some(redirect) = &pending.redirect {
            return Ok(Destination::primary(&redirect.node));
        }
        let shard = map.shard(pending.call.slot)?;
        let may_lag = self.access == Access::ReplicaRead;
        if may_lag
            && self.options.replica_reads
            && !pending.primary_only
            && let Some(replica) = shard.next_replica()
            && let Some(required_offset) = shard.primary.offsets.required()
        {
            return Ok(Destination::replica(replica, required_offset));
        }
        Ok(Destination::primary(&shard.primary))
    }

    fn add_to_batch(&self, batches: &mut Vec<NodeBatch>, to: Destination, call: PendingCall) {
        match batches.iter_mut().find(|batch| Arc::ptr_eq(&batch.to.node, &to.node)) {
            Some(batch) => batch.calls.push(call),
            None => batches.push(NodeBatch {
                to,
                access: self.access,
                channel: self.options.channel_for(self.access, call.call.channel),
                in_cluster: self.topology.is_cluster(),
                calls: vec![call],
            }),
        }
    }

    fn replica_wait(&self, map: &SlotMap, batch: &NodeBatch) -> Option<ReplicaWait> {
        let replicas = self.options.wait_replicas;
        if self.access != Access::Write || replicas == 0 {
            return None;
        }
        let written: Vec<_> = batch.calls.iter().map(|pending| pending.call.slot).collect();
        let spare = map.spare_slot(&batch.to.node, written[0]);
        Some(ReplicaWait::new(replicas, self.topology.sharding(), &written, spare, self.scratch))
    }

    async fn send(&self, map: &SlotMap, batch: NodeBatch) -> Vec<(PendingCall, Next)> {
        let replica_wait = self.replica_wait(map, &batch);
        let sent_at = Instant::now();
        let replies = batch.send(replica_wait, self.deadline).await.unwrap_or_else(|error| {
            self.topology.request_refresh();
            vec![Err(error); batch.calls.len()]
        });
        let NodeBatch { to, calls, .. } = batch;
        let mut decided = Vec::with_capacity(calls.len());
        for (mut call, reply) in calls.into_iter().zip(replies) {
            let reply = reply.map(|reply| call.share_refusal(reply, &to.node, sent_at));
            let next = match self.access {
                Access::Write => call.after_write(reply, &to.node, self.topology),
                _ if to.is_replica() => call.after_replica_read(reply, &to.node, self.topology),
                _ => call.after_primary_read(reply, &to.node, self.topology),
            };
            call.note_try(sent_at, &next);
            if self.access == Access::Write && matches!(next, Next::Done(Ok(_))) {
                to.node.note_answered_write(sent_at);
            }
            decided.push((call, next));
        }
        decided
    }
}
