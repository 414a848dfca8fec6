//! The registry, and packed records with their days, actors and markers.

use serde_json::{Value, json};

use super::{FOLDER, Fixture, columns, open};
use crate::stored_data::markers::{change, replay};

const ESCAPED: &str = "/links/a:%7Bb%7D%20%C3%A9/stats";

fn link(shares: u8, visits: u64, hours: [u8; 3], credit: i64) -> Value {
    json!({ "shares": shares, "visits": visits, "hours": hours, "credit": credit })
}

/// A record's values on each of the three days on which the data was written.
#[track_caller]
fn history(fixture: &Fixture, record: &str) -> Value {
    let reply = fixture.app.get(&format!("{record}:history?from=2026-04-14&to=2026-04-16")).ok();
    reply["days"].as_array().unwrap().iter().map(|day| day["values"].clone()).collect()
}

#[test]
fn the_registry_opens_and_matches_its_files() {
    let layouts = open().app.get("/layouts").ok();
    assert_eq!(
        columns(&layouts["layouts"], &["layout", "version", "fingerprint"]),
        json!([
            ["banks/sums", 1, "91741a6b"],
            ["links/stats", 3, "2416cd19"],
            ["pages/traffic", 1, "ee49e162"],
            ["posts/votes", 1, "fff99074"],
            ["songs/plays", 1, "bb0e694f"],
            ["teams/roles", 1, "c1ce5691"],
            ["users/quota", 1, "d8acdbfb"],
        ])
    );
}

#[test]
fn buckets_of_old_and_new_versions_open() {
    let fixture = open();
    let none = link(0, 0, [0; 3], 0);
    let on_the_last_day = |values: Value| (values.clone(), json!([none, none, values]));
    for (record, (total, days)) in [
        (
            "/links/1/stats",
            (
                link(0, 307, [0, 2, 1], -40),
                json!([link(0, 306, [0, 2, 0], -40), link(0, 1, [0, 0, 1], 0), none]),
            ),
        ),
        (
            "/links/2/stats",
            (
                link(0, 70_050, [0, 0, 4], 0),
                json!([link(0, 50, [0; 3], 0), link(0, 70_000, [0, 0, 4], 0), none]),
            ),
        ),
        ("/links/147/stats", (link(0, 0, [0; 3], 7), json!([link(0, 0, [0; 3], 7), none, none]))),
        ("/links/178/stats", on_the_last_day(link(255, 21, [0; 3], 0))),
        ("/links/3/stats", on_the_last_day(none.clone())),
        (ESCAPED, on_the_last_day(link(0, 1, [0; 3], 0))),
        (&format!("/links/{}/stats", "a".repeat(65)), on_the_last_day(link(0, 8, [0; 3], 0))),
    ] {
        assert_eq!(fixture.values(record), total, "{record}");
        assert_eq!(history(&fixture, record), days, "{record}");
    }
    fixture.app.get("/links/4/stats").status(200).has(json!({ "exists": false }));
}

#[test]
fn wide_values_quotas_masks_and_many_groups_open() {
    let fixture = open();
    let edge = 1_i64 << 53;
    let parts = [edge - 1, edge, 1 - edge, -edge, i64::MAX, i64::MIN, 1 << 32, -1];
    assert_eq!(fixture.values("/banks/big/sums"), json!({ "net": edge + 1, "parts": parts }));
    assert_eq!(fixture.values("/banks/small/sums")["net"], edge);

    assert_eq!(
        history(&fixture, "/users/7/quota"),
        json!([{ "posts": 5 }, { "posts": 0 }, { "posts": 4 }])
    );
    fixture.app.get("/teams/red/roles").status(200).has(json!({ "flags": ["f0", "f31", "f33"] }));

    assert_eq!(fixture.values("/pages/home/traffic")["views"], 1_006);
    assert_eq!(history(&fixture, "/pages/home/traffic")[2]["views"], 6);
    assert_eq!(fixture.values("/pages/about/traffic")["views"], 30);
}

#[test]
fn capped_sets_open() {
    let capped = open().app.get("/capped").ok();
    assert_eq!(
        columns(&capped["capped"], &["layout", "field", "id", "bound"]),
        json!([["links/stats", "credit", "178", "max"], ["links/stats", "shares", "178", "max"]])
    );
}

#[test]
fn stored_actors_count_once_and_can_leave() {
    let fixture = open();
    let app = &fixture.app;
    for (membership, value) in [
        ("/links/1/stats/visits/actors/ana", 307),
        ("/links/1/stats/visits/actors/ben", 307),
        ("/links/1/stats/hours.2/actors/ana", 1),
        ("/links/178/stats/visits/actors/cy", 21),
        (&format!("{ESCAPED}/visits/actors/ana"), 1),
    ] {
        app.call("PUT", membership).status(200).has(json!({ "value": value, "changed": false }));
    }
    app.call("DELETE", "/links/1/stats/visits/actors/ben")
        .status(200)
        .has(json!({ "value": 306, "changed": true }));

    let erased = fixture.project.run(&["erase", "ana"]).ok();
    assert!(erased.contains("memberships taken back: 3"), "{erased}");
    assert_eq!(fixture.values("/links/1/stats"), link(0, 305, [0, 2, 0], -40));
    assert_eq!(fixture.values(ESCAPED)["visits"], 0);
}

