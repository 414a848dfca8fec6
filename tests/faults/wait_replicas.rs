//! Under `--wait-replicas`, a write that finds nothing to change waits for the replicas all the same.

use rustix::process::Signal;
use serde_json::json;

use super::rig::{Fault, INCREMENT, VIEWS, persist, replica_of, statistic};
use crate::support::{Project, Redis, Service, layout, policy, until};

const WAIT: [&str; 2] = ["--wait-replicas", "1"];

/// It sends its replicas nothing of its own accord, so its offset moves only with a write.
fn quiet_primary() -> Redis {
    Redis::with(&["--repl-ping-replica-period", "3000", "--repl-timeout", "3600"])
}

fn offset(primary: &Redis) -> u64 {
    statistic(primary, "master_repl_offset:")
}

/// On Redis 7.0 the 504s would come without the barrier too, and only the offsets tell.
#[test]
fn no_repeat_is_acknowledged_for_a_state_that_the_replica_lacks() {
    let primary = quiet_primary();
    let replica = replica_of(&primary);
    let mask = "layout = \"users/rights\"\nversion = 1\nflags = [\"read\", \"admin\"]".to_owned();
    let project = Project::new(&primary.url())
        .layouts(&[layout("posts/stats", 1, "", &["likes u1 fail"]), mask])
        .config(&policy("default", &[(1, 3600)], ""));
    let first = project.serve();
    first.call("PUT", "/users/1/rights/admin").ok();
    let repeater = project.serve_with(&["--wait-replicas", "1", "--timeout-ms", "1500"]);
    replica.process.signal(Signal::STOP);

    let expect_unconfirmed_repeat = |method, path, key: Option<&str>| {
        let send = |service: &Service| match key {
            Some(key) => persist(&service.with("idempotency-key", key), method, path),
            None => persist(service, method, path),
        };
        send(&first).ok();
        let before = offset(&primary);
        send(&repeater).problem(504, "outcome_unknown");
        assert!(offset(&primary) > before, "{method} {path} propagated nothing");
    };
    expect_unconfirmed_repeat("DELETE", "/users/1/rights/admin", None);
    expect_unconfirmed_repeat("POST", "/posts/1/stats/likes:incr", None);
    expect_unconfirmed_repeat("POST", "/posts/2/stats/likes:incr", Some("k"));
    expect_unconfirmed_repeat("DELETE", "/posts/1/stats", None);
    expect_unconfirmed_repeat("POST", "/ratelimit/ann", None);
    expect_unconfirmed_repeat("DELETE", "/ratelimit/ann", None);
    expect_unconfirmed_repeat("DELETE", "/events/buy/actors/ann", None);
    assert_eq!(primary.keys("*scratch*"), [""; 0]);
}

#[test]
fn a_command_that_finds_its_work_done_still_asks_the_replicas() {
    let primary = quiet_primary();
    let _replica = replica_of(&primary);
    let project = Project::new(&primary.url()).flags(&WAIT);
    project.write("more.csv", "id,views\n1,4\n");
    for command in [
        &["migrate"][..],
        &["import", "posts/stats", "more.csv", "--mode", "add"],
        &["erase", "ann"],
    ] {
        project.run(command).ok();
        let before = offset(&primary);
        project.run(command).ok();
        assert!(offset(&primary) > before, "{command:?} propagated nothing");

        primary.run(&["ACL", "SETUSER", "default", "-wait"]);
        project.run(command).fails_with(&["refuses WAIT"]);
        primary.run(&["ACL", "SETUSER", "default", "+wait"]);
    }
}

#[test]
fn a_full_redis_confirms_a_delete() {
    let mut primary = Redis::start();
    let _replica = replica_of(&primary);
    let service = Project::new(&primary.url()).flags(&WAIT).serve();
    service.post(INCREMENT).ok();
    Fault::Full.during(&mut primary, || {
        service.call("DELETE", "/posts/1/stats").ok();
        service.call("DELETE", "/posts/1/stats").ok();
    });
}

#[test]
fn a_write_whose_barrier_did_not_run_is_not_confirmed() {
    let primary = Redis::start();
    let _replica = replica_of(&primary);
    let service = Project::new(&primary.url()).flags(&WAIT).serve();
    service.call("DELETE", "/ratelimit/ann").ok();
    primary.run(&["ACL", "SETUSER", "default", "-eval"]);
    service.call("DELETE", "/ratelimit/ann").problem(504, "outcome_unknown").naming("NOPERM");
}

#[test]
fn without_the_flag_a_write_that_changes_nothing_propagates_nothing() {
    let primary = quiet_primary();
    let _replica = replica_of(&primary);
    let service = Project::new(&primary.url()).serve();
    let once = service.with("idempotency-key", "k");
    once.post(INCREMENT).ok();
    let before = offset(&primary);
    once.post(INCREMENT).status(200).has(json!({ "value": 1 }));
    service.call("DELETE", "/ratelimit/ann").ok();
    assert_eq!(offset(&primary), before);
}

#[test]
fn a_refused_wait_is_named_in_the_log_and_in_the_reply() {
    for refusal in [
        &["--rename-command", "WAIT", ""][..],
        &["--user", "default", "on", "nopass", "~*", "+@all", "-wait"],
    ] {
        let redis = Redis::with(refusal);
        Project::new(&redis.url()).run(&["migrate"]).ok();
        let service = Project::new(&redis.url()).flags(&WAIT).serve();
        until("the start-up says so", || service.log().contains("every write will be a 504"));
        service.post(INCREMENT).problem(504, "outcome_unknown").naming("refuses WAIT");
        service.get(VIEWS).status(200).has(json!({ "value": 1 }));
    }
}
