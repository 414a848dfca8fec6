//! The journal itself: its stored form, its bounds, and what shows when it cannot be drained.

use serde_json::{Value, json};

use super::{Cursor, DAILY, JOURNAL, adding, project, start, top, update};
use crate::support::{
    KEYED, PACKED, PLACEMENTS, Project, Redis, Service, in_parallel, layout, until,
};

const AGE: &str = "tallybit_journal_oldest_entry_seconds";

fn stop_draining(redis: &Redis) {
    redis.run(&["ACL", "SETUSER", "default", "-hscan"]);
}

fn age(app: &Service) -> f64 {
    app.metric(AGE, &[("layout", "t/r")]).unwrap()
}

fn today() -> i64 {
    jiff::Timestamp::now().as_second() / 86_400
}

#[test]
fn hot_records_have_one_entry_each_while_nothing_drains_and_the_metric_shows_their_age() {
    for placement in PLACEMENTS {
        let (app, redis, _project) = start(placement);
        let mut cursor = Cursor::now(&app);
        assert_eq!(age(&app), 0.);
        stop_draining(&redis);
        in_parallel(8, 300, |number| app.post(&format!("/t/{}/r/n:incr", number % 3)).ok());
        assert_eq!(redis.get::<u32>(&["HLEN", JOURNAL]), 3);

        until("the entries are too old", || age(&app) > 2.);
        assert!(top(&app, "").ends_with('?'));
        cursor.ask(&app, "").problem(503, "store_unavailable").naming("may not run `hscan`");
        assert!(app.log().contains("the journal cannot be drained"));

        redis.run(&["ACL", "SETUSER", "default", "+hscan"]);
        until("the list is complete", || top(&app, "") == "0=100 1=100 2=100");
        assert_eq!(cursor.ids(&app), ["0", "1", "2"]);
        assert_eq!((age(&app), redis.keys(JOURNAL).len()), (0., 0));
    }
}

#[test]
fn a_command_that_cannot_drain_says_so() {
    let (app, redis, project) = start("");
    drop(app);
    stop_draining(&redis);
    project.write("totals.csv", "id,n\n1,10\n");
    let output = project.run(&["import", "t/r", "totals.csv"]);
    assert!(output.stderr.contains("drains it: Redis answered"), "{}", output.stderr);
    assert!(output.stderr.contains("`hscan`") && output.status.success(), "{}", output.stderr);
}

#[test]
fn a_replayed_delete_leaves_a_record_that_is_back_among_the_capped() {
    let redis = Redis::start();
    let app = Project::new(&redis.url()).serve();
    let delete = || app.with("idempotency-key", "k").call("DELETE", "/posts/a/stats").ok();
    delete();
    app.post("/posts/a/stats/likes:incr?by=5000000000").ok();
    delete();
    assert_eq!(app.get("/capped").ok()["capped"][0]["id"], "a");
}

#[test]
fn entries_have_the_stored_form() {
    let (app, redis, _project) = start("");
    update(&app, [adding("risen", 2, -1), adding("risen", 3, 0), adding("gone", 1, -2)]);
    Cursor::now(&app);
    stop_draining(&redis);
    app.post("/t/risen/r/n:incr").ok();
    app.post("/t/a:b/r/m:incr").ok();
    app.send("PUT", "/t/set/r/n", json!({ "value": 1 })).ok();
    app.call("DELETE", "/t/gone/r").ok();

    let mut entries: Vec<(String, Vec<u8>)> = redis.get(&["HGETALL", JOURNAL]);
    entries.sort();
    let expected = [
        (format!("s{}:*:gone", today() - 2), vec![]),
        (format!("t{}:0.0:risen", today()), [6_f64.to_be_bytes(), 4_f64.to_be_bytes()].concat()),
        (format!("t{}::a:b", today()), vec![]),
        ("t:*:gone".to_owned(), vec![]),
        ("t:0.0:set".to_owned(), vec![]),
    ];
    assert_eq!(entries, expected);
    let days: String = redis.get(&["HGET", "tb:t/r:feed:{t/r}:days", "gone"]);
    assert_eq!(days, format!(",{}:1", today() - 2));
}

#[test]
fn a_batch_that_a_killed_drain_has_sealed_is_drained_with_the_entries_after_it() {
    let (app, redis, project) = start("");
    let mut cursor = Cursor::now(&app);
    stop_draining(&redis);
    update(&app, (1..=2_500).map(|id| adding(id, id, 0)));
    drop(app);
    let name = format!("t{}:0.0:2500", today());
    let seal = "redis.call('HDEL', KEYS[1], ARGV[1]) \
                redis.call('HSET', KEYS[1], '', '0123456789abcdef' .. cmsgpack.pack({ARGV[1], ''}))";
    redis.run(&["EVAL", seal, "1", JOURNAL, &name]);
    redis.run(&["HSET", JOURNAL, "foreign", "bytes"]);
    redis.run(&["ACL", "SETUSER", "default", "+hscan"]);

    let app = project.serve();
    until("it is drained", || redis.keys(JOURNAL).is_empty());
    let list: Vec<String> = redis.get(&["ZRANGE", "tb:t/r:top:0.0", "0", "1"]);
    assert_eq!(list, ["2500", "2499"]);
    assert_eq!(cursor.ids(&app).len(), 2_500);
}

