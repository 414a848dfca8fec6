//! Several calls are in flight to one server, and each is sent no more than it must be.

use std::thread::scope;

use rustix::process::Signal;
use serde_json::json;

use super::rig::{INCREMENT, statistic};
use crate::support::{Cluster, Project, Redis, in_parallel, until};

#[test]
fn a_write_leaves_while_earlier_ones_are_unanswered() {
    let redis = Redis::start();
    let service =
        Project::new(&redis.url()).serve_with(&["--timeout-ms", "60000", "--log", "debug"]);
    service.post(INCREMENT).ok();
    let sent = || service.log().matches("records/update").count();
    let sent_before = sent();

    redis.process.signal(Signal::STOP);
    scope(|scope| {
        let writes = [1, 2, 3].map(|count| {
            let write = scope.spawn(|| service.post(INCREMENT).ok()["value"].take());
            until("the write has left", || sent() == sent_before + count);
            write
        });
        redis.process.signal(Signal::CONT);
        assert_eq!(writes.map(|write| write.join().unwrap()), [2, 3, 4]);
    });
}

#[test]
fn each_node_gets_a_scripts_source_once() {
    let cluster = Cluster::start();
    let service = Project::new(&cluster.url()).serve_with(&["--timeout-ms", "60000"]);
    let updates: Vec<_> = (0..300).map(|id| json!({ "id": id, "incr": { "likes": 1 } })).collect();
    let batch = json!({ "updates": updates });
    service.send("POST", "/posts/stats:batchUpdate", &batch).ok();
    for node in &cluster.nodes {
        node.run(&["SCRIPT", "FLUSH"]);
        node.run(&["CONFIG", "RESETSTAT"]);
    }

    in_parallel(8, 8, |_| service.send("POST", "/posts/stats:batchUpdate", &batch).ok());
    for node in &cluster.nodes {
        assert_eq!(statistic(node, "cmdstat_eval:calls="), 1);
    }
    for id in 0..300 {
        service.get(&format!("/posts/{id}/stats/likes")).status(200).has(json!({ "value": 9 }));
    }
}

#[test]
fn a_full_node_that_lacks_the_script_refuses_a_batch_after_one_source() {
    let cluster = Cluster::start();
    let service = Project::new(&cluster.url()).serve_with(&["--timeout-ms", "60000"]);
    for node in &cluster.nodes {
        node.run(&["CONFIG", "SET", "maxmemory", "1"]);
        node.run(&["CONFIG", "RESETSTAT"]);
    }

    let updates: Vec<_> = (0..300).map(|id| json!({ "id": id, "incr": { "likes": 1 } })).collect();
    let reply =
        service.send("POST", "/posts/stats:batchUpdate", json!({ "updates": updates })).ok();
    for result in reply["results"].as_array().unwrap() {
        assert_eq!(result["status"], 503);
        assert!(result.to_string().contains("out of memory"), "{result}");
    }
    for node in &cluster.nodes {
        let sources = statistic(node, "errorstat_OOM:count=");
        assert_eq!(sources, 1);
    }
}
