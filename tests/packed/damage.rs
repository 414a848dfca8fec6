//! Damage fails the records that it touches, and no others.

use serde_json::{Value, json};

use super::{BUCKET, NEIGHBOURS, SAME_GROUP, start, store, stored, todays_bucket, version};
use crate::faults::rig::statistic;
use crate::support::{Client, Redis};

const FIELDS: [&str; 2] = ["a u8 sat", "b u8 sat"];
const ALL: [&str; 4] = [NEIGHBOURS[0], NEIGHBOURS[1], NEIGHBOURS[2], SAME_GROUP];

/// Increments each of [`ALL`] in one batch, and returns the statuses.
fn increment_all(app: &Client) -> Vec<Value> {
    let updates = ALL.map(|id| json!({ "id": id, "incr": { "a": 1 } }));
    let reply = app.send("POST", "/t/r:batchUpdate", json!({ "updates": updates })).ok();
    reply["results"].as_array().unwrap().iter().map(|result| result["status"].clone()).collect()
}

#[track_caller]
fn assert_unreadable(app: &Client, path: &str) {
    app.get(path).status(503).naming("cannot be read");
}

#[test]
fn a_damaged_entry_fails_alone_and_can_be_deleted() {
    let (redis, project) = start(&FIELDS);
    let app = project.serve();
    increment_all(&app);
    let damages = [
        ("nothing", ""),
        ("text", "68656c6c6f"),
        ("cut short", "9201"),
        ("bytes left over", "910100"),
        ("a column that no version has", "93010101"),
        ("column 0", "810001"),
        ("a fraction", "91ca3fc00000"),
        ("a short string", "91a131"),
        ("a list in the list", "919101"),
        ("a number that Lua would round", "9201cf0020000000000001"),
        ("out of range", "91cd0100"),
        ("a huge length", "ddffffffff"),
    ];
    for (count, (damage, entry)) in (2..).zip(damages) {
        store(&redis, BUCKET, "147", entry);
        assert_eq!(increment_all(&app), [200, 503, 200, 200], "{damage}");
        assert_unreadable(&app, "/t/147/r");
        assert_eq!(stored(&redis, BUCKET, "147"), entry, "{damage}");
        app.get("/t/178/r/a").status(200).has(json!({ "value": count }));
    }

    let exported = project.run(&["export", "t/r", "--format", "csv"]);
    assert_eq!(exported.stdout, "id,a,b\n1,13,0\n61,13,0\n178,13,0\n");
    exported.fails_with(&[&format!("id \"147\" in {BUCKET}"), "1 in all"]);
    project.run(&["inspect", "t/r", "147"]).fails_with(&["cannot be read"]);

    app.call("DELETE", "/t/147/r").ok();
    app.post("/t/147/r/a:incr").status(200).has(json!({ "value": 1 }));
    app.get("/t/1/r/a").status(200).has(json!({ "value": 13 }));
}

#[test]
fn damage_is_found_in_a_long_entry_too() {
    let (redis, project) = start(&["a u8 sat", "many u8 sat len = 299"]);
    let app = project.serve();
    increment_all(&app);
    let list = |length: usize, last| format!("dc{length:04x}{}{last}", "01".repeat(length - 1));
    // A fraction, the string "1", a nil, and a column that no version has.
    for entry in [list(300, "ca3fc00000"), list(300, "a131"), list(300, "c0"), list(301, "01")] {
        store(&redis, BUCKET, "147", &entry);
        assert_eq!(increment_all(&app), [200, 503, 200, 200], "{entry}");
        assert_eq!(stored(&redis, BUCKET, "147"), entry);
    }
    store(&redis, BUCKET, "147", &list(300, "07"));
    assert_eq!(increment_all(&app), [200; 4]);
    app.get("/t/147/r/many.298").status(200).has(json!({ "value": 7 }));
}

