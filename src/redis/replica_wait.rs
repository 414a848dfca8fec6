//! The end of a pipeline of writes under `--wait-replicas`.
//!
//! From Redis 7.2, and in Valkey, `WAIT` covers only what its own connection has propagated. A write
//! that finds nothing to change would be confirmed at once, though the state that it reports may be
//! on no replica. So a barrier comes first: a script that always propagates. A replica that has the
//! barrier has all that the server did before it, for any connection.

use std::collections::BTreeSet;
use std::time::Duration;

use redis::{Pipeline, Value};

use super::error::{Cause, Detail};
use super::sharding::Sharding;
use super::slot::{ScratchKeys, Slot};

/// It is always sent whole, since a `NOSCRIPT` would come too late for the writes before it.
const BARRIER: &str = include_str!("../../lua/replication/barrier.lua");

pub struct ReplicaWait {
    replicas: u32,
    sharding: Sharding,
    barrier_keys: Vec<String>,
}

impl ReplicaWait {
    /// `written` is not empty. `spare` is a slot of the same Cluster node, other than the first of
    /// those.
    pub fn new(
        replicas: u32,
        sharding: Sharding,
        written: &[Slot],
        spare: Option<Slot>,
        scratch: &ScratchKeys,
    ) -> Self {
        let slots: BTreeSet<Slot> = match sharding {
            Sharding::Unsharded => [Slot::default()].into(),
            // A node takes no new key in a slot that it is giving away, so there is a second try.
            Sharding::Cluster => [written[0]].into_iter().chain(spare).collect(),
            // Any two slots may be on different shards, each with replicas of its own.
            Sharding::BehindEndpoint => written.iter().copied().collect(),
        };
        let barrier_keys = slots.into_iter().map(|slot| scratch.in_slot(slot)).collect();
        Self { replicas, sharding, barrier_keys }
    }

    pub fn add_to(&self, pipeline: &mut Pipeline, timeout: Duration) {
        for key in &self.barrier_keys {
            if self.sharding == Sharding::Cluster {
                // The node may hold no slot but the one that it is importing.
                pipeline.cmd("ASKING");
            }
            pipeline.cmd("EVAL").arg(BARRIER).arg(1).arg(key);
        }
        // To `WAIT`, a timeout of 0 means for ever.
        let milliseconds = timeout.as_millis().max(1) as u64;
        pipeline.cmd("WAIT").arg(self.replicas).arg(milliseconds);
    }

    /// Reads the replies to the commands that [`Self::add_to`] added.
    pub fn confirm(&self, replies: &[Value]) -> Result<(), Cause> {
        let (wait_reply, barrier_replies) = replies.split_last().expect("WAIT has a reply");
        if copies(wait_reply)? < self.replicas.into() {
            return Err(Cause::Unreplicated);
        }
        let needed = match self.sharding {
            Sharding::Unsharded | Sharding::Cluster => 1,
            Sharding::BehindEndpoint => self.barrier_keys.len(),
        };
        if barrier_replies.iter().filter(|reply| has_propagated(reply)).count() >= needed {
            return Ok(());
        }
        for reply in barrier_replies {
            if let Value::ServerError(error) = reply {
                return Err(error.into());
            }
        }
        Err(Cause::UnexpectedReply)
    }
}

/// Reads from the reply to `WAIT` how many replicas have confirmed.
fn copies(reply: &Value) -> Result<i64, Cause> {
    match reply {
        Value::Int(copies) => Ok(*copies),
        Value::ServerError(error) => match Cause::from(error) {
            cause if cause.is_forbidden() => Err(Cause::WaitRefused(Detail(cause.in_full()))),
            cause => Err(cause),
        },
        _ => Err(Cause::UnexpectedReply),
    }
}

fn has_propagated(reply: &Value) -> bool {
    matches!(reply, Value::BulkString(word) if word == b"propagated")
}
