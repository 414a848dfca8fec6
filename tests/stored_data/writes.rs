//! Writes and commands go on from where the earlier release stopped.

use serde_json::json;

use super::fixture::{FOLDER, Fixture};
use crate::support::Output;

#[test]
fn records_of_every_kind_take_more_writes() {
    let fixture = Fixture::open();
    let app = &fixture.app;
    app.post("/shops/1/stats/sales:incr?at=2026-03-11T12:00:00Z")
        .status(200)
        .has(json!({ "value": 70_013 }));
    assert_eq!(
        fixture.values("/shops/1/stats"),
        json!({ "balance": 0, "sales": 70_013, "points": -40, "stars": [0, 3], "dial": 200 })
    );
    assert_eq!(
        fixture.history("/shops/1/stats")[1],
        json!({ "balance": 0, "sales": 70_002, "points": 0, "stars": [0, 1] })
    );
    app.post("/shops/2/stats/sales:incr").status(200).has(json!({ "value": 7 }));
    assert_eq!(fixture.history("/shops/2/stats")[2]["sales"], 7);

    app.post("/users/6/karma/down:decr").status(200).has(json!({ "value": -1 }));
    app.post("/users/5/karma/up:incr?by=1000").status(200).has(json!({ "value": 5_001 }));
    app.post("/users/1000/karma/up:incr").status(200).has(json!({ "value": 13 }));

    app.post("/users/7/quota/posts:incr").status(200).has(json!({ "value": 5 }));
    app.post("/users/7/quota/posts:incr").problem(409, "overflow");

    app.call("PUT", "/teams/red/roles/billing")
        .status(200)
        .has(json!({ "flags": ["member", "billing"] }));
    app.post("/carts/9/items/count:incr").status(200).has(json!({ "value": 4 }));
}

#[test]
fn stored_actors_count_once_and_can_leave() {
    let fixture = Fixture::open();
    let like = "/shops/1/stats/sales/actors/ana";
    fixture.app.call("PUT", like).status(200).has(json!({ "value": 70_012, "changed": false }));
    fixture.app.call("DELETE", like).status(200).has(json!({ "value": 70_011, "changed": true }));

    let erased = fixture.project.run(&["erase", "ana"]).ok();
    assert_eq!(erased.trim(), "memberships taken back: 3; marks removed: 3");
    assert_eq!(fixture.values("/shops/1/stats")["stars"], json!([0, 2]));
    assert_eq!(fixture.values("/users/5/karma")["up"], 4_000);
    assert_eq!(fixture.values("/carts/9/items")["count"], 2);
}

#[test]
fn a_delete_finds_the_keys_of_an_older_version() {
    let fixture = Fixture::open();
    fixture.app.call("DELETE", "/shops/1/stats").ok();
    assert_eq!(
        fixture.redis.keys("tb:shops/stats:{1}*"),
        ["tb:shops/stats:{1}:k:12ddae32c9fd0c6969e03269ae104247"]
    );
}

#[test]
fn migrate_sweeps_the_older_keys_and_changes_no_value() {
    let fixture = Fixture::open();
    let layouts = ["shops/stats", "users/karma", "teams/roles"];
    let export = || layouts.map(|layout| fixture.project.run(&["export", layout]).ok());
    let before = export();
    let report = fixture.project.run(&["migrate"]).ok();
    for count in ["3 of 9", "3 of 5", "1 of 2"] {
        assert!(report.contains(&format!("upgraded {count} keys")), "{report}");
    }
    assert_eq!(export(), before);
}

#[test]
fn limiters_take_more_hits() {
    let fixture = Fixture::open();
    let hit = |target: &str| fixture.app.post(&format!("/ratelimit/{target}"));
    hit("narrow").status(200).has(json!({ "remaining": 99_992 }));
    hit("medium").status(200).has(json!({ "remaining": 99_696 }));
    hit("wide").status(200).has(json!({ "remaining": 29_996 }));
    hit("vip").status(200).has(json!({ "remaining": 499_999 }));
    hit("sesame?policy=secret&cost=4").status(200).has(json!({ "allowed": true, "remaining": 0 }));
    hit("sesame?policy=secret").problem(429, "rate_limited");
}

#[test]
fn known_erased_and_new_actors_take_more_marks() {
    let fixture = Fixture::open();
    for actor in ["ben", "gone", "new"] {
        fixture.app.call("PUT", &format!("/events/buy/actors/{actor}")).ok();
    }
    let bought = json!({ "event": "buy" });
    let viewed = json!({ "event": "view", "to": "2026-03-10" });
    assert_eq!(fixture.audience(bought.clone()), ["ana", "ben", "gone", "new"]);
    assert_eq!(fixture.audience(json!({ "and": [viewed, bought] })), ["ana", "ben"]);
}

fn add(fixture: &Fixture, source: &[&str]) -> Output {
    fixture.project.run(&[&["import", "sites/visits", "--mode", "add"], source].concat())
}

#[test]
fn imports_add_nothing_twice() {
    let fixture = Fixture::open();
    let finished = add(&fixture, &[&format!("{FOLDER}/imports/finished.csv")]).ok();
    assert!(finished.contains("added before"), "{finished}");

    // Its markers remember that `b` saturated.
    let interrupted = add(&fixture, &[&format!("{FOLDER}/imports/interrupted.csv")]);
    assert!(interrupted.stdout.contains("finished an earlier import"), "{}", interrupted.stdout);
    interrupted.fails_with(&["saturated at 255 when 20 was added to 250"]);
    assert!(
        fixture
            .redis
            .keys("tb:sites/visits:*:k:*")
            .iter()
            .all(|marker| { fixture.redis.get::<i64>(&["TTL", marker]) != -1 })
    );

    fixture.redis.run(&["HSET", "site:d", "visits", "4"]);
    add(&fixture, &["--from-redis", &fixture.redis.url(), "--match", "site:*"])
        .fails_with(&["added before from another address"]);

    let totals = fixture.project.run(&["export", "sites/visits", "--format", "csv"]).ok();
    assert_eq!(totals.lines().collect::<Vec<_>>(), ["id,visits", "a,11", "b,255", "c,3", "d,4"]);
}
