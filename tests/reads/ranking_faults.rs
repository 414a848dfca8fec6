//! Rankings through outages, damage, and work that was cut short.

use serde_json::json;

use super::{RANKED, adding, days, members, project, start, stored_list, top, update};
use crate::faults::rig::{Proxy, persist};
use crate::support::{Client, Redis, until};

#[test]
fn a_write_whose_reply_is_lost_is_ranked_all_the_same() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis);
    let app = project(&proxy.url(), "", &[RANKED]).serve();
    app.post("/t/a/r/n:incr").ok();
    proxy.lose_every(1);
    app.post("/t/b/r/n:incr?by=5").problem(504, "outcome_unknown");
    until("a delivery's reply is lost too", || proxy.lost() >= 3);
    proxy.lose_every(0);
    until("it is ranked", || top(&app, "") == "b=5 a=1" && top(&app, &days(0, 0)) == "b=5 a=1");
}

#[test]
fn what_a_killed_instance_has_not_offered_is_healed_by_a_write_a_retry_or_migrate() {
    let (app, redis, project) = start("", &[RANKED]);
    let keyed = |app: &Client| app.with("idempotency-key", "k");
    update(&app, [adding("written", 9, 0), adding("idle", 7, 0)]);
    keyed(&app).post("/t/retried/r/n:incr?by=8").ok();
    app.call("PUT", "/t/liked/r/n/actors/ann").ok();
    drop(app);
    for list in redis.keys("tb:t/r:top:*") {
        redis.run(&["DEL", &list]);
    }

    let app = project.serve();
    app.post("/t/written/r/n:decr").ok();
    persist(&keyed(&app), "POST", "/t/retried/r/n:incr?by=8")
        .status(200)
        .has(json!({ "value": 8 }));
    app.call("PUT", "/t/liked/r/n/actors/ann").status(200).has(json!({ "changed": false }));
    until("they are ranked", || top(&app, &days(0, 0)) == "retried=8 written=8 liked=1");
    project.run(&["migrate"]).ok();
    assert_eq!(top(&app, ""), "retried=8 written=8 idle=7 liked=1");
}

#[test]
fn candidates_wait_while_redis_refuses_them_and_reach_a_full_one() {
    let (app, redis, _project) = start("", &[RANKED]);
    redis.run(&["ACL", "SETUSER", "default", "-zadd"]);
    app.post("/t/a/r/n:incr").ok();
    until("a delivery is refused", || app.log().contains("a call to Redis failed"));
    assert_eq!(top(&app, ""), "a=1");
    assert_eq!(stored_list(&redis), []);

    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    redis.run(&["ACL", "SETUSER", "default", "+zadd"]);
    until("it is stored", || stored_list(&redis) == members(&[("a", 1)]));
}

#[test]
fn upper_bounds_that_were_left_aside_count_until_a_review_or_migrate_takes_them_over() {
    let (app, redis, project) = start("", &[RANKED]);
    update(&app, [adding("a", 9, 0), adding("b", 3, 0)]);
    drop(app);
    redis.run(&["DEL", "tb:t/r:top:0.0"]);
    redis.run(&["ZADD", "tb:t/r:top:0.0", "-20", "a\n01", "-3", "b", "-5", "\n02"]);

    let app = project.serve();
    assert_eq!(top(&app, "limit=1"), "a=9");
    assert_eq!(top(&app, "limit=2"), "a=9 b=3 ?");
    until("it is reviewed", || stored_list(&redis) == members(&[("a", 9), ("\n02", 5), ("b", 3)]));
    project.run(&["migrate"]).ok();
    assert_eq!(stored_list(&redis), members(&[("a", 9), ("b", 3)]));
}

#[test]
fn a_damaged_candidate_is_left_out_and_makes_the_list_incomplete_if_it_could_be_on_it() {
    let (app, redis, _project) = start("", &[RANKED]);
    update(&app, [adding("a", 9, 0), adding("b", 8, 0), adding("c", 7, 0)]);
    redis.run(&["SET", "tb:t/r:{b}", "junk"]);
    assert_eq!(top(&app, "limit=1"), "a=9");
    assert_eq!(top(&app, "limit=2"), "a=9 c=7 ?");
}

#[test]
fn after_migrate_has_met_a_damaged_record_no_list_is_complete_until_it_has_read_it() {
    let (app, redis, project) = start("", &[RANKED]);
    update(&app, [adding("large", 900, 0), adding("small", 1, 0)]);
    drop(app);
    redis.run(&["DEL", "tb:t/r:top:0.0"]);
    redis.run(&["RENAME", "tb:t/r:{large}", "backup"]);
    redis.run(&["SET", "tb:t/r:{large}", "junk"]);
    project.run(&["migrate"]).fails_with(&["cannot be read"]);

    redis.run(&["RENAME", "backup", "tb:t/r:{large}"]);
    let app = project.serve();
    assert_eq!(top(&app, ""), "small=1 ?");
    project.run(&["migrate"]).ok();
    assert_eq!(top(&app, ""), "large=900 small=1");
}

#[test]
fn a_list_of_another_type_fails_its_queries_and_no_write() {
    let (app, redis, project) = start("", &[RANKED]);
    redis.run(&["SET", "tb:t/r:top:0.0", "junk"]);
    app.post("/t/a/r/n:incr").ok();
    until("the log names the key", || app.log().contains("tb:t/r:top:0.0"));
    app.get("/t/r:top?field=n").problem(503, "store_unavailable");
    assert_eq!(top(&app, &days(0, 0)), "a=1");

    project.run(&["migrate"]).ok();
    assert_eq!(top(&app, ""), "a=1");
}

#[test]
fn an_outage_is_a_503_and_never_an_empty_answer() {
    let (app, mut redis, _project) = start("", &[RANKED]);
    redis.process.kill();
    for path in ["/t/r:top?field=n", "/t/r:list", "/t/a/r/n/actors"] {
        app.get(path).problem(503, "store_unavailable");
    }
    app.send("POST", "/t/r:batchHistory", json!({ "ids": [1] })).problem(503, "store_unavailable");
}
