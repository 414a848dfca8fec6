//! The top list and the feed through kills, late writes, failovers, a full Redis and moving slots.

use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use super::{Cursor, JOURNAL, adding, project, start, top, update};
use crate::faults::rig::{
    Fault, SlotMove, durable_redis, is_primary, node_id, owner, persist, replica_of, serve_hastily,
    wait_until_copied,
};
use crate::support::{Client, Cluster, PLACEMENTS, Redis, until};

const LAG: Duration = Duration::from_secs(2);

/// Every list on the way must be `expected`, or say that it is incomplete.
#[track_caller]
fn assert_heals(client: &Client, query: &str, expected: &str) {
    until("the list is complete", || {
        let status = client.get(&format!("/t/r:top?field=n&{query}")).status;
        let list = if status == 503 { "?".to_owned() } else { top(client, query) };
        assert!(list.ends_with('?') || list == expected, "{list}");
        list == expected
    });
}

#[test]
fn what_a_killed_instance_has_written_is_ranked_and_listed_by_another() {
    let (redis, cluster) = (Redis::start(), Cluster::start());
    for url in [redis.url(), cluster.url()] {
        for (number, placement) in PLACEMENTS.into_iter().enumerate() {
            let project = project(&url, placement).flags(&["--namespace", &number.to_string()]);
            let (mut writer, reader) = (project.serve(), project.serve());
            let mut cursor = Cursor::now(&reader);
            update(&writer, (1..=50).map(|id| adding(id * 1_000, id, 0)));
            writer.process.kill();
            sleep(LAG);
            assert_eq!(cursor.ids(&reader).len(), 50);
            assert_heals(&reader, "limit=2", "50000=50 49000=49");
        }
    }
}

#[test]
fn a_write_that_lands_after_its_504_is_ranked_and_listed() {
    let mut redis = Redis::start();
    let project = project(&redis.url(), "");
    let mut writer = serve_hastily(&project, &[]);
    update(&writer, [adding("small", 1, 0)]);
    let mut cursor = Cursor::now(&writer);
    Fault::Stall.during(&mut redis, || {
        writer.post("/t/big/r/n:incr?by=9").problem(504, "outcome_unknown");
        writer.process.kill();
    });
    let reader = project.serve();
    reader.get("/t/big/r/n").status(200).has(json!({ "value": 9 }));
    sleep(LAG);
    assert_eq!(top(&reader, ""), "big=9 small=1");
    assert_eq!(cursor.ids(&reader), ["big"]);
}

#[test]
fn a_stopped_instance_holds_up_no_other() {
    let (stopped, redis, project) = start("");
    let reader = project.serve();
    let mut cursor = Cursor::now(&reader);
    update(&stopped, (1..=5_000).map(|id| adding(id, id, 0)));
    stopped.process.signal(Signal::STOP);
    sleep(LAG);
    assert_heals(&reader, "limit=1", "5000=5000");
    until("the journal is empty", || redis.keys(JOURNAL).is_empty());
    assert_eq!(cursor.ids(&reader).len(), 5_000);
}

#[test]
fn a_failover_that_loses_a_list_makes_it_incomplete_until_it_is_rebuilt_and_ends_the_cursors() {
    for info in ["+info", "-info"] {
        let options = ["--repl-diskless-sync-delay", "0", "--cluster-replica-no-failover", "yes"];
        let mut cluster = Cluster::with(&options);
        cluster.join(&options, |_| {});
        cluster.wait_until_whole();
        let primary = owner(&cluster, "tb:t/r:top:0.0");
        cluster.nodes[3].run(&["CLUSTER", "REPLICATE", &node_id(&cluster.nodes[primary])]);
        wait_until_copied(&cluster.nodes[primary]);
        let leader = (0..).find(|id: &u32| owner(&cluster, &id.to_string()) != primary).unwrap();
        for node in &cluster.nodes {
            node.run(&["ACL", "SETUSER", "app", "on", "nopass", "~*", "+@all", info]);
        }
        let app = project(&cluster.url().replace("//", "//app:x@"), "").serve();
        update(&app, [adding("small", 1, 0)]);
        assert_heals(&app, "", "small=1");
        let cursor = Cursor::now(&app);
        until("the replica has the list", || {
            let keys = cluster.nodes[3].keys("tb:*");
            keys == cluster.nodes[primary].keys("tb:*")
        });

        // The replica cannot sign in again, so it misses what follows.
        cluster.nodes[3].run(&["CONFIG", "SET", "masteruser", "nobody", "masterauth", "x"]);
        cluster.nodes[primary].run(&["CLIENT", "KILL", "TYPE", "replica"]);
        update(&app, [adding(leader, 9, 0)]);
        assert_heals(&app, "", &format!("{leader}=9 small=1"));
        sleep(LAG);
        cluster.nodes[primary].process.kill();
        cluster.nodes[3].run(&["CLUSTER", "FAILOVER", "TAKEOVER"]);
        assert!(is_primary(&cluster.nodes[3]));
        persist(&app, "GET", "/t/small/r/n").status(200).has(json!({ "value": 1 }));

        assert_heals(&app, "", &format!("{leader}=9 small=1"));
        cursor.ask(&app, "").problem(410, "cursor_expired").naming("failed over");
    }
}

