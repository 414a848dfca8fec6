//! Every kind of key reads as it did.

use serde_json::{Value, json};

use super::fixture::{Fixture, columns};

#[test]
fn the_registry_opens_and_matches_its_files() {
    let fixture = Fixture::open();
    let layouts = fixture.app.get("/layouts").ok();
    assert_eq!(
        columns(&layouts["layouts"], &["layout", "version", "fingerprint"]),
        json!([
            ["carts/items", 1, "d15d6344"],
            ["shops/stats", 3, "7ba56fff"],
            ["sites/visits", 1, "2c6ba2b2"],
            ["teams/roles", 2, "083a2990"],
            ["users/karma", 2, "00b6a270"],
            ["users/quota", 1, "2a0c36a6"],
        ])
    );
    fixture.app.get("/old/1/flags").problem(404, "not_found");
}

#[test]
fn totals_and_slices_of_old_and_new_versions_open() {
    let fixture = Fixture::open();
    assert_eq!(
        fixture.values("/shops/1/stats"),
        json!({ "balance": 0, "sales": 70_012, "points": -40, "stars": [0, 3], "dial": 200 })
    );
    assert_eq!(
        fixture.history("/shops/1/stats"),
        json!([
            { "balance": 0, "sales": 11, "points": -40, "stars": [0, 2] },
            { "balance": 0, "sales": 70_001, "points": 0, "stars": [0, 1] },
            { "balance": 0, "sales": 0, "points": 0, "stars": [0, 0] },
        ])
    );
    assert_eq!(
        fixture.values("/shops/2/stats"),
        json!({ "balance": 0, "sales": 6, "points": 23, "stars": [2, 0], "dial": 250 })
    );
    assert_eq!(
        fixture.history("/shops/2/stats")[2],
        json!({ "balance": 0, "sales": 6, "points": 23, "stars": [3, 0] })
    );
    let escaped = "/shops/a:%7Bb%7D%20%C3%A9/stats";
    assert_eq!(fixture.values(escaped)["balance"], -9_007_199_254_740_993_i64);
    assert_eq!(fixture.history(escaped)[2]["balance"], -9_007_199_254_740_993_i64);
    fixture
        .app
        .get("/shops/1/stats/orders")
        .status(200)
        .has(json!({ "field": "sales", "value": 70_012 }));
}

#[test]
fn pages_quotas_masks_and_expiring_records_open() {
    let fixture = Fixture::open();
    assert_eq!(fixture.values("/users/5/karma"), json!({ "up": 4_001, "down": 0 }));
    assert_eq!(fixture.values("/users/1000/karma"), json!({ "up": 12, "down": 0 }));
    assert_eq!(fixture.values("/users/1001/karma"), json!({ "up": 0, "down": -3 }));
    assert_eq!(fixture.history("/users/5/karma")[0], json!({ "up": 4_001, "down": 0 }));
    assert_eq!(fixture.history("/users/1001/karma")[2], json!({ "up": 0, "down": -3 }));
    fixture.app.get("/users/6/karma").status(200).has(json!({ "exists": false }));

    assert_eq!(
        fixture.history("/users/7/quota"),
        json!([{ "posts": 5 }, { "posts": 0 }, { "posts": 4 }])
    );

    fixture
        .app
        .get("/teams/red/roles")
        .status(200)
        .has(json!({ "flags": ["member"], "mask": "1" }));
    fixture
        .app
        .get("/teams/blue/roles")
        .status(200)
        .has(json!({ "flags": ["owner", "billing"], "mask": "12" }));

    assert_eq!(fixture.values("/carts/9/items"), json!({ "count": 3 }));
}

#[test]
fn actors_open() {
    let fixture = Fixture::open();
    let acted = |layout: &str, id: u64, actor: &str| {
        let query = json!({ "ids": [id], "actor": actor });
        let mut reply = fixture.app.send("POST", &format!("/{layout}:batchGet"), query).ok();
        reply["records"][0]["acted"].take()
    };
    assert_eq!(acted("shops/stats", 1, "ana"), json!(["sales", "stars.1"]));
    assert_eq!(acted("shops/stats", 1, "ben"), json!(["sales"]));
    assert_eq!(acted("shops/stats", 1, "cy"), json!([]));
    assert_eq!(acted("users/karma", 5, "ana"), json!(["up"]));
    assert_eq!(acted("carts/items", 9, "ana"), json!(["count"]));
}