#[test]
fn a_layout_or_a_field_that_needs_no_journal_writes_none() {
    let redis = Redis::start();
    let files = [layout("t/plain", 1, DAILY, &["n u8 sat"]), super::version(1, 0, "")];
    let app = Project::new(&redis.url()).layouts(&files).serve();
    stop_draining(&redis);
    app.post("/t/a/plain/n:incr").ok();
    app.call("DELETE", "/t/a/plain").ok();
    app.post("/t/a/r/m:incr").ok();
    assert_eq!(redis.keys("*journal*"), [""; 0]);
    app.post("/t/a/r/n:incr").ok();
    assert_eq!(redis.keys(JOURNAL), [JOURNAL]);
}

#[test]
fn an_increment_that_stays_below_both_of_its_lists_needs_no_entry() {
    for placement in [KEYED, PACKED] {
        let redis = Redis::start();
        let project = Project::new(&redis.url()).layouts(&[super::version(1, 0, placement)]);
        let project = project.flags(&["--ranking-candidates", "3"]);
        let app = project.serve();
        update(&app, (1..=9).map(|id| adding(id, 10 * id, 0)));
        update(&app, [adding(2, 1, -1)]);
        until("the list is complete", || top(&app, "limit=2") == "9=90 8=80");
        stop_draining(&redis);
        let entries_after = |change: Value| {
            update(&app, [change]);
            redis.get::<u32>(&["HLEN", JOURNAL])
        };
        assert_eq!(entries_after(adding(1, 49, 0)), 0);
        assert_eq!(entries_after(adding(1, 1, 0)), 1, "it ties with the highest that was skipped");
        assert_eq!(entries_after(adding(2, 1, -1)), 2, "its day's list has room");
        assert_eq!(entries_after(adding(3, -1, 0)), 3, "it falls");
        assert_eq!(entries_after(adding(4, 15, 0)), 3);

        redis.run(&["ACL", "SETUSER", "default", "+hscan"]);
        for id in [1, 6, 7, 8, 9] {
            app.call("DELETE", &format!("/t/{id}/r")).ok();
        }
        assert!(top(&app, "limit=1").ends_with('?'));
        project.run(&["migrate"]).ok();
        assert_eq!(top(&app, "limit=1"), "4=55");
    }
}

#[test]
fn an_instance_that_has_yet_to_learn_of_a_new_ranked_field_drops_none_of_its_entries() {
    let redis = Redis::start();
    let project = project(&redis.url(), "");
    let older = project.serve();
    let file = super::version(2, 9, "")
        .replace("\n]", "{ name = 'k', max = 9, overflow = 'sat', ranked = true }]");
    stop_draining(&redis);
    project.write("migrations/2.toml", file);
    let mut newer = project.serve();
    newer.post("/t/a/r/k:incr").ok();
    newer.process.kill();
    redis.run(&["ACL", "SETUSER", "default", "+hscan"]);
    top(&older, "");
    until("it is drained", || redis.keys(JOURNAL).is_empty());
    assert_eq!(redis.get::<Vec<String>>(&["ZRANGE", "tb:t/r:top:2.0", "0", "-1"]), ["a"]);
}

#[test]
fn a_deleted_record_has_left_the_list_of_capped_records_when_the_reply_comes() {
    let redis = Redis::start();
    let mut app = Project::new(&redis.url()).serve();
    app.post("/posts/gone/stats/likes:incr?by=5000000000").ok();
    assert_eq!(app.get("/capped").ok()["capped"][0]["id"], "gone");
    app.call("DELETE", "/posts/gone/stats").ok();
    app.process.kill();
    assert_eq!(redis.keys("*capped*"), [""; 0]);
}

#[test]
fn a_deleted_record_leaves_every_ranking_and_the_list_of_capped_records() {
    for placement in PLACEMENTS {
        let (app, redis, project) = start(placement);
        let other = project.serve();
        update(&app, (-8..=0).flat_map(|offset| [adding(1, 5, offset), adding(2, 1, offset)]));
        assert_eq!(top(&app, ""), "1=45 2=9");
        other.post("/t/2/r/m:incr?by=256").problem(409, "overflow");
        other.post("/t/1/r/m:incr?by=256").problem(409, "overflow");
        other.post("/t/1/r/n:incr").ok();
        app.call("DELETE", "/t/1/r").ok();

        let lists_with = |id: &str| {
            let lists = [redis.keys("tb:t/r:top:*"), redis.keys("tb:t/r:capped:*")].concat();
            let members = lists
                .iter()
                .flat_map(|list| redis.get::<Vec<String>>(&["ZRANGE", list, "0", "-1"]));
            members.filter(|member| member.rsplit(' ').next().unwrap().starts_with(id)).count()
        };
        other.get("/capped").ok();
        until("the id is gone", || lists_with("1") == 0);
        assert_eq!(lists_with("2"), 11);
        app.post("/t/1/r/m:incr?by=256").problem(409, "overflow");
        assert_eq!(app.get("/capped").ok()["capped"][0]["id"], "1");
    }
}
