//! The calls for one server, sent as one pipeline with the commands that check their replies.

use std::sync::Arc;

use redis::{Pipeline, Value};
use tokio::time::Instant;

use super::call::Access;
use super::channel::Channel;
use super::error::{CallError, Cause, Result};
use super::node::Node;
use super::replica_wait::ReplicaWait;
use super::replicas::is_in_sync;
use super::retry::PendingCall;

pub struct Destination {
    pub node: Arc<Node>,
    /// For a replica, how far it must have followed its primary.
    pub required_offset: Option<i64>,
}

impl Destination {
    pub fn primary(node: &Arc<Node>) -> Self {
        Self { node: Arc::clone(node), required_offset: None }
    }

    pub fn replica(node: &Arc<Node>, required_offset: i64) -> Self {
        Self { node: Arc::clone(node), required_offset: Some(required_offset) }
    }

    pub fn is_replica(&self) -> bool {
        self.required_offset.is_some()
    }
}

pub struct NodeBatch {
    pub to: Destination,
    pub access: Access,
    pub channel: Channel,
    pub in_cluster: bool,
    /// Never empty.
    pub calls: Vec<PendingCall>,
}

/// The question that ends a pipeline. Its answer decides whether the replies before it hold.
enum Confirmation {
    /// Whether enough replicas have the writes.
    Replicated(ReplicaWait),
    /// Whether the server is still the primary. A replica refuses a write by itself, but it answers
    /// a read as the primary would.
    Primary,
}

impl NodeBatch {
    /// Returns a result for each call, or an error that they all share.
    pub async fn send(
        &self,
        replica_wait: Option<ReplicaWait>,
        deadline: Instant,
    ) -> Result<Vec<Result<Value>>> {
        let node = &self.to.node;
        let half_time = deadline.saturating_duration_since(Instant::now()) / 2;
        // A replica gets half the time, which leaves the primary the rest.
        let deadline = if self.to.is_replica() { deadline - half_time } else { deadline };
        let confirmation = self.confirmation(replica_wait);

        let mut pipeline = self.preamble();
        let calls_start = pipeline.len();
        self.add_calls(&mut pipeline);
        let calls_end = pipeline.len();
        match &confirmation {
            Some(Confirmation::Replicated(wait)) => wait.add_to(&mut pipeline, half_time),
            // `HELLO` names the server's role, and no ACL can forbid it.
            Some(Confirmation::Primary) => {
                pipeline.cmd("HELLO");
            }
            None => {}
        }
        let replies = self.exchange(&pipeline, deadline).await?;

        if let Some(required_offset) = self.to.required_offset
            && !is_in_sync(&replies[0], required_offset)
        {
            return Err(Cause::unreachable(format!("{} is not in sync", node.address)).into());
        }
        let confirmed = match &confirmation {
            Some(asked) => self.confirm(asked, &replies[calls_end..]),
            None => Ok(()),
        };
        Ok(self.results(replies.into_iter().skip(calls_start), &confirmed))
    }

    fn preamble(&self) -> Pipeline {
        let mut pipeline = redis::pipe();
        if self.to.is_replica() {
            // This comes first, since a replica could finish its copy between a read and `ROLE`.
            pipeline.cmd("ROLE");
            if self.in_cluster {
                pipeline.cmd("READONLY");
            }
        }
        pipeline
    }

    fn add_calls(&self, pipeline: &mut Pipeline) {
        for pending in &self.calls {
            if pending.needs_asking() {
                pipeline.cmd("ASKING");
            }
            pipeline.add_command(pending.command_for(&self.to.node));
        }
    }

    fn confirmation(&self, replica_wait: Option<ReplicaWait>) -> Option<Confirmation> {
        if self.access == Access::Write {
            replica_wait.map(Confirmation::Replicated)
        } else if self.to.is_replica() || self.to.node.is_known_primary() {
            None
        } else {
            Some(Confirmation::Primary)
        }
    }

    fn confirm(&self, asked: &Confirmation, replies: &[Value]) -> Result<()> {
        match asked {
            Confirmation::Replicated(wait) => {
                wait.confirm(replies).map_err(CallError::OutcomeUnknown)
            }
            Confirmation::Primary if says_replica(&replies[0]) => {
                self.to.node.reconnect();
                Err(Cause::Demoted.into())
            }
            Confirmation::Primary => {
                self.to.node.note_primary();
                Ok(())
            }
        }
    }

    async fn exchange(&self, pipeline: &Pipeline, deadline: Instant) -> Result<Vec<Value>> {
        let node = &self.to.node;
        let first_call = self.calls[0].call.name;
        tracing::debug!(server = %node.address, calls = self.calls.len(), first_call, "sending to Redis");
        let replies = node.send(self.channel, pipeline, deadline).await;
        match &replies {
            Ok(_) => tracing::debug!(server = %node.address, "Redis answered"),
            Err(error) => tracing::debug!(server = %node.address, %error, "Redis gave no answer"),
        }
        replies
    }

    /// An error from Redis says that its call did not apply, so it holds even if unconfirmed.
    fn results(
        &self,
        mut replies: impl Iterator<Item = Value>,
        confirmed: &Result<()>,
    ) -> Vec<Result<Value>> {
        let mut results = Vec::with_capacity(self.calls.len());
        for pending in &self.calls {
            if pending.needs_asking() {
                replies.next();
            }
            let reply = replies.next().expect("each command has a reply");
            results.push(match confirmed {
                Err(error) if !matches!(reply, Value::ServerError(_)) => Err(error.clone()),
                _ => Ok(reply),
            });
        }
        results
    }
}

fn says_replica(hello: &Value) -> bool {
    let mut members = hello.as_map_iter().into_iter().flatten();
    members.any(|(name, value)| is_word(name, "role") && is_word(value, "replica"))
}

fn is_word(value: &Value, word: &str) -> bool {
    matches!(value, Value::BulkString(bytes) if bytes == word.as_bytes())
}
