//! Every idempotency marker gives its first answer again, and writes nothing.

use serde_json::{Value, json};

use super::fixture::Fixture;
use crate::support::{Redis, Reply};

/// Sends `request`, which is a method, a path and perhaps a body, and asserts that it is replayed.
#[track_caller]
pub fn replay(fixture: &Fixture, key: &str, request: &str) -> Reply {
    let (method, rest) = request.split_once(' ').unwrap();
    let (path, body) = rest.split_once(' ').unwrap_or((rest, ""));
    let before = records(&fixture.redis);
    let reply = fixture.app.with("idempotency-key", key).send(method, path, body);
    assert_eq!(reply.header("idempotent-replayed"), Some("true"), "{}", reply.text);
    assert_eq!(records(&fixture.redis), before);
    reply
}

/// Every key that has a hash tag, with its value. That leaves out the registry and capped sets.
fn records(redis: &Redis) -> Vec<(String, Vec<u8>)> {
    let mut connection = redis.connect().unwrap();
    let mut records = Vec::new();
    for key in redis.keys("tb:*/*:{*") {
        let value = redis::cmd("DUMP").arg(&key).query(&mut connection).unwrap();
        records.push((key, value));
    }
    records
}

pub fn change(previous: i64, value: i64, outcome: &str) -> Value {
    json!({ "previous": previous, "value": value, "outcome": outcome })
}

#[test]
fn applied_changes_replay_with_their_outcomes() {
    let fixture = Fixture::open();
    replay(&fixture, "applied", "POST /shops/2/stats/sales:incr?by=5")
        .status(200)
        .has(change(0, 5, "applied"));
    replay(&fixture, "wrapped", "POST /shops/2/stats/dial:incr?by=300")
        .status(200)
        .has(change(0, 44, "wrapped"));
    replay(&fixture, "wrapped-down", "POST /shops/2/stats/dial:decr?by=50")
        .status(200)
        .has(change(44, 250, "wrapped"));
    replay(&fixture, "set", r#"PUT /shops/2/stats/stars.0 {"value":0}"#)
        .status(200)
        .has(change(3, 0, "applied"));
    replay(&fixture, "saturated-slice", "POST /shops/2/stats/stars.0:incr?by=2")
        .status(200)
        .has(change(0, 2, "applied"));

    let past_both_bounds = r#"PATCH /shops/2/stats {"incr":{"stars.0":9,"stars.1":-1}}"#;
    replay(&fixture, "saturated", past_both_bounds).status(200).has(json!({
        "values": { "balance": 0, "sales": 5, "points": 0, "stars": [3, 0], "dial": 0 },
        "outcomes": { "stars.0": "saturated", "stars.1": "saturated" },
    }));
}

#[test]
fn markers_of_older_versions_pages_quotas_and_masks_replay() {
    let fixture = Fixture::open();
    replay(&fixture, "version-1", "POST /shops/1/stats/orders:incr?by=3")
        .status(200)
        .has(change(7, 10, "applied"));
    replay(&fixture, "paged", "POST /users/1001/karma/down:decr?by=3")
        .status(200)
        .has(change(0, -3, "applied"));
    replay(&fixture, "quota", "POST /users/7/quota/posts:incr?by=4")
        .status(200)
        .has(change(0, 4, "applied"));
    replay(&fixture, "mask", r#"PATCH /teams/blue/roles {"grant":["owner","billing"]}"#)
        .status(200)
        .has(json!({ "flags": ["owner", "billing"], "mask": "12" }));
}

#[test]
fn memberships_and_deletes_replay() {
    let fixture = Fixture::open();
    replay(&fixture, "joined", "PUT /shops/2/stats/sales/actors/cy")
        .status(200)
        .has(json!({ "value": 6, "changed": true }));
    replay(&fixture, "unchanged", "PUT /shops/2/stats/sales/actors/cy")
        .status(200)
        .has(json!({ "value": 6, "changed": false }));

    assert_eq!(replay(&fixture, "deleted", "DELETE /shops/3/stats").status, 204);
    assert_eq!(fixture.values("/shops/3/stats")["sales"], 8);
}

#[test]
fn refusals_replay() {
    let fixture = Fixture::open();
    let range = json!({ "field": "points", "value": 0, "min": -100, "max": 10_000 });
    replay(&fixture, "overflow", "POST /shops/2/stats/points:incr?by=10001")
        .problem(409, "overflow")
        .naming("max")
        .has(range.clone());
    replay(&fixture, "underflow", "POST /shops/2/stats/points:decr?by=101")
        .problem(409, "overflow")
        .naming("min")
        .has(range);

    let conditional = r#"PATCH /shops/2/stats {"incr":{"points":1},"expect":{"sales":99}}"#;
    replay(&fixture, "unexpected", conditional)
        .problem(409, "expectation_failed")
        .has(json!({ "field": "sales", "value": 6, "expected": 99 }));
}

#[test]
fn a_batch_replays_by_position_and_by_its_own_keys() {
    let fixture = Fixture::open();
    let batch = json!({ "updates": [
        { "id": 2, "incr": { "points": 20 } },
        { "id": 2, "incr": { "points": 3 }, "idempotency_key": "own" },
    ] });
    let client = fixture.app.with("idempotency-key", "batch");
    let reply = client.send("POST", "/shops/stats:batchUpdate", batch).ok();
    for (position, points) in [20, 23].into_iter().enumerate() {
        assert_eq!(reply["results"][position]["replayed"], true);
        assert_eq!(reply["results"][position]["values"]["points"], points);
    }
    assert_eq!(fixture.values("/shops/2/stats")["points"], 23);
}

#[test]
fn a_stored_key_refuses_another_change() {
    let fixture = Fixture::open();
    let client = fixture.app.with("idempotency-key", "applied");
    client.post("/shops/2/stats/sales:incr?by=6").problem(422, "idempotency_mismatch");
}
