//! Walks the keys that match a pattern, on every primary.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::stream::{self, Stream};
use redis::cmd;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::channel::Channel;
use super::client::Redis;
use super::error::{Cause, Result};
use super::node::Node;
use super::own_view::OwnView;
use super::sharding::{Sharding, check_holds_every_slot};
use super::slot::SLOT_COUNT;
use crate::deadline::Pace;
use crate::digest::Digest;

/// Keys that Redis looks at in one step, which keeps it near a millisecond.
pub const SCAN_STEP_KEYS: usize = 1_000;

/// Finds every key that exists throughout, or ends in an error. It can find a key more than once.
pub struct Scan {
    redis: Arc<Redis>,
    pattern: String,
    /// Each with its identity when the scan began.
    primaries: Vec<(Arc<Node>, ServerIdentity)>,
    /// How many of them have been scanned to the end.
    finished: usize,
    cursor: u64,
}

/// How far a scan has come, in a form that another process can go on from.
#[derive(Serialize, Deserialize)]
pub struct ScanPosition {
    /// A digest of the primaries' identities.
    servers: u64,
    finished: usize,
    cursor: u64,
}

/// What has to stay the same on a server for its scan to be whole. A cursor means nothing to
/// another process, and a key that moves to a server that was scanned already is missed.
#[derive(Default, PartialEq, Serialize)]
struct ServerIdentity {
    /// This and the role are `None` on a host that forbids `INFO`.
    run_id: Option<String>,
    role: Option<String>,
    /// Grows when a Cluster node takes a slot, so one that left and came back shows too.
    epoch: Option<String>,
    /// Each is of the form `5` or `7-9`.
    slot_ranges: Vec<String>,
}

impl Scan {
    pub async fn start(redis: &Arc<Redis>, pattern: String, deadline: Instant) -> Result<Self> {
        let mut primaries = Vec::new();
        let mut slots_covered = 0;
        for primary in redis.primaries(deadline).await? {
            let identity = ServerIdentity::of(&primary, redis, deadline).await?;
            slots_covered += identity.slot_count();
            primaries.push((primary, identity));
        }
        // The map can be behind a slot that has just moved to a new node.
        if redis.topology.is_cluster() && slots_covered != u32::from(SLOT_COUNT) {
            return Err(Cause::ScanInterrupted.into());
        }
        Ok(Self { redis: Arc::clone(redis), pattern, primaries, finished: 0, cursor: 0 })
    }

    pub fn position(&self) -> ScanPosition {
        ScanPosition { servers: self.servers(), finished: self.finished, cursor: self.cursor }
    }

    /// Goes on from `position`. If the servers have changed since, it stays at the start.
    pub fn resume(&mut self, position: &ScanPosition) {
        if position.servers == self.servers() {
            self.finished = position.finished;
            self.cursor = position.cursor;
        }
    }

    /// Whether the next step will return `None`, unless it fails.
    pub fn is_at_end(&self) -> bool {
        self.finished >= self.primaries.len()
    }

    /// The next keys, which may be none, or `None` at the end.
    pub async fn next(&mut self, deadline: Instant) -> Result<Option<Vec<Vec<u8>>>> {
        self.next_among(SCAN_STEP_KEYS, deadline).await
    }

    /// All that [`Self::next`] would give from the start, with the primaries scanned side by side.
    ///
    /// Each is checked when its own scan ends. Until then it has held every key that it began with.
    pub fn into_pages(self, pace: Pace) -> impl Stream<Item = Result<Vec<Vec<u8>>>> + Unpin {
        let Self { redis, pattern, primaries, .. } = self;
        stream::select_all(primaries.into_iter().map(|primary| {
            let (redis, pattern) = (Arc::clone(&redis), pattern.clone());
            let scan = Self { redis, pattern, primaries: vec![primary], finished: 0, cursor: 0 };
            let step = move |mut scan: Self| async move {
                Ok(scan.next(pace.next_deadline()).await?.map(|keys| (keys, scan)))
            };
            // As a task, a step does not run out of time while the reader is busy with another page.
            Box::pin(stream::try_unfold(scan, move |scan| {
                tokio::spawn(step(scan)).map(|ended| ended.expect("a step does not panic"))
            }))
        }))
    }

    /// As [`Self::next`], but Redis looks at only about `count` keys.
    pub async fn next_among(
        &mut self,
        count: usize,
        deadline: Instant,
    ) -> Result<Option<Vec<Vec<u8>>>> {
        let Some((primary, _)) = self.primaries.get(self.finished) else {
            self.check_unchanged(deadline).await?;
            return Ok(None);
        };
        let mut command = cmd("SCAN");
        command.arg(self.cursor).arg("MATCH").arg(&self.pattern).arg("COUNT").arg(count);
        let (cursor, keys) = primary.ask_on(Channel::Pool, &command, deadline).await?;
        self.cursor = cursor;
        if cursor == 0 {
            self.finished += 1;
        }
        Ok(Some(keys))
    }

    fn servers(&self) -> u64 {
        let identities: Vec<_> = self.primaries.iter().map(|(_, identity)| identity).collect();
        Digest::of(rmp_serde::to_vec(&identities).expect("identities are plain data")).number()
    }

    async fn check_unchanged(&self, deadline: Instant) -> Result<(), Cause> {
        for (primary, before) in &self.primaries {
            if ServerIdentity::of(primary, &self.redis, deadline).await? != *before {
                return Err(Cause::ScanInterrupted);
            }
        }
        Ok(())
    }
}

impl ServerIdentity {
    async fn of(node: &Node, redis: &Redis, deadline: Instant) -> Result<Self, Cause> {
        let mut identity = Self::default();
        let mut is_cluster_node = None;
        if let Some(info) = node.info(deadline).await? {
            is_cluster_node = info.get::<bool>("cluster_enabled");
            identity.run_id = info.get("run_id");
            identity.role = info.get("role");
        }
        if redis.topology.is_cluster() {
            let OwnView { epoch, slot_ranges, .. } = OwnView::of(node, deadline).await?;
            let has_moving_slot = slot_ranges.iter().any(|range| range.starts_with('['));
            if has_moving_slot {
                return Err(Cause::ScanInterrupted);
            }
            (identity.epoch, identity.slot_ranges) = (Some(epoch), slot_ranges);
        } else if is_cluster_node.unwrap_or(redis.topology.sharding() != Sharding::Unsharded) {
            match check_holds_every_slot(node, &redis.scratch, deadline).await {
                // The user of an import's source may be allowed its own keys and nothing else.
                Err(cause) if cause.is_forbidden() && is_cluster_node.is_none() => {}
                Err(cause) if cause.is_forbidden() => return Err(Cause::cluster_node()),
                checked => checked?,
            }
        }
        Ok(identity)
    }

    fn slot_count(&self) -> u32 {
        self.slot_ranges.iter().filter_map(|range| range_length(range)).sum()
    }
}

fn range_length(range: &str) -> Option<u32> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let first: u32 = first.parse().ok()?;
    let last: u32 = last.parse().ok()?;
    Some(last.checked_sub(first)? + 1)
}
