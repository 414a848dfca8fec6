//! A Cluster of three primaries with a replica each, which fails over and moves slots.

use std::time::{Duration, Instant};

use super::deployment::{Deployment, Event};
use crate::faults::rig::{
    Calendar, DURABLE, Fault, SlotMove, is_primary, node_id, wait_until_copied,
};
use crate::support::{Cluster, Redis, until};

const SHARDS: usize = 3;

/// Redis gives up a failover that it was asked for after five seconds.
const FAILOVER_RETRY: Duration = Duration::from_secs(6);

const OPTIONS: [[&str; 2]; 7] = [
    // Roles change only when the test says so, however busy the machine is.
    ["--cluster-replica-no-failover", "yes"],
    // A step of the clock by a day must not make a replica seem too old to be elected.
    ["--cluster-replica-validity-factor", "0"],
    ["--cluster-allow-replica-migration", "no"],
    // Nodes exchange their views, and may repeat an election, at multiples of this.
    ["--cluster-node-timeout", "3000"],
    // A step of the clock by a day must not look like a silent link.
    ["--repl-timeout", "1000000"],
    ["--repl-diskless-sync-delay", "0"],
    // The other shards go on taking writes while one has no primary.
    ["--cluster-require-full-coverage", "no"],
];

/// Nodes `n` and `n + SHARDS` make up a shard.
pub struct ReplicatedCluster {
    cluster: Cluster,
    last_shard: usize,
}

/// The positions of a shard's nodes.
struct Shard {
    primary: usize,
    replica: usize,
}

impl Deployment for ReplicatedCluster {
    const EVENTS: &[Event] = &[
        Event::SlotMove,
        Event::Fault(Fault::Stall),
        Event::Fault(Fault::FlushedScripts),
        Event::PlannedFailover,
        Event::SlotMove,
        Event::FailoverAfterKill,
        Event::SlotMove,
        Event::AutomaticFailover,
        Event::Fault(Fault::Full),
        Event::Fault(Fault::Crash),
        Event::Fault(Fault::CutConnections),
        Event::SlotMove,
        Event::Fault(Fault::Busy),
    ];

    fn start(calendar: &Calendar) -> Self {
        let options = [&DURABLE, OPTIONS.as_flattened()].concat();
        let clock = Some(&calendar.clock);
        let mut cluster = Cluster::launch([&options; SHARDS], [clock; SHARDS]);
        for _ in 0..SHARDS {
            cluster.add_node(&options, clock, |_| {});
        }
        cluster.wait_until_whole();
        let (primaries, replicas) = cluster.nodes.split_at(SHARDS);
        for (primary, replica) in primaries.iter().zip(replicas) {
            replica.run(&["CLUSTER", "REPLICATE", &node_id(primary)]);
        }
        let started = Self { cluster, last_shard: 0 };
        started.wait_until_settled();
        started
    }

    fn url(&self) -> String {
        self.cluster.url()
    }

    fn flags(&self) -> &[&str] {
        &["--wait-replicas", "1"]
    }

    fn next_primary(&mut self) -> &mut Redis {
        let shard = self.next_shard();
        &mut self.cluster.nodes[shard.primary]
    }

    fn undergo(&mut self, event: Event, busy_tag: &str, outage: impl FnOnce()) {
        match event {
            Event::Fault(fault) => fault.during(self.next_primary(), outage),
            Event::PlannedFailover => {
                let shard = self.next_shard();
                promote(&self.cluster.nodes[shard.replica], &["CLUSTER", "FAILOVER"]);
            }
            Event::FailoverAfterKill => {
                let shard = self.next_shard();
                self.cluster.nodes[shard.primary].process.kill();
                outage();
                promote(&self.cluster.nodes[shard.replica], &["CLUSTER", "FAILOVER", "FORCE"]);
                self.cluster.nodes[shard.primary].restart();
            }
            Event::AutomaticFailover => {
                let shard = self.next_shard();
                let forbid = |node: &Redis, answer| {
                    node.run(&["CONFIG", "SET", "cluster-replica-no-failover", answer]);
                };
                forbid(&self.cluster.nodes[shard.replica], "no");
                self.cluster.nodes[shard.primary].process.kill();
                until("the replica is elected", || is_primary(&self.cluster.nodes[shard.replica]));
                forbid(&self.cluster.nodes[shard.replica], "yes");
                self.cluster.nodes[shard.primary].restart();
            }
            Event::SlotMove => SlotMove::begin(&self.cluster, busy_tag).finish(),
            Event::Midnight | Event::LateWrite | Event::InstanceKill => {
                panic!("the run makes {event:?}")
            }
        }
        self.wait_until_settled();
    }

    fn calm_down(&self) -> u64 {
        0
    }
}

impl ReplicatedCluster {
    fn next_shard(&mut self) -> Shard {
        self.last_shard = (self.last_shard + 1) % SHARDS;
        let first = self.last_shard;
        let second = first + SHARDS;
        if is_primary(&self.cluster.nodes[first]) {
            Shard { primary: first, replica: second }
        } else {
            Shard { primary: second, replica: first }
        }
    }

    /// Redis itself can lose data when one event overlaps the next: a key that has just moved is
    /// not yet on its new replica, and a replica that has just copied its primary has no log yet.
    fn wait_until_settled(&self) {
        let nodes = &self.cluster.nodes;
        until("the nodes agree on their roles and slots", || {
            let Some(first) = view(&nodes[0]) else { return false };
            let primaries = first.iter().filter(|line| line.contains("master")).count();
            primaries == SHARDS && nodes.iter().all(|node| view(node).as_ref() == Some(&first))
        });
        for primary in nodes.iter().filter(|node| is_primary(node)) {
            wait_until_copied(primary);
        }
        until("every node has its log", || nodes.iter().all(has_log));
        self.cluster.wait_until_whole();
    }
}

fn promote(replica: &Redis, command: &[&str]) {
    let mut next_attempt = Instant::now();
    until("the replica is a primary", || {
        if Instant::now() >= next_attempt {
            // It is refused if the attempt before has just succeeded.
            let _ = replica.try_run::<()>(command);
            next_attempt = Instant::now() + FAILOVER_RETRY;
        }
        is_primary(replica)
    });
}

/// What `node` believes of each node's flags and primary, and of each primary's epoch and slots.
/// `None` while it loads its primary's data.
fn view(node: &Redis) -> Option<Vec<String>> {
    let nodes: String = node.try_run(&["CLUSTER", "NODES"]).ok()?;
    let mut view = Vec::new();
    for line in nodes.replace("myself,", "").lines() {
        let words: Vec<_> = line.split(' ').collect();
        let [id, _address, flags, primary, _ping, _pong, epoch, _link, slots @ ..] = &words[..]
        else {
            panic!("not a line of CLUSTER NODES: {line}");
        };
        if flags.contains("master") {
            view.push(format!("{id} {flags} {epoch} {slots:?}"));
        } else {
            view.push(format!("{id} {flags} {primary}"));
        }
    }
    view.sort();
    Some(view)
}

fn has_log(node: &Redis) -> bool {
    let info: String = node.get(&["INFO", "persistence"]);
    let wanted = ["aof_enabled:1", "aof_rewrite_in_progress:0", "aof_rewrite_scheduled:0"];
    wanted.iter().all(|line| info.contains(line))
}
