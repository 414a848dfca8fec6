//! Local servers that are set up to hide or refuse what hosted ones do.

use serde_json::json;
use tempfile::NamedTempFile;

use super::rig::{INCREMENT, persist, statistic, tour, wait_until_copied};
use crate::support::{Client, Cluster, Project, Redis, free_port, in_parallel, layout, until};

const EVICTING: &str = "tallybit_redis_evicting";

/// Makes a Cluster node refuse mixed slots and show no shards, as a sharding proxy does.
fn hide_shards(node: &Redis) {
    node.run(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    until("the node is up", || node.get::<String>(&["CLUSTER", "INFO"]).contains("state:ok"));
    node.run(&["ACL", "SETUSER", "default", "-cluster", "-role"]);
}

fn sharded_endpoint() -> Redis {
    let bus = free_port().to_string();
    let node = Redis::with(&["--cluster-enabled", "yes", "--cluster-port", &bus]);
    hide_shards(&node);
    node
}

fn refusals_of_mixed_slots(redis: &Redis) -> u64 {
    statistic(redis, "errorstat_CROSSSLOT:count=")
}

/// Adds a view to each of 50 posts, and returns how many were acknowledged.
fn update_many(client: &Client) -> usize {
    let updates: Vec<_> = (0..50).map(|id| json!({ "id": id, "incr": { "views": 1 } })).collect();
    let reply = client.send("POST", "/posts/stats:batchUpdate", json!({ "updates": updates }));
    let results = reply.json["results"].as_array().into_iter().flatten();
    results.filter(|result| result["outcomes"]["views"] == "applied").count()
}

#[test]
fn everything_works_on_a_sharded_endpoint() {
    tour(Project::new(&sharded_endpoint().url()));
}

#[test]
fn on_a_sharded_endpoint_only_the_probe_mixes_slots() {
    let redis = sharded_endpoint();
    let service = Project::new(&redis.url()).serve();
    let increment = |id| service.post(&format!("/posts/{id}/stats/views:incr")).status;
    assert_eq!(in_parallel(16, 400, increment), [200; 400]);
    assert_eq!(update_many(&service), 50);
    assert_eq!(refusals_of_mixed_slots(&redis), 1);
}

#[test]
fn a_server_without_shards_takes_a_batch_in_one_call() {
    let redis = Redis::start();
    let service = Project::new(&redis.url()).serve();
    service.post(INCREMENT).ok();
    let before = statistic(&redis, "cmdstat_evalsha:calls=");
    assert_eq!(update_many(&service), 50);
    assert_eq!(statistic(&redis, "cmdstat_evalsha:calls=") - before, 1);
}

#[test]
fn an_endpoint_that_becomes_sharded_refuses_one_batch_and_no_more() {
    let config = NamedTempFile::new().unwrap();
    let mut redis = Redis::with(&["--include", config.path().to_str().unwrap()]);
    let service = Project::new(&redis.url()).serve();
    std::fs::write(&config, format!("cluster-enabled yes\ncluster-port {}\n", free_port()))
        .unwrap();
    redis.restart();
    hide_shards(&redis);
    persist(&service, "GET", "/posts/7/stats").ok();

    assert_eq!(update_many(&service), 0);
    assert_eq!(update_many(&service), 50);
    service.get("/posts/7/stats/views").status(200).has(json!({ "value": 1 }));
}

#[test]
fn a_sharded_endpoint_gets_a_barrier_in_each_slot_that_is_written() {
    let mut cluster = Cluster { nodes: Vec::new() };
    let options = ["--repl-diskless-sync-delay", "0"];
    cluster.join(&options, |node| node.run(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]));
    cluster.join(&options, |_| {});
    cluster.wait_until_whole();
    let primary = &cluster.nodes[0];
    cluster.nodes[1].run(&["CLUSTER", "REPLICATE", &primary.get::<String>(&["CLUSTER", "MYID"])]);
    wait_until_copied(primary);

    let service = Project::new(&primary.url()).flags(&["--wait-replicas", "1"]).serve();
    assert_eq!(update_many(&service), 50);
    let before = statistic(primary, "cmdstat_unlink:calls=");
    assert_eq!(update_many(&service), 50);
    assert_eq!(statistic(primary, "cmdstat_unlink:calls=") - before, 50);
}

