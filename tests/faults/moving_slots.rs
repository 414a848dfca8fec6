//! A slot that is stuck on its way to another node costs as few requests as it can.

use std::thread::scope;

use serde_json::json;

use super::rig::{INCREMENT, SlotMove, owner, statistic};
use crate::support::{Cluster, Project, Service, in_parallel, layout, policy, until};

const WINDOW: &str = "tb:rl:default:{ann}:3600";

fn serve_limits(cluster: &Cluster) -> Service {
    let config =
        policy("default", &[(5, 3600)], "") + &policy("login", &[(5, 3600)], "block_seconds = 60");
    Project::new(&cluster.url()).config(&config).serve_with(&["--timeout-ms", "4000"])
}

#[test]
fn a_write_that_waits_for_its_slot_holds_up_no_other() {
    let cluster = Cluster::start();
    let service = Project::new(&cluster.url()).serve_with(&["--timeout-ms", "60000"]);
    let source = owner(&cluster, "1");
    let neighbour = (2..).find(|id: &u32| owner(&cluster, &id.to_string()) == source).unwrap();
    service.post(INCREMENT).ok();
    let moving = SlotMove::begin(&cluster, "1");
    moving.carry("tb:posts/stats:{1}");

    scope(|scope| {
        let waiting = [(); 20].map(|()| scope.spawn(|| service.post(INCREMENT).status));
        until("the writes have been turned away many times", || {
            statistic(&cluster.nodes[source], "errorstat_TRYAGAIN:count=") > 40
        });
        for value in 1..=20 {
            let path = format!("/posts/{neighbour}/stats/views:incr");
            service.post(&path).status(200).has(json!({ "value": value }));
        }
        // Had the neighbour waited for them, they would have run out of patience by now.
        moving.finish();
        assert_eq!(waiting.map(|write| write.join().unwrap()), [200; 20]);
    });
    service.post(INCREMENT).status(200).has(json!({ "value": 22 }));
}

#[test]
fn an_id_without_an_override_is_limited_on_either_side_of_a_move() {
    let cluster = Cluster::start();
    let service = serve_limits(&cluster);
    let hit = || service.post("/ratelimit/ann");
    hit().status(200).has(json!({ "remaining": 4 }));

    let moving = SlotMove::begin(&cluster, "ann");
    hit().status(200).has(json!({ "remaining": 3 }));
    moving.carry(WINDOW);
    hit().status(200).has(json!({ "remaining": 2 }));
    service.send("POST", "/ratelimit", json!({ "checks": [{ "id": "ann", "cost": 2 }] })).ok();
    hit().problem(429, "rate_limited");
    assert_eq!(service.get("/ratelimit/ann/window").ok()["windows"][0]["used"], 5);

    moving.finish();
    hit().problem(429, "rate_limited");
}

#[test]
fn ids_on_either_side_of_a_move_are_limited_though_their_hits_come_together() {
    const IDS: [&str; 2] = ["ann", "u2441"];
    let cluster = Cluster::start();
    let config = policy("default", &[(1, 3600)], "on_store_failure = \"allow\"");
    let project = Project::new(&cluster.url()).config(&config);
    let service = project.serve_with(&["--timeout-ms", "8000"]);
    let slots = IDS.map(|id| cluster.nodes[0].get::<u16>(&["CLUSTER", "KEYSLOT", id]));
    assert_eq!(slots[0], slots[1]);
    for id in IDS {
        service.post(&format!("/ratelimit/{id}")).ok();
    }

    SlotMove::begin(&cluster, "ann").carry(WINDOW);
    let mut hits = 2.;
    until("hits have shared a call, and have been sent again one by one", || {
        in_parallel(16, 64, |number| {
            service.post(&format!("/ratelimit/{}", IDS[number % 2])).problem(429, "rate_limited");
        });
        hits += 64.;
        service.metric("tallybit_redis_batch_size_sum", &[]) > Some(hits + 16.)
    });
    assert_eq!(service.metric("tallybit_redis_failures_total", &[("cause", "refused")]), Some(0.));
}

#[test]
fn a_new_id_is_limited_during_a_move() {
    let cluster = Cluster::start();
    let service = serve_limits(&cluster);
    let moving = SlotMove::begin(&cluster, "ann");
    service.post("/ratelimit/ann").status(200).has(json!({ "remaining": 4 }));
    service.post("/ratelimit/ann").status(200).has(json!({ "remaining": 3 }));
    moving.finish();
    service.post("/ratelimit/ann").status(200).has(json!({ "remaining": 2 }));
}

#[test]
fn an_override_or_a_block_on_the_other_node_is_never_passed_over() {
    let cluster = Cluster::start();
    let service = serve_limits(&cluster);
    service.send("PUT", "/ratelimit/ann/override", json!({ "limits": [1] })).ok();
    service.post("/ratelimit/ann").ok();
    service.post("/ratelimit/ann?policy=login").ok();
    service.post("/ratelimit/ann?policy=login&cost=5").problem(429, "rate_limited");

    let moving = SlotMove::begin(&cluster, "ann");
    moving.carry("tb:rl:default:{ann}:o");
    moving.carry("tb:rl:login:{ann}:b");
    let hits = ["/ratelimit/ann", "/ratelimit/ann?policy=login"];
    for hit in hits {
        service.post(hit).problem(503, "store_unavailable");
    }
    moving.carry(WINDOW);
    moving.carry("tb:rl:login:{ann}:3600");
    for hit in hits {
        service.post(hit).problem(429, "rate_limited");
    }
}

#[test]
fn a_record_that_expires_is_written_on_either_side_of_a_move_unless_its_actors_are_apart() {
    let cluster = Cluster::start();
    let project = Project::new(&cluster.url()).layouts(&[layout(
        "a/b",
        1,
        "ttl_seconds = 1000",
        &["n u8 sat"],
    )]);
    let service = project.serve_with(&["--timeout-ms", "4000"]);
    service.post("/a/1/b/n:incr").ok();
    service.call("PUT", "/a/2/b/n/actors/ann").ok();

    let moving = SlotMove::begin(&cluster, "1");
    service.post("/a/1/b/n:incr").status(200).has(json!({ "value": 2 }));
    moving.carry("tb:a/b:{1}");
    service.post("/a/1/b/n:incr").status(200).has(json!({ "value": 3 }));
    moving.finish();
    let ttl: i64 = cluster.nodes[owner(&cluster, "1")].get(&["TTL", "tb:a/b:{1}"]);
    assert!((900..=1000).contains(&ttl), "{ttl}");

    SlotMove::begin(&cluster, "2").carry("tb:a/b:{2}:a");
    service.post("/a/2/b/n:incr").problem(503, "store_unavailable");
}
