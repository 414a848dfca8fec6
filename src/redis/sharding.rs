//! Finds out how a server that a URL names as a single one divides its keys.

use std::ops::Range;

use redis::Value;
use tokio::time::Instant;

use super::channel::Channel;
use super::error::{CallError, Cause, Result};
use super::node::Node;
use super::slot::{SLOT_COUNT, ScratchKeys, Slot};

/// Their slots, 15495 and 3300, are far enough apart to lie on different shards.
const DISTANT_TAGS: [&str; 2] = ["a", "b"];

#[derive(Clone, Copy, PartialEq)]
pub enum Sharding {
    /// One call may name any keys.
    Unsharded,
    /// Calls go to the node that holds their slot.
    Cluster,
    /// All calls go to one address, which refuses those that mix slots and hides its shards.
    BehindEndpoint,
}

/// Asks with a script, because Redis Enterprise lets `EXISTS` and `MGET` mix slots.
pub async fn detect(node: &Node, scratch: &ScratchKeys, deadline: Instant) -> Result<Sharding> {
    let keys = DISTANT_TAGS.map(|tag| scratch.with_tag(tag));
    let mut probe = redis::pipe();
    probe.cmd("EVAL").arg("return 0").arg(keys.len()).arg(&keys);
    let replies = node.send(Channel::Writes, &probe, deadline).await;
    let replies = replies.map_err(CallError::into_not_applied)?;
    let Value::ServerError(error) = &replies[0] else { return Ok(Sharding::Unsharded) };
    match Cause::from(error) {
        Cause::MixedSlots => Ok(Sharding::BehindEndpoint),
        // If this guess is wrong, the first call that mixes slots corrects it.
        cause if cause.is_forbidden() => Ok(Sharding::Unsharded),
        cause => Err(cause.into()),
    }
}

/// Fails if `node` is one of several in a Cluster, so that its `SCAN` would miss keys. It asks for
/// a key of each slot, since a host may hide the `CLUSTER` command.
pub async fn check_holds_every_slot(
    node: &Node,
    scratch: &ScratchKeys,
    deadline: Instant,
) -> Result<(), Cause> {
    // One question goes ahead, so that a user who may not ask is refused once and not for each slot.
    check_holds(node, 0..1, scratch, deadline).await?;
    check_holds(node, 1..SLOT_COUNT, scratch, deadline).await
}

async fn check_holds(
    node: &Node,
    slots: Range<u16>,
    scratch: &ScratchKeys,
    deadline: Instant,
) -> Result<(), Cause> {
    let mut questions = redis::pipe();
    for slot in slots {
        questions.cmd("EXISTS").arg(scratch.in_slot(Slot(slot)));
    }
    let replies = node.send(Channel::Pool, &questions, deadline).await;
    for reply in replies.map_err(|error| error.cause().clone())? {
        if let Value::ServerError(error) = reply {
            return Err(match error.code() {
                "MOVED" | "ASK" => Cause::cluster_node(),
                _ => Cause::from(&error),
            });
        }
    }
    Ok(())
}