#[test]
fn a_node_that_hides_being_one_of_several_is_not_scanned() {
    let cluster = Cluster::start();
    let holds_registry = |node: &&Redis| node.try_run::<u8>(&["EXISTS", "tb:layouts"]).is_ok();
    let node = cluster.nodes.iter().find(holds_registry).unwrap();
    node.run(&["ACL", "SETUSER", "default", "-cluster", "-info"]);
    let project =
        Project::new(&node.url()).layouts(&[layout("posts/stats", 1, "", &["views u8 sat"])]);
    project.run(&["migrate"]).ok();
    project.run(&["export", "posts/stats"]).fails_with(&["redis+cluster://"]);
}

#[test]
fn an_eviction_policy_that_cannot_be_read_is_not_called_safe() {
    let redis = Redis::start();
    redis.run(&["ACL", "SETUSER", "blind", "on", ">secret", "~*", "+@all", "-info", "-config"]);
    let service = Project::new(&format!("redis://blind:secret@127.0.0.1:{}", redis.port)).serve();
    // Each check is refused twice.
    until("there have been four checks", || statistic(&redis, "errorstat_NOPERM:count=") >= 8);
    assert!(service.metric(EVICTING, &[]).unwrap().is_nan());
    assert!(service.metric("tallybit_redis_memory_used_ratio", &[]).unwrap().is_nan());
    assert_eq!(service.metric("tallybit_redis_up", &[]), Some(1.));
    assert_eq!(service.log().matches("cannot read Redis's eviction policy").count(), 1);
}

#[test]
fn without_info_the_eviction_policy_is_read_from_the_config() {
    let redis = Redis::with(&["--rename-command", "INFO", ""]);
    let project = Project::new(&redis.url());
    assert_eq!(project.serve().metric(EVICTING, &[]), Some(0.));
    redis.run(&["CONFIG", "SET", "maxmemory-policy", "volatile-lru"]);
    project.run(&["serve", "--listen", "127.0.0.1:0"]).fails_with(&["volatile-lru"]);
}

/// Only Redis 7.2.0 to 7.2.4 refuses such numbers.
#[test]
fn a_round_time_to_live_is_taken() {
    let redis = Redis::start();
    let posts = layout("posts/stats", 1, "ttl_seconds = 100_000_000", &["likes u8 sat"]);
    let project = Project::new(&redis.url()).layouts(&[posts]);
    let service =
        project.serve_with(&["--timeout-ms", "20000", "--idempotency-seconds", "100000000"]);
    service.with("idempotency-key", "k").call("PUT", "/posts/1/stats/likes/actors/ann").ok();
    let keys = redis.keys("tb:posts/stats:{1}*");
    assert_eq!(keys.len(), 3);
    for key in keys {
        assert!(redis.get::<i64>(&["TTL", &key]) > 99_000_000, "{key}");
    }
}

/// Only Linux lists its sockets' timers.
#[cfg(target_os = "linux")]
#[test]
fn an_idle_connection_is_kept_alive() {
    const ESTABLISHED: &str = "01";
    const KEEPALIVE_TIMER: &str = "02:";

    let redis = Redis::start();
    let service = Project::new(&redis.url()).serve();
    service.post(INCREMENT).ok();
    let redis_address = format!("0100007F:{:04X}", redis.port);
    until("the connections for reads and for writes have a keepalive timer", || {
        let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let is_kept_alive = |line: &&str| {
            let columns: Vec<_> = line.split_whitespace().collect();
            matches!(columns[..], [_, _, remote, ESTABLISHED, _, timer, ..]
                if remote == redis_address && timer.starts_with(KEEPALIVE_TIMER))
        };
        sockets.lines().filter(is_kept_alive).count() >= 2
    });
}