#[test]
fn capped_sets_open() {
    let capped = Fixture::open().app.get("/capped").ok();
    assert_eq!(
        columns(&capped["capped"], &["layout", "field", "index", "id", "bound", "at"]),
        json!([
            ["sites/visits", "visits", null, "b", "max", "2026-03-12T12:02:00.371Z"],
            ["shops/stats", "points", null, "2", "min", "2026-03-12T12:00:00.416Z"],
            ["shops/stats", "points", null, "2", "max", "2026-03-12T12:00:00.396Z"],
            ["shops/stats", "stars", 0, "2", "max", "2026-03-12T12:00:00.248Z"],
        ])
    );
}

#[test]
fn windows_overrides_and_blocks_open() {
    let fixture = Fixture::open();
    let windows = |id: &str, policy: &str| {
        let reply = fixture.app.get(&format!("/ratelimit/{id}/window?policy={policy}")).ok();
        columns(&reply["windows"], &["seconds", "limit", "used"])
    };
    assert_eq!(windows("narrow", "default"), json!([[3_600, 100_000, 7]]));
    assert_eq!(windows("medium", "default"), json!([[3_600, 100_000, 303]]));
    assert_eq!(windows("wide", "default"), json!([[3_600, 100_000, 70_003]]));
    assert_eq!(windows("vip", "default"), json!([[3_600, 500_000, 0]]));
    assert_eq!(windows("guest", "login"), json!([[3_600, 4, 0], [86_400, 20, 0]]));
    assert_eq!(windows("eve", "login"), json!([[3_600, 2, 2], [86_400, 10, 2]]));
    assert_eq!(windows("sesame", "secret"), json!([[3_600, 10, 6]]));

    // The hits of 12:00 have left their windows by now, and those of 12:02 have not.
    fixture.clock.set("2026-03-12T13:01:00Z");
    assert_eq!(windows("narrow", "default"), json!([[3_600, 100_000, 4]]));
    assert_eq!(windows("medium", "default"), json!([[3_600, 100_000, 300]]));
    assert_eq!(windows("wide", "default"), json!([[3_600, 100_000, 70_000]]));

    fixture.clock.set("2026-03-12T14:00:00Z");
    fixture.app.get("/ratelimit/eve?policy=login").problem(429, "rate_limited").naming("blocked");
    fixture.clock.set("2026-03-12T14:02:01Z");
    fixture.app.get("/ratelimit/eve?policy=login").ok();
}

#[test]
fn audiences_open() {
    let fixture = Fixture::open();
    let viewed = json!({ "event": "view", "to": "2026-03-10" });
    let carted = json!({ "event": "cart", "to": "2026-03-11" });
    assert_eq!(fixture.audience(viewed), ["ana", "ben", "cy"]);
    assert_eq!(fixture.audience(json!({ "event": "buy" })), ["ana"]);
    // The erased actor is in no audience, not even this one.
    assert_eq!(fixture.audience(json!({ "not": carted })), ["cy"]);

    let with_typo = json!({ "of": { "or": [carted, { "event": "veiw" }] } });
    let reply = fixture.app.send("POST", "/audiences:count", with_typo);
    reply.status(200).has(json!({ "count": 2, "unseen": ["veiw"] }));
}

#[test]
fn an_export_finds_every_key_of_a_record() {
    let exported = Fixture::open().project.run(&["export", "users/karma"]).ok();
    let records: Value = exported.lines().map(|line| line.parse::<Value>().unwrap()).collect();
    assert_eq!(
        columns(&records, &["id", "values", "days", "actors"]),
        json!([
            ["5", { "up": 4_001, "down": 0 }, { "2026-03-10": { "up": 4_001, "down": 0 } }, { "up": ["ana"] }],
            ["1000", { "up": 12, "down": 0 }, { "2026-03-10": { "up": 12, "down": 0 } }, null],
            ["1001", { "up": 0, "down": -3 }, { "2026-03-12": { "up": 0, "down": -3 } }, null],
        ])
    );
}
