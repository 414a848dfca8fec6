use serde_json::{Value, json};

use super::{DAILY, with_layout};

fn column(items: &Value, member: &str) -> Value {
    items
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item.pointer(member).cloned().unwrap_or_default())
        .collect()
}

#[test]
fn a_bad_update_fails_alone() {
    let (app, _redis) = with_layout(DAILY, &["n u8 fail"]);
    let updates = json!([
        { "id": 1, "incr": { "n": 200 } },
        { "id": 1, "incr": { "n": 200 } },
        { "id": 1, "incr": { "m": 1 } },
        { "id": "", "incr": { "n": 1 } },
        { "id": 1, "delta": 1 },
        [1, { "n": 1 }],
        { "id": 1, "incr": { "n": 1 }, "at": "2001-01-01T00:00:00Z" },
        { "id": "1", "incr": { "n": 5 }, "expect": { "n": 200 } },
    ]);
    let reply = app.send("POST", "/t/r:batchUpdate", json!({ "updates": updates })).ok();
    assert_eq!(
        column(&reply["results"], "/status"),
        json!([200, 409, 400, 400, 400, 400, 422, 200])
    );
    assert_eq!(
        reply["results"][7],
        json!({ "status": 200, "id": "1", "values": { "n": 205 }, "outcomes": { "n": "applied" } })
    );
}

#[test]
fn a_thousand_updates_to_one_id_apply_in_order() {
    let (app, _redis) = with_layout("", &["n u16 fail"]);
    let updates: Vec<_> = (0..1_000)
        .map(|turn| json!({ "id": 1, "expect": { "n": turn }, "set": { "n": turn + 1 } }))
        .collect();
    let reply = app.send("POST", "/t/r:batchUpdate", json!({ "updates": updates })).ok();
    assert_eq!(column(&reply["results"], "/values/n"), json!((1..=1_000).collect::<Vec<_>>()));
}

#[test]
fn records_come_back_in_the_order_asked() {
    let (app, _redis) = with_layout("", &["n u8 sat"]);
    app.post("/t/b/r/n:incr").ok();
    let reply = app.send("POST", "/t/r:batchGet", json!({ "ids": [7, "b", "7", "b"] })).ok();
    assert_eq!(column(&reply["records"], "/id"), json!(["7", "b", "7", "b"]));
    assert_eq!(column(&reply["records"], "/exists"), json!([false, true, false, true]));
    app.send("POST", "/t/r:batchGet", json!({ "ids": [] }))
        .status(200)
        .has(json!({ "records": [] }));
}

#[test]
fn a_batch_past_the_limit_is_refused_whole() {
    let (app, redis) = with_layout("", &["n u8 sat"]);
    let updates = vec![json!({ "id": 1, "incr": { "n": 1 } }); 1_001];
    app.send("POST", "/t/r:batchUpdate", json!({ "updates": updates }))
        .problem(400, "invalid_request")
        .naming("1000");
    app.send("POST", "/t/r:batchGet", json!({ "ids": vec![1; 1_001] }))
        .problem(400, "invalid_request")
        .naming("1000");
    assert_eq!(redis.keys("*{*"), [""; 0]);
}

#[test]
fn a_foreign_or_damaged_key_fails_its_own_record_and_is_left_as_it_is() {
    let (app, redis) = with_layout("", &["n u8 sat max = 100"]);
    let ids = ["hash", "text", "empty", "long", "range", "good"];
    for id in &ids[3..] {
        app.post(&format!("/t/{id}/r/n:incr")).ok();
    }
    redis.run(&["HSET", "tb:t/r:{hash}", "n", "1"]);
    redis.run(&["MSET", "tb:t/r:{text}", "12345", "tb:t/r:{empty}", ""]);
    redis.run(&["APPEND", "tb:t/r:{long}", "x"]);
    redis.run(&["BITFIELD", "tb:t/r:{range}", "SET", "u8", "32", "101"]);
    let dump =
        || ids.map(|id| redis.get::<Vec<u8>>(&["DUMP", &format!("tb:t/r:{{{id}}}")]))[..5].to_vec();
    let before = dump();

    let updates: Vec<_> =
        ids.iter().flat_map(|id| vec![json!({ "id": id, "incr": { "n": 1 } }); 100]).collect();
    let reply = app.send("POST", "/t/r:batchUpdate", json!({ "updates": updates })).ok();
    assert_eq!(
        column(&reply["results"], "/status"),
        json!([vec![503; 500], vec![200; 100]].concat())
    );
    let reply = app.send("POST", "/t/r:batchGet", json!({ "ids": ids })).ok();
    assert_eq!(column(&reply["records"], "/values/n"), json!([null, null, null, null, null, 100]));
    assert_eq!(column(&reply["records"], "/id"), json!(ids));
    for id in &ids[..5] {
        app.get(&format!("/t/{id}/r")).problem(503, "store_unavailable").naming("cannot be read");
        app.post(&format!("/t/{id}/r/n:incr")).problem(503, "store_unavailable");
    }
    assert_eq!(dump(), before);
    assert!(app.log().contains(r#""layout":"t/r","id":"hash""#));

    for id in ids {
        app.call("DELETE", &format!("/t/{id}/r")).ok();
        app.post(&format!("/t/{id}/r/n:incr")).status(200).has(json!({ "value": 1 }));
    }
}
