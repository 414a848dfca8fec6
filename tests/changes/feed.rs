//! What the feed lists, and which cursors it refuses.

use serde_json::{Value, json};

use super::{Cursor, DAILY, adding, start, update, version};
use crate::support::{PLACEMENTS, Project, Redis, day, layout, token, until};

fn change(id: &str, n: i64, m: u8, days: &[i64]) -> Value {
    let days = Value::from_iter(days.iter().map(|&offset| day(offset)));
    json!({ "id": id, "exists": true, "values": { "n": n, "m": m }, "days": days })
}

#[test]
fn every_kind_of_write_is_listed_with_its_values_and_its_days() {
    for placement in PLACEMENTS {
        let (app, _redis, _project) = start(placement);
        update(&app, [adding(1, 5, -3), adding(2, 1, 0), adding(9, 1, 0)]);
        let mut cursor = Cursor::now(&app);
        update(&app, [adding(1, 2, -1), adding(1, 1, -2)]);
        app.post("/t/2/r/n:incr").ok();
        app.send("PUT", "/t/3/r/n", json!({ "value": 7 })).ok();
        app.call("PUT", "/t/4/r/m/actors/ann").ok();
        let expected = [
            change("1", 8, 0, &[-2, -1]),
            change("2", 2, 0, &[0]),
            change("3", 7, 0, &[]),
            change("4", 0, 1, &[0]),
        ];
        assert_eq!(Vec::from_iter(cursor.changes(&app).into_values()), expected);

        app.send("PUT", "/t/2/r/m", json!({ "value": 3 })).ok();
        assert_eq!(cursor.changes(&app)["2"], change("2", 2, 3, &[]));
        app.call("DELETE", "/t/1/r").ok();
        let mut deleted = change("1", 0, 0, &[-3, -2, -1]);
        deleted["exists"] = false.into();
        assert_eq!(Vec::from_iter(cursor.changes(&app).into_values()), [deleted]);
    }
}

#[test]
fn a_request_that_changes_nothing_is_not_listed() {
    let (app, _redis, _project) = start("");
    let keyed = app.with("idempotency-key", "k");
    keyed.post("/t/a/r/m:incr").ok();
    app.call("PUT", "/t/b/r/m/actors/ann").ok();
    let mut cursor = Cursor::now(&app);
    keyed.post("/t/a/r/m:incr").ok();
    app.call("PUT", "/t/b/r/m/actors/ann").ok();
    app.post("/t/a/r/m:incr?by=300").problem(409, "overflow");
    app.call("DELETE", "/t/never/r").ok();
    assert_eq!(cursor.ids(&app), [""; 0]);
}

#[test]
fn a_day_is_named_though_its_record_has_moved_past_the_page_that_was_read() {
    let (app, _redis, _project) = start("");
    let mut cursor = Cursor::now(&app);
    for (id, offset) in [("a", -5), ("b", 0), ("a", -1)] {
        update(&app, [adding(id, 1, offset)]);
        Cursor::now(&app);
    }
    assert_eq!(cursor.page(&app, "limit=1"), [change("b", 1, 0, &[0])]);
    assert_eq!(cursor.page(&app, "limit=1"), [change("a", 2, 0, &[-5, -1])]);
}

#[test]
fn masks_are_listed_with_their_flags() {
    for placement in PLACEMENTS {
        let redis = Redis::start();
        let file = format!(
            "layout = 't/r'\nversion = 1\nflags = ['read', 'write']\nchanges = {{ keep = 9 }}\n{placement}"
        );
        let app = Project::new(&redis.url()).layouts(&[file]).serve();
        app.send("PUT", "/t/1/r", json!({ "flags": ["read"] })).ok();
        let mut cursor = Cursor::now(&app);
        app.call("DELETE", "/t/1/r").ok();
        app.call("PUT", "/t/2/r/write").ok();
        let expected = [
            json!({ "id": "1", "exists": false, "flags": [], "mask": "0" }),
            json!({ "id": "2", "exists": true, "flags": ["write"], "mask": "2" }),
        ];
        assert_eq!(Vec::from_iter(cursor.changes(&app).into_values()), expected);
    }
}

