//! Has the connected replicas confirm all that their primaries have done, whatever `--wait-replicas` says.

use std::sync::Arc;

use futures_util::future::try_join_all;
use redis::cmd;
use tokio::time::Instant;

use super::channel::Channel;
use super::client::Redis;
use super::error::Cause;
use super::node::Node;
use super::own_view::OwnView;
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
            count = count.min(OwnView::of(primary, deadline).await?.unfailed_replicas);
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
