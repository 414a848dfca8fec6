//! Sentinel replaces the primary under load.

use serde_json::json;

use super::rig::{INCREMENT, Retry, Sentinel, Traffic, replica_of, serve_hastily};
use crate::support::{Project, Redis, until};

fn fail_over(cause: impl FnOnce(&mut Redis, &Sentinel)) {
    let mut primary = Redis::start();
    let replica = replica_of(&primary);
    let sentinel = Sentinel::watching(&primary);
    sentinel.wait_until_it_knows_a_replica();
    let service = serve_hastily(&Project::new(&sentinel.url()), &["--wait-replicas", "1"]);

    let unkeyed = Traffic::new(Retry::Never);
    let keyed = Traffic::new(Retry::WithKey);
    let mut next_replica = None;
    keyed.under_load(&[&service], || {
        unkeyed.under_load(&[&service], || {
            cause(&mut primary, &sentinel);
            sentinel.wait_until_it_names(&replica);
            next_replica = Some(replica_of(&replica));
        });
    });
    primary.process.kill();
    unkeyed.assert_correct(&service);
    keyed.assert_correct(&service);
}

#[test]
fn with_wait_replicas_a_dead_primary_loses_nothing_that_was_acknowledged() {
    fail_over(|primary, sentinel| {
        primary.process.kill();
        sentinel.ask::<()>(&["SET", "main", "down-after-milliseconds", "1000"]).unwrap();
    });
}

#[test]
fn with_wait_replicas_a_replaced_primary_that_still_runs_acknowledges_nothing() {
    fail_over(|_, sentinel| {
        until("the failover starts", || sentinel.ask::<()>(&["FAILOVER", "main"]).is_ok());
    });
}

#[test]
fn the_primary_stays_in_use_while_every_sentinel_is_down() {
    let primary = Redis::start();
    let mut sentinel = Sentinel::watching(&primary);
    let service = Project::new(&sentinel.url()).serve();
    sentinel.process.kill();
    until("the log warns of it", || service.log().contains("the last known ones stay in use"));
    for value in 1..=3 {
        // A broken connection makes the service ask the Sentinels again.
        primary.run(&["CLIENT", "KILL", "TYPE", "normal"]);
        service.post(INCREMENT).status(200).has(json!({ "value": value }));
    }
}

#[test]
fn a_name_that_the_sentinels_do_not_know_is_logged() {
    let primary = Redis::start();
    let sentinel = Sentinel::watching(&primary);
    let url = format!("redis+sentinel://127.0.0.1:{}/other", sentinel.port);
    let service = Project::new(&url).spawn(&[]);
    until("the log has the cause", || service.log().contains("No such master"));
}
