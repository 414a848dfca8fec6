//! Tells whether the primaries are still the same ones. A replaced one may have lost any recent write.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::TryFutureExt;
use futures_util::future::try_join_all;
use redis::{InfoDict, cmd};
use tokio::time::Instant;

use super::client::Redis;
use super::error::Cause;
use super::node::Node;

/// Every primary, as they were at one moment.
pub struct Primaries {
    /// Only names of one kind can be compared.
    pub kind: &'static str,
    pub names: BTreeSet<String>,
}

impl Primaries {
    /// A primary that has been added loses nothing.
    pub fn all_remain_in(&self, later: &Self) -> bool {
        self.kind == later.kind && self.names.is_subset(&later.names)
    }
}

impl Redis {
    /// Asks each primary who it is. It fails if any gives no answer.
    pub async fn identify_primaries(&self, deadline: Instant) -> Result<Arc<Primaries>, Cause> {
        let question = self.ask_primaries(deadline).map_ok(Arc::new);
        self.identifying.ask(question, deadline).await.ok_or(Cause::Timeout)?
    }

    async fn ask_primaries(&self, deadline: Instant) -> Result<Primaries, Cause> {
        let map = self.topology.map(deadline).await?;
        let nodes = map.primaries().iter();
        let processes = try_join_all(nodes.clone().map(|node| process(node, deadline))).await?;
        if let Some(names) = processes.into_iter().collect() {
            return Ok(Primaries { kind: "processes", names });
        }
        // Without `INFO`, a failover still shows in the addresses that Sentinel or a Cluster gives out.
        let announced = nodes.filter(|_| self.topology.single_server().is_none());
        let names = announced.map(|node| node.address.to_string()).collect();
        Ok(Primaries { kind: "addresses", names })
    }
}

/// A name that changes when the server restarts, and each time that it is promoted. `None` on a host
/// that hides it.
async fn process(node: &Node, deadline: Instant) -> Result<Option<String>, Cause> {
    let section = async |name| node.ask::<InfoDict>(cmd("INFO").arg(name), deadline).await;
    let (server, replication) = match tokio::try_join!(section("server"), section("replication")) {
        Err(cause) if cause.is_forbidden() => return Ok(None),
        sections => sections?,
    };
    if replication.get::<String>("role").is_some_and(|role| role == "slave") {
        return Err(Cause::Demoted);
    }
    // This is the history that it left at its last promotion, or else zeros.
    let promotion =
        replication.get::<String>("master_replid2").filter(|id| id.contains(|c| c != '0'));
    Ok(server.get("run_id").map(|run_id: String| match promotion {
        Some(promotion) => format!("{run_id}/{promotion}"),
        None => run_id,
    }))
}
