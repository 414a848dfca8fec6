//! Rankings through outages, damage, and work that was cut short.

use serde_json::json;

use super::{RANKED, adding, days, members, project, serve, start, stored_list, top, update};
use crate::faults::rig::Proxy;
use crate::support::{PAGED, Redis, until};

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
fn lists_that_redis_has_lost_with_their_state_are_rebuilt() {
    let (app, redis, project) = start("", &[RANKED]);
    update(&app, [adding("a", 9, -1), adding("b", 7, 0)]);
    drop(app);
    for key in [redis.keys("tb:t/r:top:*"), redis.keys("tb:t/r:journal:state")].concat() {
        redis.run(&["DEL", &key]);
    }
    let app = serve(&project);
    assert_eq!(top(&app, ""), "a=9 b=7");
    assert_eq!(top(&app, &days(-1, -1)), "a=9");
}

#[test]
fn candidates_wait_while_redis_refuses_them_and_reach_a_full_one() {
    let (app, redis, _project) = start("", &[RANKED]);
    redis.run(&["ACL", "SETUSER", "default", "-zadd"]);
    app.post("/t/a/r/n:incr").ok();
    until("a delivery is refused", || app.log().contains("a call to Redis failed"));
    until("the list says that it is behind", || top(&app, "") == "?");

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
    assert_eq!(top(&app, ""), "a=9 b=8 c=7");
    redis.run(&["SET", "tb:t/r:{b}", "junk"]);
    assert_eq!(top(&app, "limit=1"), "a=9");
    assert_eq!(top(&app, "limit=2"), "a=9 c=7 ?");
}

#[test]
fn after_migrate_has_met_a_damaged_record_its_list_is_incomplete_until_it_is_repaired() {
    let (app, redis, project) = start("", &[RANKED]);
    update(&app, [adding("large", 900, 0), adding("small", 1, 0)]);
    drop(app);
    redis.run(&["DEL", "tb:t/r:top:0.0"]);
    redis.run(&["RENAME", "tb:t/r:{large}", "backup"]);
    redis.run(&["SET", "tb:t/r:{large}", "junk"]);
    project.run(&["migrate"]).fails_with(&["cannot be read"]);

    let app = project.serve();
    assert_eq!(top(&app, ""), "small=1 ?");
    redis.run(&["RENAME", "backup", "tb:t/r:{large}"]);
    assert_eq!(top(&app, ""), "large=900 small=1");
}

#[test]
fn after_migrate_has_met_a_damaged_page_no_list_is_complete_until_it_has_read_it() {
    let (app, redis, project) = start(PAGED, &[RANKED]);
    update(&app, [adding(1, 900, 0), adding(5_000, 1, 0)]);
    drop(app);
    redis.run(&["DEL", "tb:t/r:top:0.0"]);
    redis.run(&["RENAME", "tb:t/r:{#0}", "backup"]);
    redis.run(&["SET", "tb:t/r:{#0}", "junk"]);
    project.run(&["migrate"]).fails_with(&["cannot be read"]);

    redis.run(&["RENAME", "backup", "tb:t/r:{#0}"]);
    let app = project.serve();
    assert_eq!(top(&app, ""), "5000=1 ?");
    project.run(&["migrate"]).ok();
    assert_eq!(top(&app, ""), "1=900 5000=1");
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