#[test]
fn writes_to_a_damaged_entry_cost_its_neighbours_no_further_call() {
    let (redis, project) = start(&FIELDS);
    let app = project.serve();
    increment_all(&app);
    store(&redis, BUCKET, "147", "9201");
    redis.run(&["CONFIG", "RESETSTAT"]);

    let increment = |id: &str, by: u8| json!({ "id": id, "incr": { "a": by } });
    let mut updates: Vec<_> = (1..=50).map(|by| increment("147", by)).collect();
    updates.push(increment("178", 1));
    let reply = app.send("POST", "/t/r:batchUpdate", json!({ "updates": updates })).ok();
    assert_eq!(reply["results"][49]["status"], 503);
    assert_eq!(reply["results"][50]["status"], 200);
    assert_eq!(statistic(&redis, "cmdstat_evalsha:calls="), 1);
}

#[test]
fn a_sweep_names_an_entry_from_which_it_cannot_drop_a_field() {
    let (redis, project) = start(&FIELDS);
    increment_all(&project.serve());
    store(&redis, BUCKET, "147", "9201");
    project.write("migrations/2.toml", version(2, "dropped = [\"a\"]", &FIELDS[1..]));

    let migrated = project.run(&["migrate", "--allow-drop"]);
    migrated.fails_with(&[&format!("id \"147\" in {BUCKET}"), "cannot be read"]);
    assert_eq!(stored(&redis, BUCKET, "147"), "9201");
    assert_eq!(stored(&redis, BUCKET, "178"), "90");
}

#[test]
fn a_damaged_bucket_fails_its_own_records_and_is_left_as_it_is() {
    let damages: [&[&str]; 4] = [
        &["HSET", BUCKET, "", "1234"],
        &["HSET", BUCKET, "", "too long"],
        &["HDEL", BUCKET, ""],
        &["SET", BUCKET, "not a Hash"],
    ];
    for damage in damages {
        let (redis, project) = start(&FIELDS);
        let app = project.serve();
        increment_all(&app);
        redis.run(damage);
        let dump = |redis: &Redis| redis.get::<Vec<u8>>(&["DUMP", BUCKET]);
        let before = dump(&redis);

        assert_eq!(increment_all(&app), [503, 503, 503, 200], "{damage:?}");
        assert_unreadable(&app, "/t/1/r");
        let exported = project.run(&["export", "t/r", "--format", "csv"]);
        assert_eq!(exported.stdout, "id,a,b\n61,2,0\n");
        exported.fails_with(&[BUCKET, "1 in all"]);
        project.write("in", "id,a,b\n1,5,5\n");
        project.run(&["import", "t/r", "in"]).fails_with(&["id \"1\": not written"]);
        assert_eq!(app.call("DELETE", "/t/1/r").status, 503, "{damage:?}");
        assert_eq!(dump(&redis), before, "{damage:?}");
    }
}

#[test]
fn a_damaged_day_fails_what_needs_it_and_no_total_moves_without_its_day() {
    let (redis, project) = start(&FIELDS);
    let app = project.serve();
    increment_all(&app);
    redis.run(&["SET", &todays_bucket(), "not a Hash"]);

    assert_eq!(increment_all(&app), [503; 4]);
    assert_unreadable(&app, "/t/1/r:history");
    app.get("/t/1/r/a").status(200).has(json!({ "value": 1 }));
    app.post("/t/2/r/a:incr").status(200).has(json!({ "value": 1 }));
    app.call("DELETE", "/t/1/r").ok();
    app.get("/t/147/r/a").status(200).has(json!({ "value": 1 }));
}

#[test]
fn an_entry_in_the_wrong_bucket_is_named_and_not_exported() {
    let (redis, project) = start(&FIELDS);
    project.serve().post("/t/1/r/a:incr").ok();
    store(&redis, BUCKET, "2", "9109");
    let exported = project.run(&["export", "t/r", "--format", "csv"]);
    assert_eq!(exported.stdout, "id,a,b\n1,1,0\n");
    exported.fails_with(&["id \"2\""]);
}
