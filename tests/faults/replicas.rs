//! `--replica-reads` and `--wait-replicas`.

use rustix::process::Signal;
use serde_json::json;

use super::rig::{INCREMENT, VIEWS, replica_of, statistic, wait_until_copied};
use crate::support::{Project, Redis, Service, free_port, until};

/// Returns once the replica answers reads of a post with one view.
fn reading_from_a_replica() -> (Redis, Redis, Service) {
    let primary = Redis::start();
    let replica = replica_of(&primary);
    let service =
        Project::new(&primary.url()).serve_with(&["--replica-reads", "--timeout-ms", "4000"]);
    service.post(INCREMENT).ok();
    wait_until_copied(&primary);
    until("the replica answers", || {
        service.get(VIEWS).status(200).has(json!({ "value": 1 }));
        statistic(&replica, "cmdstat_get:calls=") > 0
    });
    (primary, replica, service)
}

#[test]
fn a_revoked_permission_is_gone_even_while_the_replica_has_it() {
    let (primary, replica, service) = reading_from_a_replica();
    service.call("PUT", "/users/1/permissions/read").ok();
    wait_until_copied(&primary);
    replica.run(&["CLIENT", "PAUSE", "60000", "WRITE"]);
    service.call("DELETE", "/users/1/permissions/read").ok();
    service.get("/users/1/permissions:check?all=read").status(200).has(json!({ "allowed": false }));
    assert_eq!(statistic(&primary, "cmdstat_getex:calls="), 1);
}

#[test]
fn a_replica_that_hears_nothing_from_its_primary_is_soon_passed_over() {
    let (primary, replica, service) = reading_from_a_replica();
    // Neither end gives the link up, so the replica goes on calling itself connected.
    for server in [&primary, &replica] {
        server.run(&["CONFIG", "SET", "repl-timeout", "3600"]);
    }
    replica.run(&["CLIENT", "PAUSE", "3600000", "WRITE"]);
    service.post(INCREMENT).ok();
    until("the write shows", || service.get(VIEWS).json["value"] == 2);
    assert!(replica.get::<String>(&["INFO", "replication"]).contains("master_link_status:up"));

    replica.run(&["CLIENT", "UNPAUSE"]);
    let before = statistic(&primary, "cmdstat_get:calls=");
    let mut reads = 0;
    until("the replica answers again", || {
        service.get(VIEWS).status(200).has(json!({ "value": 2 }));
        reads += 1;
        statistic(&primary, "cmdstat_get:calls=") < before + reads
    });
}

#[test]
fn a_replica_that_is_empty_and_out_of_sync_gives_no_zeros() {
    let primary = Redis::with(&["--repl-diskless-sync-delay", "0"]);
    let empty = Redis::with(&["--replicaof", "127.0.0.1", &free_port().to_string()]);
    // A sound replica gives the empty one's port as its own, so the primary goes on listing that.
    let (primary_port, empty_port) = (primary.port.to_string(), empty.port.to_string());
    let _sound = Redis::with(&[
        "--replicaof",
        "127.0.0.1",
        &primary_port,
        "--replica-announce-port",
        &empty_port,
    ]);
    let service =
        Project::new(&primary.url()).serve_with(&["--replica-reads", "--timeout-ms", "20000"]);
    service.post(INCREMENT).ok();
    until("the empty replica has been asked", || {
        service.get(VIEWS).status(200).has(json!({ "value": 1 }));
        statistic(&empty, "cmdstat_get:calls=") > 0
    });
}

#[test]
fn the_primary_answers_for_a_replica_that_is_stalled_or_dead() {
    for signal in [Signal::STOP, Signal::KILL] {
        let (_primary, replica, service) = reading_from_a_replica();
        replica.process.signal(signal);
        service.post(INCREMENT).ok();
        for _ in 0..5 {
            service.get(VIEWS).status(200).has(json!({ "value": 2 }));
        }
    }
}

#[test]
fn with_min_replicas_to_write_a_lone_primary_is_known_to_write_nothing() {
    let primary = Redis::start();
    let service = Project::new(&primary.url()).serve();
    primary.run(&["CONFIG", "SET", "min-replicas-to-write", "1"]);
    service.post(INCREMENT).problem(503, "store_unavailable").naming("NOREPLICAS");
    service.get("/users/1/permissions").problem(503, "store_unavailable");
    service.get(VIEWS).status(200).has(json!({ "value": 0 }));
}

#[test]
fn a_write_that_no_replica_confirms_is_a_504_and_so_is_its_replay() {
    let primary = Redis::start();
    let replica = replica_of(&primary);
    let service =
        Project::new(&primary.url()).serve_with(&["--wait-replicas", "1", "--timeout-ms", "2000"]);
    let once = service.with("idempotency-key", "k");
    replica.process.signal(Signal::STOP);
    once.post(INCREMENT).problem(504, "outcome_unknown").naming("replicas");
    primary.run(&["CLIENT", "KILL", "TYPE", "normal"]);
    once.post(INCREMENT).problem(504, "outcome_unknown").naming("replicas");
    service.get(VIEWS).status(200).has(json!({ "value": 1 }));

    replica.process.signal(Signal::CONT);
    until("the write is confirmed", || once.post(INCREMENT).json["value"] == 1);
    assert_eq!(replica.keys("tb:posts/stats:{1}").len(), 1);
}
