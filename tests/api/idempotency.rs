use serde_json::json;

use super::{DAILY, built_in, with_layout};
use crate::support::{Project, Redis, day, in_parallel, layout};

const KEY: &str = "idempotency-key";

#[test]
fn a_repeat_gets_the_first_reply_however_it_is_spelled() {
    let (app, redis) = built_in();
    let first = app.with(KEY, "k").post("/posts/1/stats/likes:incr?by=5");
    assert_eq!(first.header("idempotent-replayed"), None);
    app.post("/posts/1/stats/likes:incr").ok();
    let again =
        app.with(KEY, "\"k\"").send("POST", "/posts/1/stats/likes:incr", json!({ "by": "5" }));
    assert_eq!((again.header("idempotent-replayed"), &again.text), (Some("true"), &first.text));

    app.with(KEY, "k").post("/posts/1/stats/likes:incr?by=6").problem(422, "idempotency_mismatch");
    app.with(KEY, "k").call("DELETE", "/posts/1/stats").problem(422, "idempotency_mismatch");
    app.with(KEY, "k").post("/posts/2/stats/likes:incr").status(200).has(json!({ "value": 1 }));
    app.get("/posts/1/stats/likes").status(200).has(json!({ "value": 6 }));
    assert!((3_500..=3_600).contains(&redis.get::<i64>(&["TTL", &redis.keys("*{1}:k:*")[0]])));
}

#[test]
fn racing_repeats_count_once() {
    let (app, _redis) = built_in();
    let keyed = app.with(KEY, "race");
    assert_eq!(
        in_parallel(20, 60, |_| keyed.post("/posts/1/stats/likes:incr").ok()["value"].clone()),
        vec![json!(1); 60]
    );
}

#[test]
fn a_refusal_is_remembered_and_counted_once() {
    let (app, _redis) = with_layout("", &["n u8 fail"]);
    let first = app.with(KEY, "k").post("/t/1/r/n:decr").problem(409, "overflow");
    app.post("/t/1/r/n:incr").ok();
    let again = app.with(KEY, "k").post("/t/1/r/n:decr");
    assert_eq!((again.header("idempotent-replayed"), &again.text), (Some("true"), &first.text));
    assert_eq!(app.metric("tallybit_overflow_rejections_total", &[]), Some(1.));
}

#[test]
fn a_repeated_delete_set_grant_or_like_undoes_nothing_done_since() {
    let (app, _redis) = built_in();
    let writes = [
        ("DELETE", "/posts/1/stats", json!({})),
        ("PUT", "/posts/1/stats/likes", json!({ "value": 0 })),
        ("PUT", "/posts/1/stats/likes/actors/ann", json!({})),
        ("PUT", "/users/1/permissions/admin", json!({})),
    ];
    let send_all = || {
        writes
            .each_ref()
            .map(|(method, path, body)| app.with(KEY, path).send(method, path, body).ok())
    };
    let first = send_all();
    app.call("DELETE", "/posts/1/stats/likes/actors/ann").ok();
    app.post("/posts/1/stats/likes:incr?by=9").ok();
    app.call("DELETE", "/users/1/permissions/admin").ok();
    assert_eq!(send_all(), first);
    app.get("/posts/1/stats/likes").status(200).has(json!({ "value": 9 }));
    app.get("/users/1/permissions").status(200).has(json!({ "flags": [] }));
}

#[test]
fn a_batch_takes_keys_by_item_or_in_its_header() {
    let (app, _redis) = with_layout(DAILY, &["n u8 sat"]);
    let (keyed, plain) = (
        json!({ "id": 1, "incr": { "n": 1 }, "idempotency_key": "k" }),
        json!({ "id": 1, "incr": { "n": 10 } }),
    );
    let send = || {
        app.with(KEY, "batch")
            .send("POST", "/t/r:batchUpdate", json!({ "updates": [keyed, keyed, plain, plain] }))
            .ok()
    };
    assert_eq!(send()["results"][1]["replayed"], true);
    assert_eq!(send()["results"][2]["values"]["n"], 11);
    app.get("/t/1/r/n").status(200).has(json!({ "value": 21 }));
}

#[test]
fn a_repeat_is_answered_after_its_day_has_gone_and_its_layout_has_changed() {
    let redis = Redis::start();
    let first = layout("t/r", 1, DAILY, &["n u8 sat"]);
    let second =
        layout("t/r", 2, &DAILY.replace('3', "1"), &["x u1 sat", "m u32 sat renamed_from = \"n\""]);
    let path = format!("/t/1/r/n:incr?by=300&at={}T12:00:00Z", day(-2));
    let reply =
        Project::new(&redis.url()).layouts(&[&first]).serve().with(KEY, "k").post(&path).ok();

    let app = Project::new(&redis.url()).layouts(&[first, second]).serve();
    assert_eq!(app.with(KEY, "k").post(&path).ok(), reply);
    app.with(KEY, "other").post(&path).problem(422, "outside_retention");
}

#[test]
fn a_key_is_checked() {
    let (app, _redis) = built_in();
    let long = "k".repeat(256);
    for client in [app.with(KEY, "\"\""), app.with(KEY, &long), app.with(KEY, "a").with(KEY, "b")] {
        client.post("/posts/1/stats/likes:incr").problem(400, "invalid_request");
    }
    app.get("/posts/1/stats").status(200).has(json!({ "exists": false }));
}
