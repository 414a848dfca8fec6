//! Keeps the slot map up to date.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use redis::cmd;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::discovery::Discovery;
use super::endpoint::{Deployment, Endpoint};
use super::error::Cause;
use super::node::Node;
use super::replicas::PrimaryRole;
use super::sharding::Sharding;
use super::slot::Slot;
use super::slot_map::SlotMap;

/// A replaced primary goes on taking writes that will be lost, so this bounds that loss.
const REFRESH_EVERY: Duration = Duration::from_millis(250);
/// Every failed call asks for a refresh, and this keeps an outage from becoming a flood of them.
const REFRESH_GAP_MIN: Duration = Duration::from_millis(25);
/// Short, because a primary that is silent holds up the next offsets of the others.
const OFFSET_TIMEOUT: Duration = Duration::from_millis(750);

pub struct Topology {
    discovery: Discovery,
    state: watch::Sender<State>,
    refresh_requested: Arc<Notify>,
    /// A single server counts as sharded until it has been asked, since that works on any server.
    is_sharded_endpoint: AtomicBool,
}

enum State {
    /// The first discovery has not ended.
    Unknown,
    /// No discovery has succeeded yet. A later failure never replaces a map.
    Failed(Cause),
    Known(Arc<SlotMap>),
}

impl Topology {
    /// Refreshes the map in the background for as long as the topology is in use.
    pub fn watch(endpoint: Endpoint, with_replicas: bool) -> Arc<Self> {
        let is_single = endpoint.deployment == Deployment::Single;
        let discovery = Discovery::new(endpoint, with_replicas);
        let state = if is_single {
            let server = Arc::clone(&discovery.seeds[0]);
            State::Known(Arc::new(SlotMap::unsharded(server, Vec::new())))
        } else {
            State::Unknown
        };
        let refresh_requested = Arc::new(Notify::new());
        let topology = Arc::new(Self {
            discovery,
            state: watch::Sender::new(state),
            refresh_requested: Arc::clone(&refresh_requested),
            is_sharded_endpoint: AtomicBool::new(is_single),
        });
        if !is_single || with_replicas {
            tokio::spawn(keep_refreshing(Arc::downgrade(&topology), refresh_requested));
        }
        if with_replicas {
            tokio::spawn(keep_sampling_offsets(Arc::downgrade(&topology)));
        }
        topology
    }

    /// The server, if the URL names it as a single one.
    pub fn single_server(&self) -> Option<&Node> {
        let is_single = self.discovery.endpoint.deployment == Deployment::Single;
        is_single.then(|| &*self.discovery.seeds[0])
    }

    pub fn sharding(&self) -> Sharding {
        if self.is_cluster() {
            Sharding::Cluster
        } else if self.is_sharded_endpoint.load(Relaxed) {
            Sharding::BehindEndpoint
        } else {
            Sharding::Unsharded
        }
    }

    /// A Cluster's URL has settled the matter, so there this changes nothing.
    pub fn set_sharding(&self, sharding: Sharding) {
        self.is_sharded_endpoint.store(sharding == Sharding::BehindEndpoint, Relaxed);
    }

    pub fn is_cluster(&self) -> bool {
        self.discovery.endpoint.deployment == Deployment::Cluster
    }

    /// Waits for the first discovery if that has not ended.
    pub async fn map(&self, deadline: Instant) -> Result<Arc<SlotMap>, Cause> {
        if let Some(map) = self.known_map() {
            return Ok(map);
        }
        let mut states = self.state.subscribe();
        let discovered = states.wait_for(|state| !matches!(state, State::Unknown));
        let Ok(Ok(state)) = timeout_at(deadline, discovered).await else {
            return Err(Cause::Timeout);
        };
        match &*state {
            State::Known(map) => Ok(Arc::clone(map)),
            State::Failed(cause) => Err(cause.clone()),
            State::Unknown => Err(Cause::Timeout),
        }
    }

    /// A small number that is the same for all slots of one primary, as far as is known.
    pub fn primary_number(&self, slot: Slot) -> usize {
        if !self.is_cluster() {
            return 0;
        }
        self.known_map().and_then(|map| map.primary_number(slot)).unwrap_or(0)
    }

    pub fn request_refresh(&self) {
        self.refresh_requested.notify_one();
    }

    /// The data server that `witness` names.
    pub fn node(&self, witness: &Node, host: &str, port: u16) -> Arc<Node> {
        self.discovery.node(witness, host, port)
    }

    pub fn known_map(&self) -> Option<Arc<SlotMap>> {
        match &*self.state.borrow() {
            State::Known(map) => Some(Arc::clone(map)),
            State::Unknown | State::Failed(_) => None,
        }
    }

    /// Fails only if an older map stays in use. Without one, callers get the cause themselves.
    async fn refresh(&self) -> Result<(), Cause> {
        let known = self.known_map();
        let state = match self.discovery.discover(known.as_deref()).await {
            Ok(map) => State::Known(Arc::new(map)),
            Err(cause) if known.is_some() => return Err(cause),
            Err(cause) => State::Failed(cause),
        };
        self.state.send_replace(state);
        Ok(())
    }
}

async fn keep_refreshing(topology: Weak<Topology>, refresh_requested: Arc<Notify>) {
    let mut was_failing = false;
    while let Some(topology) = topology.upgrade() {
        let refreshed = topology.refresh().await;
        drop(topology);
        if let Err(cause) = &refreshed
            && !was_failing
        {
            tracing::warn!(
                cause = cause.in_full(),
                "cannot learn which servers are primaries, so the last known ones stay in use"
            );
        }
        was_failing = refreshed.is_err();
        sleep(REFRESH_GAP_MIN).await;
        let _ = timeout(REFRESH_EVERY - REFRESH_GAP_MIN, refresh_requested.notified()).await;
    }
}

/// Notes how far each primary's replication has come, which its replicas must keep up with.
async fn keep_sampling_offsets(topology: Weak<Topology>) {
    while let Some(map) = topology.upgrade().map(|topology| topology.known_map()) {
        if let Some(map) = map {
            let primaries = map.primaries().iter().filter(|primary| map.has_replicas(primary));
            join_all(primaries.map(|primary| sample_offset(primary))).await;
        }
        sleep(REFRESH_EVERY).await;
    }
}

async fn sample_offset(primary: &Node) {
    let asked_at = Instant::now();
    let reply = primary.ask(&cmd("ROLE"), asked_at + OFFSET_TIMEOUT).await;
    // A primary that has restarted counts from 0 again, and a replica that has not noticed would
    // seem to be ahead of it. Such a replica is not listed.
    if let Some(role) = reply.ok().and_then(PrimaryRole::parse)
        && !role.replicas.is_empty()
    {
        primary.offsets.record(asked_at, role.offset);
    }
}