#[test]
fn every_marker_replays() {
    let fixture = open();
    let again = |key, request| replay(&fixture, key, request);
    again("version-1", "POST /links/1/stats/clicks:incr?by=5")
        .status(200)
        .has(change(300, 305, "applied"));
    again("applied", r#"PATCH /links/178/stats {"incr":{"shares":3,"visits":20}}"#)
        .status(200)
        .has(json!({ "values": link(3, 20, [0; 3], 0) }));
    again("saturated", "POST /links/178/stats/shares:incr?by=300").status(200).has(change(
        3,
        255,
        "saturated",
    ));
    again("overflow", "POST /links/178/stats/credit:incr?by=1001")
        .problem(409, "overflow")
        .has(json!({ "field": "credit", "value": 0, "max": 1_000 }));
    again("unexpected", r#"PATCH /links/178/stats {"incr":{"credit":1},"expect":{"visits":99}}"#)
        .problem(409, "expectation_failed")
        .has(json!({ "field": "visits", "value": 20, "expected": 99 }));
    for (key, changed) in [("joined", true), ("unchanged", false)] {
        again(key, "PUT /links/178/stats/visits/actors/cy")
            .status(200)
            .has(json!({ "value": 21, "changed": changed }));
    }
    again("deleted", "DELETE /links/3/stats").status(204);
    again("quota", "POST /users/7/quota/posts:incr?by=4").status(200).has(change(0, 4, "applied"));
    again("mask", r#"PUT /teams/red/roles {"flags":["f0","f31","f33"]}"#)
        .status(200)
        .has(json!({ "flags": ["f0", "f31", "f33"] }));
}

#[test]
fn packed_records_take_more_writes_and_leave_their_neighbours_alone() {
    let fixture = open();
    let app = &fixture.app;
    app.post("/links/1/stats/shares:incr?at=2026-04-14T12:00:00Z")
        .status(200)
        .has(change(0, 1, "applied"));
    assert_eq!(fixture.values("/links/1/stats"), link(1, 307, [0, 2, 1], -40));
    assert_eq!(history(&fixture, "/links/1/stats")[0], link(1, 306, [0, 2, 0], -40));
    app.call("DELETE", "/links/178/stats").status(204);
    app.get("/links/178/stats").status(200).has(json!({ "exists": false }));
    assert_eq!(fixture.values("/links/147/stats"), link(0, 0, [0; 3], 7));
    assert_eq!(history(&fixture, "/links/147/stats")[0], link(0, 0, [0; 3], 7));

    // Version 2 was the last to write this one's bucket.
    app.post("/links/2/stats/visits:incr").status(200).has(json!({ "value": 70_051 }));

    app.post("/banks/big/sums/net:incr").status(200).has(json!({ "value": (1_i64 << 53) + 2 }));
    app.post("/banks/big/sums/parts.4:incr").problem(409, "overflow");
    app.post("/users/7/quota/posts:incr").status(200).has(json!({ "value": 5 }));
    app.post("/users/7/quota/posts:incr").problem(409, "overflow");
    app.call("DELETE", "/teams/red/roles/f31").status(200).has(json!({ "flags": ["f0", "f33"] }));
    app.post("/pages/home/traffic/views:incr").status(200).has(json!({ "value": 1_007 }));
}

#[test]
fn an_export_finds_every_record_and_migrate_changes_none() {
    let fixture = open();
    let counts = [
        ("banks/sums", 2),
        ("links/stats", 7),
        ("pages/traffic", 2),
        ("posts/votes", 5),
        ("songs/plays", 5),
        ("teams/roles", 1),
        ("users/quota", 1),
    ];
    let export = || {
        counts.map(|(layout, count)| {
            let exported = fixture.project.run(&["export", layout]).ok();
            let mut records: Vec<_> = exported.lines().map(str::to_owned).collect();
            assert_eq!(records.len(), count, "{exported}");
            records.sort();
            records
        })
    };
    let before = export();
    fixture.project.run(&["migrate"]).ok();
    assert_eq!(export(), before);
}

#[test]
fn an_import_adds_nothing_twice() {
    let fixture = open();
    let file = format!("{FOLDER}/imports/traffic.csv");
    let report = fixture.project.run(&["import", "pages/traffic", &file, "--mode", "add"]).ok();
    assert!(report.contains("added before"), "{report}");
    assert_eq!(fixture.values("/pages/home/traffic")["views"], 1_006);
}
