//! Every route and command works on every kind of deployment.

use super::rig::{Sentinel, replica_of, tour};
use crate::support::{Cluster, Project, Redis};

#[test]
fn everything_works_behind_sentinel_in_any_database() {
    let primary = Redis::start();
    let sentinel = Sentinel::watching(&primary);
    tour(Project::new(&format!("{}/3", sentinel.url())));
    assert!(primary.get::<String>(&["INFO", "keyspace"]).contains("db3:"));
    assert_eq!(primary.keys("*"), [""; 0]);
}

#[test]
fn everything_works_on_a_cluster_and_uses_every_node() {
    let cluster = Cluster::start();
    tour(Project::new(&cluster.url()));
    assert!(cluster.nodes.iter().all(|node| !node.keys("tb:posts/stats:*").is_empty()));
}

#[test]
fn everything_works_while_waiting_for_a_replica() {
    let primary = Redis::start();
    let replica = replica_of(&primary);
    tour(Project::new(&primary.url()).flags(&["--wait-replicas", "1"]));
    assert_eq!(replica.keys("tb:posts/stats:{*"), primary.keys("tb:posts/stats:{*"));
}
