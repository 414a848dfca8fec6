//! An instance that starts while one shard of a Cluster is dead.

use rustix::process::Signal;
use serde_json::json;

use super::rig::{persist, serve_hastily};
use crate::support::{Cluster, Project, Redis, until};

const PARTIAL_COVERAGE: [&str; 2] = ["--cluster-require-full-coverage", "no"];

fn holds(node: &Redis, key: &str) -> bool {
    node.try_run::<u8>(&["EXISTS", key]).is_ok()
}

fn id_on(node: &Redis) -> u32 {
    (0..).find(|id: &u32| holds(node, &id.to_string())).unwrap()
}

fn registry_position(cluster: &Cluster) -> usize {
    cluster.nodes.iter().position(|node| holds(node, "tb:layouts")).unwrap()
}

#[test]
fn the_living_shards_are_served() {
    for signal in [Signal::KILL, Signal::STOP] {
        let cluster = Cluster::with(&PARTIAL_COVERAGE);
        let living = registry_position(&cluster);
        let dead = &cluster.nodes[(living + 1) % 3];
        let living_id = id_on(&cluster.nodes[living]);
        let dead_id = id_on(dead);
        dead.process.signal(signal);

        let service = serve_hastily(&Project::new(&cluster.url()), &[]);
        persist(&service, "POST", &format!("/posts/{living_id}/stats/views:incr"))
            .status(200)
            .has(json!({ "value": 1 }));
        service.get(&format!("/posts/{dead_id}/stats")).problem(503, "store_unavailable");
        assert_eq!(service.metric("tallybit_redis_up", &[]), Some(0.));
    }
}

#[test]
fn without_the_registry_limits_are_served_and_records_wait() {
    let mut cluster = Cluster::with(&PARTIAL_COVERAGE);
    let dead = registry_position(&cluster);
    let id = id_on(&cluster.nodes[(dead + 1) % 3]);
    cluster.nodes[dead].process.kill();

    let service = Project::new(&cluster.url()).spawn(&["--timeout-ms", "20000"]);
    let increment = format!("/posts/{id}/stats/views:incr");
    persist(&service, "POST", &format!("/ratelimit/{id}"))
        .status(200)
        .has(json!({ "allowed": true }));
    service.post(&increment).problem(503, "store_unavailable");
    assert_eq!(service.get("/readyz").status, 503);

    cluster.nodes[dead].restart();
    service.wait_until_ready();
    persist(&service, "POST", &increment).status(200).has(json!({ "value": 1 }));
}

#[test]
fn a_cluster_that_is_down_as_a_whole_is_joined_when_it_is_back() {
    let mut cluster = Cluster::with(&["--cluster-node-timeout", "1000"]);
    cluster.nodes[0].process.kill();
    until("the others have given up", || {
        let is_down =
            |node: &Redis| node.get::<String>(&["CLUSTER", "INFO"]).contains("state:fail");
        cluster.nodes[1..].iter().all(is_down)
    });
    let service = Project::new(&cluster.url()).spawn(&["--timeout-ms", "20000"]);
    service.post("/ratelimit/ann").problem(503, "store_unavailable");

    cluster.nodes[0].restart();
    service.wait_until_ready();
    persist(&service, "POST", "/ratelimit/ann").status(200).has(json!({ "allowed": true }));
}
