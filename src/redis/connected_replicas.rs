//! Has the connected replicas confirm all that their primaries have done, whatever `--wait-replicas` says.

use std::sync::Arc;

use futures_util::future::try_join_all;
use redis::cmd;
use tokio::time::Instant;

use super::channel::Channel;
use super::client::Redis;
use super::error::Cause;
use super::node::Node;
use super::primaries::Primaries;
use super::replica_wait::ReplicaWait;
use super::replicas::PrimaryRole;
use super::slot::Slot;
use super::slot_map::{Shard, SlotMap};

impl Redis {
    pub fn is_cluster(&self) -> bool {
        self.topology.is_cluster()
    }

    /// Returns once a failover can lose nothing that `primaries` have done so far. It fails if one of
    /// them has been replaced. A replica that is down or out of sync is passed over.
    pub async fn await_replicas(
        &self,
        primaries: &Primaries,
        deadline: Instant,
    ) -> Result<(), Cause> {
        let map = self.topology.map(deadline).await?;
        let waits = map.primaries().iter().map(|primary| self.wait_on(&map, primary, deadline));
        try_join_all(waits).await?;
        let remain = primaries.all_remain_in(&*self.identify_primaries(deadline).await?);
        if remain { Ok(()) } else { Err(Cause::Replaced) }
    }

    async fn wait_on(
        &self,
        map: &SlotMap,
        primary: &Arc<Node>,
        deadline: Instant,
    ) -> Result<(), Cause> {
        let shard = map.shards_of(primary).next().expect("a primary has slots");
        match self.wait_for_connected(map, shard, deadline).await {
            // Some hosts forbid the questions, and replicate in their own way.
            Err(Cause::WaitRefused(_)) => Ok(()),
            Err(cause) if cause.is_forbidden() => Ok(()),
            waited => waited,
        }
    }

    async fn wait_for_connected(
        &self,
        map: &SlotMap,
        Shard { slots, primary, replicas }: &Shard,
        deadline: Instant,
    ) -> Result<(), Cause> {
        let role = PrimaryRole::parse(primary.ask(&cmd("ROLE"), deadline).await?);
        let mut count = role.ok_or(Cause::Demoted)?.replicas.len();
        // The map lacks a replica that the Cluster has given up on, but also a new one whose
        // progress the map's witness has not heard of yet.
        if self.is_cluster() && count > replicas.len() {
            let nodes: String = primary.ask(cmd("CLUSTER").arg("NODES"), deadline).await?;
            count = count.min(unfailed_replicas(&nodes));
        }
        if count == 0 {
            return Ok(());
        }
        let slot = Slot(*slots.start());
        let spare = map.spare_slot(primary, slot);
        let wait =
            ReplicaWait::new(count as u32, self.topology.sharding(), &[slot], spare, &self.scratch);

        let mut pipeline = redis::pipe();
        wait.add_to(&mut pipeline, deadline.saturating_duration_since(Instant::now()) / 2);
        // `WAIT` blocks all that is behind it on its connection.
        let replies = primary.send(Channel::Pool, &pipeline, deadline).await;
        wait.confirm(&replies.map_err(|error| error.cause().clone())?)
    }
}

/// Reads from a node's reply to `CLUSTER NODES` how many of its replicas the Cluster has not given up on.
fn unfailed_replicas(nodes: &str) -> usize {
    let rows: Vec<Vec<&str>> = nodes.lines().map(|line| line.split(' ').collect()).collect();
    let has_flag =
        |row: &[&str], flag| row.get(2).is_some_and(|it| it.split(',').any(|f| f == flag));
    let Some(own_row) = rows.iter().find(|row| has_flag(row, "myself")) else { return 0 };
    rows.iter().filter(|row| row.get(3) == own_row.first() && !has_flag(row, "fail")).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suspected_replica_counts_and_a_failed_or_foreign_one_does_not() {
        let nodes = "\
            b h:2@12 slave a 0 0 1 connected\n\
            a h:1@11 myself,master - 0 0 1 connected 0-99\n\
            c h:3@13 slave,fail? a 0 0 1 connected\n\
            d h:4@14 slave,fail a 0 0 1 connected\n\
            e h:5@15 master - 0 0 2 connected 100-16383\n\
            f h:6@16 slave e 0 0 2 connected\n";
        assert_eq!(unfailed_replicas(nodes), 2);
    }
}