#[test]
fn a_layout_without_totals_gives_todays_values() {
    let (app, _redis, _project) = start("total = false");
    let mut cursor = Cursor::now(&app);
    update(&app, [adding("a", 4, -1), adding("a", 2, 0), adding("b", 1, -1)]);
    let changes = cursor.changes(&app);
    assert_eq!(changes["a"], change("a", 2, 0, &[-1, 0]));
    assert_eq!(
        (&changes["b"]["exists"], &changes["b"]["days"]),
        (&json!(false), &json!([day(-1)]))
    );
}

#[test]
fn a_record_whose_time_is_over_is_listed_as_gone() {
    let (app, redis, _project) = start("ttl_seconds = 1");
    let mut cursor = Cursor::now(&app);
    update(&app, (0..600).map(|id| adding(id, 1, 0)));
    let mut latest = cursor.changes(&app);
    assert_eq!(latest.len(), 600);
    until("all are gone", || {
        latest.extend(cursor.changes(&app));
        latest.values().all(|change| change["exists"] == false)
    });
    until("none is due any more", || {
        cursor.ids(&app);
        redis.keys("*:expiries").is_empty()
    });
}

#[test]
fn a_record_is_listed_when_it_expires_however_late_its_write_was_drained() {
    let (app, redis, _project) = start("ttl_seconds = 1000");
    let mut cursor = Cursor::now(&app);
    redis.run(&["ACL", "SETUSER", "default", "-hscan"]);
    app.post("/t/a/r/n:incr").ok();
    redis.run(&["EXPIRE", "tb:t/r:{a}", "2"]);
    redis.run(&["ACL", "SETUSER", "default", "+hscan"]);
    until("it is gone", || {
        cursor.page(&app, "wait=30").iter().any(|change| change["exists"] == false)
    });
}