#[test]
fn a_primary_that_comes_back_after_being_a_replica_ends_the_cursors() {
    let (app, primary, project) = start("");
    let replica = replica_of(&primary);
    let cursor = Cursor::now(&app);
    drop(app);
    replica.run(&["REPLICAOF", "NO", "ONE"]);
    primary.run(&["REPLICAOF", "127.0.0.1", &replica.port.to_string()]);
    wait_until_copied(&replica);
    primary.run(&["REPLICAOF", "NO", "ONE"]);
    cursor.ask(&project.serve(), "").problem(410, "cursor_expired");
}

#[test]
fn a_promotion_that_redis_has_forgotten_ends_no_cursor() {
    let former = Redis::start();
    let promoted = replica_of(&former);
    promoted.run(&["REPLICAOF", "NO", "ONE"]);
    let app = project(&promoted.url(), "").serve();
    let mut cursor = Cursor::now(&app);
    promoted.run(&["CONFIG", "SET", "repl-backlog-ttl", "1"]);
    until("it has forgotten", || {
        promoted.get::<String>(&["INFO", "replication"]).contains("master_replid2:00000000")
    });
    update(&app, [adding("a", 1, 0)]);
    assert_eq!(cursor.ids(&app), ["a"]);
}

#[test]
fn a_primary_that_an_instance_has_yet_to_hear_of_ends_no_cursor_unless_it_stays_missing() {
    let (app, redis, _project) = start("");
    let mut cursor = Cursor::now(&app);
    let state = "tb:t/r:journal:state";
    let known: String = redis.get(&["HGET", state, "processes"]);
    let now = jiff::Timestamp::now().as_millisecond().to_string();
    redis.run(&["HSET", state, "processes", &format!("{known} added"), "changed_at", &now]);
    update(&app, [adding("a", 1, 0)]);
    assert_eq!(cursor.ids(&app), ["a"]);
    cursor.ask(&app, "wait=30").problem(410, "cursor_expired");
}

#[test]
fn a_restart_of_redis_ends_a_wait_with_a_410_and_a_new_cursor_works() {
    let mut redis = durable_redis();
    let app = project(&redis.url(), "").serve();
    update(&app, [adding("a", 1, 0)]);
    let cursor = Cursor::now(&app);
    redis.restart();
    let path = format!("/t/r:changes?wait=30&cursor={}", cursor.0);
    persist(&app, "GET", &path).problem(410, "cursor_expired");

    let mut cursor = Cursor::now(&app);
    update(&app, [adding("b", 2, 0)]);
    assert_eq!(cursor.ids(&app), ["b"]);
    assert_heals(&app, "", "b=2 a=1");
}

#[test]
fn a_full_redis_is_drained_all_the_same() {
    let (app, redis, _project) = start("");
    let mut cursor = Cursor::now(&app);
    redis.run(&["ACL", "SETUSER", "default", "-hscan"]);
    update(&app, [adding("a", 1, 0), adding("b", 2, 0)]);
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    redis.run(&["ACL", "SETUSER", "default", "+hscan"]);
    app.post("/t/c/r/n:incr").problem(503, "store_unavailable");
    app.call("DELETE", "/t/a/r").ok();
    assert_heals(&app, "", "b=2");
    assert_eq!(cursor.ids(&app), ["a", "b"]);
}

#[test]
fn a_moving_slot_loses_no_entry_and_ends_no_cursor() {
    let cluster = Cluster::start();
    let app = project(&cluster.url(), "").serve();
    let allow = |change| {
        cluster.nodes.iter().for_each(|node| node.run(&["ACL", "SETUSER", "default", change]))
    };
    let mut cursor = Cursor::now(&app);
    allow("-hscan");
    update(&app, [adding("a", 1, 0)]);
    let journal = cluster.nodes[owner(&cluster, "a")].keys("tb:t/r:journal:{*").remove(0);
    let moving = SlotMove::begin(&cluster, "a");
    moving.carry(&journal);
    allow("+hscan");
    assert_eq!(cursor.ids(&app), ["a"]);
    moving.finish();

    let moving = SlotMove::begin(&cluster, "t/r");
    moving.carry("tb:t/r:feed:{t/r}:records");
    update(&app, [adding("b", 2, 0)]);
    cursor.ask(&app, "").problem(503, "store_unavailable");
    moving.finish();
    assert_eq!(cursor.ids(&app), ["b"]);
    assert_heals(&app, "", "b=2 a=1");
}
