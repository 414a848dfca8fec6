//! Asks the servers for the slot map: one server, a Sentinel group, or a Cluster.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use futures_util::future::{join_all, select_ok};
use redis::{Value, cmd};
use tokio::time::Instant;

use super::endpoint::{Deployment, Endpoint};
use super::error::{Cause, parse};
use super::node::Node;
use super::replicas::PrimaryRole;
use super::slot_map::{Shard, SlotMap};

/// Short, because a server that is silent holds up the news from the others.
const REFRESH_TIMEOUT: Duration = Duration::from_millis(500);
/// For a question that has to wait for a connection to open, with its TLS handshake and login.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Discovery {
    pub endpoint: Endpoint,
    /// The servers that the URL names.
    pub seeds: Vec<Arc<Node>>,
    with_replicas: bool,
    /// Data servers by host and port, so that their connections outlive each map.
    nodes: Mutex<HashMap<(String, u16), Weak<Node>>>,
}

/// The primary according to one Sentinel.
struct SentinelView {
    /// Grows with each failover.
    epoch: u64,
    primary: Arc<Node>,
}

impl Discovery {
    pub fn new(endpoint: Endpoint, with_replicas: bool) -> Self {
        let seeds = endpoint.seeds.iter().map(|seed| Arc::new(Node::new(seed.clone(), &[])));
        let seeds = seeds.collect();
        Self { endpoint, seeds, with_replicas, nodes: Mutex::default() }
    }

    /// The data server that `witness` names. A witness leaves the host out if that is its own.
    pub fn node(&self, witness: &Node, host: &str, port: u16) -> Arc<Node> {
        let host = if host.is_empty() { witness.host() } else { host };
        let address = (host.to_owned(), port);
        let mut nodes = self.nodes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(node) = nodes.get(&address).and_then(Weak::upgrade) {
            return node;
        }
        nodes.retain(|_, node| node.strong_count() > 0);
        let server = self.endpoint.data_server(host.to_owned(), port);
        let node = Arc::new(Node::new(server, &self.endpoint.tls_names()));
        nodes.insert(address, Arc::downgrade(&node));
        node
    }

    /// `known` is the map in use, if there is one.
    pub async fn discover(&self, known: Option<&SlotMap>) -> Result<SlotMap, Cause> {
        let timeout = if known.is_some() { REFRESH_TIMEOUT } else { FIRST_CONTACT_TIMEOUT };
        match &self.endpoint.deployment {
            Deployment::Single => self.ask_primary(Arc::clone(&self.seeds[0])).await,
            Deployment::Sentinel { name } => {
                let primary = self.ask_sentinels(name, timeout).await?;
                self.ask_primary(primary).await
            }
            Deployment::Cluster => match (self.ask_cluster(&self.seeds, timeout).await, known) {
                (Err(_), Some(known)) => {
                    self.ask_cluster(&known.primaries_and_replicas(), timeout).await
                }
                (map, _) => map,
            },
        }
    }

    /// While Sentinels disagree, the one with the highest epoch knows of the last failover.
    async fn ask_sentinels(&self, name: &str, timeout: Duration) -> Result<Arc<Node>, Cause> {
        let deadline = Instant::now() + timeout;
        let questions = self.seeds.iter().map(|seed| self.ask_sentinel(seed, name, deadline));
        let views = join_all(questions).await.into_iter();
        let latest = views.max_by_key(|view| view.as_ref().ok().map(|view| view.epoch));
        Ok(latest.expect("a URL names a server")?.primary)
    }

    async fn ask_sentinel(
        &self,
        sentinel: &Node,
        name: &str,
        deadline: Instant,
    ) -> Result<SentinelView, Cause> {
        let state: HashMap<String, String> =
            sentinel.ask(cmd("SENTINEL").arg("MASTER").arg(name), deadline).await?;
        let epoch = state.get("config-epoch").and_then(|epoch| epoch.parse().ok());
        let (host, port): (String, u16) = sentinel
            .ask(cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(name), deadline)
            .await?;
        Ok(SentinelView { epoch: epoch.unwrap_or(0), primary: self.node(sentinel, &host, port) })
    }

    /// Checks that `primary` is one, and learns its replicas.
    async fn ask_primary(&self, primary: Arc<Node>) -> Result<SlotMap, Cause> {
        // No map holds a new primary yet, so its connection needs time to open.
        let role = primary.ask(&cmd("ROLE"), Instant::now() + FIRST_CONTACT_TIMEOUT).await?;
        let role = PrimaryRole::parse(role)
            .ok_or_else(|| Cause::unreachable(format!("{} is not a primary", primary.address)))?;
        let mut replicas = Vec::new();
        if self.with_replicas {
            for (host, port) in role.replicas {
                replicas.push(self.node(&primary, &host, port));
            }
        }
        Ok(SlotMap::unsharded(primary, replicas))
    }

    /// Takes the first good answer.
    async fn ask_cluster(&self, nodes: &[Arc<Node>], timeout: Duration) -> Result<SlotMap, Cause> {
        let deadline = Instant::now() + timeout;
        let questions = nodes.iter().map(|node| Box::pin(self.ask_cluster_node(node, deadline)));
        let (map, _slower) = select_ok(questions).await?;
        Ok(map)
    }

    async fn ask_cluster_node(&self, node: &Node, deadline: Instant) -> Result<SlotMap, Cause> {
        // A node that is cut off from the others knows nothing of the failover that replaced it.
        let info: String = node.ask(cmd("CLUSTER").arg("INFO"), deadline).await?;
        if !info.contains("cluster_state:ok") {
            return Err(Cause::unreachable(format!("{} says the Cluster is down", node.address)));
        }
        let ranges: Vec<Vec<Value>> = node.ask(cmd("CLUSTER").arg("SLOTS"), deadline).await?;
        if ranges.is_empty() {
            return Err(Cause::unreachable(format!("{} knows of no slots", node.address)));
        }
        let shards = ranges.iter().map(|range| self.read_shard(node, range));
        Ok(SlotMap::new(shards.collect::<Result<_, _>>()?))
    }

    /// Reads one entry of `CLUSTER SLOTS`: the first and last slot, the primary, then its replicas.
    fn read_shard(&self, witness: &Node, range: &[Value]) -> Result<Shard, Cause> {
        let [first, last, servers @ ..] = range else { return Err(Cause::UnexpectedReply) };
        let mut servers = servers.iter().filter_map(|server| self.read_server(witness, server));
        Ok(Shard {
            slots: parse(first.clone())?..=parse(last.clone())?,
            primary: servers.next().ok_or(Cause::UnexpectedReply)?,
            replicas: servers.collect(),
        })
    }

    fn read_server(&self, witness: &Node, server: &Value) -> Option<Arc<Node>> {
        let [host, port, ..] = server.as_sequence()? else { return None };
        let host: Option<String> = parse(host.clone()).ok()?;
        let port = parse(port.clone()).ok()?;
        Some(self.node(witness, &host.unwrap_or_default(), port))
    }
}