#[test]
fn commands_drain_what_they_write_while_no_instance_runs() {
    for placement in PLACEMENTS {
        let (app, redis, project) = start(placement);
        app.call("PUT", "/t/4/r/m/actors/ann").ok();
        update(&app, [adding(5, 1, -4)]);
        let mut cursor = Cursor::now(&app);
        drop(app);
        project.write("totals.csv", "id,n\n1,10\n");
        project.write("days.csv", format!("id,day,n\n2,{},7\n", day(-1)));
        project.write("more.csv", "id,n\n3,15\n");
        project.write("whole.ndjson", r#"{"id":"5","values":{"n":2,"m":2}}"#);
        for command in [
            &["import", "t/r", "totals.csv"][..],
            &["import", "t/r", "days.csv"],
            &["import", "t/r", "more.csv", "--mode", "add"],
            &["import", "t/r", "whole.ndjson", "--mode", "replace"],
            &["erase", "ann"],
        ] {
            project.run(command).ok();
            assert!(!redis.get::<bool>(&["EXISTS", super::JOURNAL]), "{command:?}");
        }

        let changes = cursor.changes(&project.serve());
        assert_eq!(changes["1"], change("1", 10, 0, &[]));
        assert_eq!(changes["2"]["days"], json!([day(-1)]));
        assert_eq!(changes["3"], change("3", 15, 0, &[]));
        assert_eq!(changes["4"]["values"]["m"], 0);
        assert_eq!(changes["5"], change("5", 2, 2, &[-4]));
    }
}

#[test]
fn a_cursor_lasts_for_as_many_records_as_are_kept_however_often_they_change() {
    let redis = Redis::start();
    let app = Project::new(&redis.url()).layouts(&[version(1, 300, "")]).serve();
    update(&app, (1_000..1_500).map(|id| adding(id, 1, 0)));
    let cursor = Cursor::now(&app);
    for offset in -3..=0 {
        update(&app, (0..300).map(|id| adding(id, 1, offset)));
        assert_eq!(cursor.clone().ids(&app).len(), 300);
    }
    assert_eq!(redis.get::<u32>(&["HLEN", "tb:t/r:feed:{t/r}:days"]), 301);

    update(&app, [adding(300, 1, 0)]);
    Cursor::now(&app);
    cursor.ask(&app, "").problem(410, "cursor_expired").naming("than the feed keeps");
}

#[test]
fn a_foreign_or_altered_cursor_and_a_bad_parameter_are_refused() {
    let redis = Redis::start();
    let other = version(1, 9, "").replace("t/r", "t/other");
    let plain = layout("t/plain", 1, DAILY, &["n u8 sat"]);
    let files = [version(1, 9, ""), other, plain];
    let app = Project::new(&redis.url()).layouts(&files).serve();
    let elsewhere = Project::new(&redis.url()).layouts(&files).flags(&["--namespace", "b"]).serve();
    update(&app, (0..500).map(|id| adding(id, 1, 0)));
    let Cursor(own) = Cursor::now(&app);
    let cursor_of = |path| app.get(path).ok()["cursor"].as_str().unwrap().to_owned();
    let altered = own.replacen(&own[20..21], if &own[20..21] == "A" { "B" } else { "A" }, 1);
    for cursor in [
        cursor_of("/t/other:changes"),
        cursor_of("/t/r:list?limit=1"),
        Cursor::now(&elsewhere).0,
        own[..own.len() - 2].to_owned(),
        altered,
        String::new(),
    ] {
        Cursor(cursor).ask(&app, "").problem(400, "invalid_request").naming("`cursor`");
    }
    for (query, name) in [("wait=31", "wait"), ("wait=-1", "wait"), ("limit=0", "limit")] {
        Cursor(own.clone()).ask(&app, query).problem(400, "invalid_request").naming(name);
    }
    app.get("/t/plain:changes").problem(400, "invalid_request").naming("changes = { keep");
}

#[test]
fn a_damaged_record_is_a_problem_among_the_changes() {
    let (app, redis, _project) = start("");
    let mut cursor = Cursor::now(&app);
    update(&app, [adding("a", 1, 0), adding("b", 1, 0)]);
    redis.run(&["SET", "tb:t/r:{a}", "junk"]);
    let changes = cursor.changes(&app);
    assert_eq!(changes["a"]["code"], "store_unavailable");
    assert_eq!(changes["b"], change("b", 1, 0, &[0]));
}

#[test]
fn the_feed_needs_the_read_scope_and_is_described_and_counted() {
    let redis = Redis::start();
    let config =
        token("page", "page", &["counts"], "") + &token("sync", "sync", &["read", "write"], "");
    let project = super::project(&redis.url(), "").config(&config);
    let service = project.serve();
    service.with("authorization", "Bearer page").get("/t/r:changes").problem(403, "forbidden");
    let app = service.with("authorization", "Bearer sync");
    let cursor = Cursor::now(&app);
    update(&app, [adding("a", 1, 0)]);
    assert_eq!(cursor.ask(&app, "wait=9&int64=string").ok()["changes"][0]["values"]["n"], "1");

    assert_eq!(app.get("/layouts").ok()["layouts"][0]["changes"], json!({ "keep": 100_000 }));
    let document = app.get("/openapi.json").ok();
    assert!(document["paths"]["/t/r:changes"]["get"]["responses"]["410"].is_object());
    let usage: Value = project.run(&["usage", "--json"]).ok().parse().unwrap();
    assert_eq!(usage["layouts"]["t/r"]["kinds"]["feed"]["keys"], 2);
    assert!(project.run(&["check"]).ok().contains("the last 100000 records to change"));
    let keeps_none = version(1, 1, "").replace("keep = 1 ", "keep = 0 ");
    Project::without_redis().layouts(&[keeps_none]).run(&["check"]).fails_with(&["`keep` is 1 to"]);
}
