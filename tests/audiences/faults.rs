//! Audiences on a Redis that is full, stalled, gone or replicated.

use std::sync::mpsc;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{ask, count, list, mark, start};
use crate::support::{Cluster, Project, Redis, free_port, until};

fn set_full(redis: &Redis, full: bool) {
    redis.run(&["CONFIG", "SET", "maxmemory", if full { "1" } else { "0" }]);
}

fn views() -> Value {
    json!({ "of": { "event": "view" } })
}

#[test]
fn a_batch_is_a_503_only_if_no_partition_took_any_of_it() {
    let cluster = Cluster::start();
    let app = Project::new(&cluster.url()).serve();
    let marks = Value::from_iter((0..500).map(|actor| json!({ "event": "view", "actor": actor })));
    let send = || app.send("POST", "/events:batchMark", json!({ "marks": marks }));

    cluster.nodes.iter().for_each(|node| set_full(node, true));
    send().problem(503, "store_unavailable");
    assert!(cluster.nodes.iter().all(|node| node.keys("tb:aud:*").is_empty()));

    set_full(&cluster.nodes[1], false);
    send().problem(504, "outcome_unknown");
    assert!((1..500).contains(&count(&app, json!({ "event": "view" }))));

    cluster.nodes.iter().for_each(|node| set_full(node, false));
    send().ok();
    assert_eq!(count(&app, json!({ "event": "view" })), 500);
}

#[test]
fn a_full_redis_still_answers_and_gives_marks_up() {
    let (redis, project, app) = start();
    mark(&app, "view", 0, ["ana", "ben", "cy"]);
    set_full(&redis, true);
    app.call("PUT", "/events/view/actors/dee").problem(503, "store_unavailable");
    app.call("DELETE", "/events/view/actors/ana").ok();
    project.run(&["erase", "ben"]).ok();
    ask(&app, "list", views()).status(200).has(json!({ "actors": ["cy"] }));
}

#[test]
fn a_question_fails_as_a_whole_when_one_partition_is_out_of_reach() {
    let mut cluster = Cluster::start();
    let app = Project::new(&cluster.url()).serve_with(&["--timeout-ms", "4000"]);
    mark(&app, "view", 0, 0..100);
    cluster.nodes[2].process.kill();
    ask(&app, "count", views()).problem(503, "store_unavailable");
}

#[test]
fn a_query_ends_at_its_own_deadline() {
    let redis = Redis::start();
    let flags = ["--timeout-ms", "600000", "--query-timeout-ms", "300"];
    let app = Project::new(&redis.url()).serve_with(&flags);
    redis.process.signal(Signal::STOP);
    ask(&app, "count", views()).problem(503, "store_unavailable").naming("--query-timeout-ms");
}

#[test]
fn a_fifth_query_is_turned_away_while_four_are_stuck() {
    let redis = Redis::with(&["--replica-serve-stale-data", "no"]);
    let flags = ["--timeout-ms", "100000", "--query-timeout-ms", "50000"];
    let app = Project::new(&redis.url()).serve_with(&flags);
    // A replica without its primary turns reads away, and the queries keep trying.
    redis.run(&["REPLICAOF", "127.0.0.1", &free_port().to_string()]);
    let (sender, replies) = mpsc::channel();
    std::thread::scope(|scope| {
        for _ in 0..5 {
            scope.spawn(|| sender.send(ask(&app, "count", views())).unwrap());
        }
        replies.recv().unwrap().problem(503, "overloaded");
        redis.run(&["REPLICAOF", "NO", "ONE"]);
        assert_eq!(replies.iter().take(4).filter(|reply| reply.status == 200).count(), 4);
    });
}

#[test]
fn a_replica_answers_questions_until_it_dies() {
    let primary = Redis::with(&["--repl-diskless-sync-delay", "0"]);
    let mut replica = Redis::with(&["--replicaof", "127.0.0.1", &primary.port.to_string()]);
    let project = Project::new(&primary.url());
    let app = project.serve_with(&["--timeout-ms", "20000", "--replica-reads"]);
    mark(&app, "view", 0, ["ana", "ben"]);
    until("the replica has answered a whole list", || {
        primary.run(&["CONFIG", "RESETSTAT"]);
        ask(&app, "list", views()).json["actors"].as_array().is_some_and(|found| found.len() == 2)
            && !primary.get::<String>(&["INFO", "commandstats"]).contains("cmdstat_lindex")
    });
    replica.process.kill();
    assert_eq!(list(&app, json!({ "event": "view" })), ["ana", "ben"]);
}
