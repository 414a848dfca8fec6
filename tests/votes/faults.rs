//! Parents get each change once, whatever befalls a drain.

use std::slice;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use super::{DAILY, add, assert_karma, link, project, start, total_and_days, wait_until_drained};
use crate::faults::rig::{cluster_with_a_replica, owner, persist, wait_until_copied};
use crate::support::{Cluster, PLACEMENTS, Redis, layout, until};

const JOURNAL: &str = "tb:t/r:journal";

fn allow(redis: &Redis, change: &str) {
    redis.run(&["ACL", "SETUSER", "default", change]);
}

#[test]
fn a_batch_that_is_drained_again_and_again_adds_once_and_its_receipts_outlast_it() {
    for placement in PLACEMENTS {
        let (app, redis, _project) = start(placement);
        link(&app, 1, json!({ "author": "ana" }));
        wait_until_drained(slice::from_ref(&redis));
        until("the link's receipts are gone", || {
            let released = redis.keys("*:receipts:*").pop();
            released.is_some_and(|key| {
                redis.get::<i64>(&["TTL", &key]) > 0 && redis.get(&["DEL", &key])
            })
        });
        // The lists cannot be raised, so the batch is never finished.
        allow(&redis, "-zadd");
        add(&app, 1, "up", 5, 0);
        assert_karma(&app, "ana", [5, 0, 0, 5]);
        let batch: Vec<u8> = redis.get(&["HGET", JOURNAL, ""]);
        let receipts = redis.keys("*:receipts:*").remove(0);
        sleep(Duration::from_millis(500));
        assert_eq!(redis.get::<i64>(&["TTL", &receipts]), -1);
        allow(&redis, "+zadd");
        wait_until_drained(slice::from_ref(&redis));
        until("the receipts are set to expire", || redis.get::<i64>(&["TTL", &receipts]) > 30);

        // A stalled instance would go on with a batch that another has finished.
        let mut put_back = redis::cmd("HSET");
        put_back.arg(JOURNAL).arg("").arg(batch).exec(&mut redis.connect().unwrap()).unwrap();
        wait_until_drained(slice::from_ref(&redis));
        assert_eq!(total_and_days(&app, "u/ana/k", "karma"), [5, 0, 0, 5]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_write_to_a_parent_that_comes_too_late_is_refused_and_is_made_again() {
    use crate::support::WallClock;

    let clocks = [(); 3].map(|()| WallClock::at("2030-01-01T12:00:00Z"));
    let cluster = Cluster::on_clocks(clocks.each_ref());
    let app = project(&cluster.url(), "").serve();
    let registry = owner(&cluster, "tb:layouts");
    let author = (0..).map(|n| format!("a{n}")).find(|id| owner(&cluster, id) != registry).unwrap();
    let its_clock = &clocks[owner(&cluster, &author)];
    its_clock.set("2030-01-01T12:10:00Z");
    link(&app, 1, json!({ "author": author }));
    app.post("/t/1/r/up:incr").ok();
    until("the delay is logged", || app.log().contains("a write to a parent was delayed"));
    let karma = || app.get(&format!("/u/{author}/k/karma")).ok()["value"].take();
    assert_eq!(karma(), 0);
    its_clock.set("2030-01-01T12:00:00Z");
    until("the parent has it", || karma() == 1);
}

#[test]
fn on_a_cluster_the_parents_have_what_a_killed_instance_wrote_with_nobody_reading_the_child() {
    let cluster = Cluster::start();
    let project = project(&cluster.url(), "");
    let (mut writer, other) = (project.serve(), project.serve());
    (0..50).for_each(|id| link(&writer, id, json!({ "author": "ana" })));
    wait_until_drained(&cluster.nodes);
    let updates: Vec<_> = (0..50).map(|id| json!({ "id": id, "incr": { "up": 2 } })).collect();
    writer.send("POST", "/t/r:batchUpdate", json!({ "updates": updates })).ok();
    writer.process.kill();
    assert_karma(&other, "ana", [100, 0, 0, 100]);
}

#[test]
fn a_shard_that_loses_its_last_writes_leaves_each_parent_the_sum_of_its_children() {
    for loses_the_child in [false, true] {
        let mut cluster = cluster_with_a_replica();
        let app = project(&cluster.url(), "").serve();
        let on_first = |is_wanted| {
            let mut ids = (0..).map(|id: u32| id.to_string());
            ids.find(|id| (owner(&cluster, id) == 0) == is_wanted).unwrap()
        };
        let (post, author) = (on_first(loses_the_child), on_first(!loses_the_child));
        link(&app, &post, json!({ "author": author }));
        add(&app, &post, "up", 5, 0);
        assert_karma(&app, &author, [5, 0, 0, 5]);
        wait_until_drained(&cluster.nodes[..3]);
        wait_until_copied(&cluster.nodes[0]);

        // What follows a value that is larger than the sockets' buffers never reaches the replica.
        cluster.nodes[3].process.signal(Signal::STOP);
        let filler = format!("filler{{{}}}", on_first(true));
        cluster.nodes[0].run(&["SET", &filler, &"x".repeat(32 << 20)]);
        add(&app, &post, "up", 2, 0);
        sleep(Duration::from_millis(1_500));
        cluster.nodes[0].process.kill();
        cluster.nodes[3].process.signal(Signal::CONT);
        cluster.nodes[3].run(&["CLUSTER", "FAILOVER", "TAKEOVER"]);

        let value = |path: String| persist(&app, "GET", &path).ok()["value"].take();
        let expected = if loses_the_child { 5 } else { 7 };
        assert_eq!(value(format!("/t/{post}/r/up")), expected);
        wait_until_drained(&cluster.nodes[1..]);
        assert_eq!(value(format!("/u/{author}/k/karma")), expected);
    }
}

#[test]
fn a_full_redis_and_a_hot_child_leave_one_entry_that_waits() {
    let (app, redis, _project) = start("");
    link(&app, 1, json!({ "author": "ana" }));
    wait_until_drained(slice::from_ref(&redis));
    allow(&redis, "-hscan");
    (0..50).for_each(|_| add(&app, 1, "up", 1, 0));
    assert_eq!(redis.get::<u32>(&["HLEN", JOURNAL]), 1);
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    allow(&redis, "+hscan");
    until("the batch is sealed", || redis.get(&["HEXISTS", JOURNAL, ""]));
    app.call("DELETE", "/u/childless/k").status(204);
    redis.run(&["CONFIG", "SET", "maxmemory", "0"]);
    assert_karma(&app, "ana", [50, 0, 0, 50]);
}

#[test]
fn a_denied_command_is_named_and_loses_no_share_of_a_parent_that_needs_an_upgrade() {
    let (app, redis, project) = start("");
    app.post("/u/ana/k/karma:incr").ok();
    link(&app, 1, json!({ "author": "ana" }));
    project
        .write("migrations/4.toml", layout("u/k", 2, DAILY, &["karma i64 sat", "views u40 sat"]));
    drop(project.serve());
    allow(&redis, "-srem");
    add(&app, 1, "up", 5, 0);
    until("the command is named", || app.log().to_lowercase().contains("srem"));
    allow(&redis, "+srem");
    assert_karma(&app, "ana", [6, 0, 0, 6]);
}

#[test]
fn forgetting_an_emptied_child_first_delivers_what_a_killed_instance_left() {
    let (mut app, redis, project) = start("");
    link(&app, 1, json!({ "author": "ana" }));
    add(&app, 1, "up", 5, 0);
    assert_karma(&app, "ana", [5, 0, 0, 5]);
    allow(&redis, "-hscan");
    app.call("DELETE", "/t/1/r").ok();
    app.process.kill();
    allow(&redis, "+hscan");
    project.run(&["forget", "t/r"]).ok();
    assert!(project.run(&["export", "u/k"]).ok().contains(r#""values":{"karma":0"#));
}

#[test]
fn damage_to_a_parent_or_a_link_is_reported_and_holds_up_no_other() {
    let (app, redis, project) = start("");
    redis.run(&["SET", "tb:u/k:{bad}", "junk"]);
    redis.run(&["HSET", "tb:t/r:{3}:p", "3", "junk"]);
    link(&app, 1, json!({ "author": "bad" }));
    link(&app, 2, json!({ "author": "ana" }));
    (1..=3).for_each(|id| add(&app, id, "up", 1, 0));
    assert_karma(&app, "ana", [1, 0, 0, 1]);
    wait_until_drained(slice::from_ref(&redis));
    for layout in ["u/k", "t/r"] {
        assert!(
            app.metric("tallybit_unreadable_records_total", &[("layout", layout)]) > Some(0.),
            "{layout}"
        );
    }
    app.get("/t/3/r:parents").problem(503, "store_unavailable");
    project.run(&["export", "t/r"]).fails_with(&["the parents of id \"3\""]);
    app.call("DELETE", "/t/3/r").ok();
    link(&app, 3, json!({ "author": "ana" }));
    redis.run(&["SET", "tb:u/k:{ana}:c", "junk"]);
    app.call("DELETE", "/u/ana/k").problem(503, "store_unavailable");
}
