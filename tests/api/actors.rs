use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{DAILY, with_layout};
use crate::support::{Client, PLACEMENTS, Project, Redis, in_parallel, layout, until};

fn acted(app: &Client, actor: &str) -> Value {
    app.send("POST", "/t/r:batchGet", json!({ "ids": [1], "actor": actor })).ok()["records"][0]["acted"].clone()
}

#[test]
fn membership_total_and_slice_move_together_once_for_each_actor() {
    for placement in PLACEMENTS {
        let (app, redis) = with_layout(
            &format!("{placement}\n{DAILY}"),
            &["likes u8 sat", "stars u8 sat len = 5"],
        );
        let replies = in_parallel(12, 60, |turn| {
            app.call("PUT", &format!("/t/1/r/likes/actors/user:{}", turn % 3)).ok()
        });
        assert_eq!(replies.iter().filter(|reply| reply["changed"] == true).count(), 3);
        app.call("PUT", "/t/1/r/stars.4/actors/user:0")
            .status(200)
            .has(json!({ "field": "stars.4", "value": 1 }));
        app.call("DELETE", "/t/1/r/likes/actors/user:1")
            .status(200)
            .has(json!({ "value": 2, "changed": true }));
        app.call("DELETE", "/t/1/r/likes/actors/user:1")
            .status(200)
            .has(json!({ "value": 2, "changed": false }));
        assert_eq!(
            [acted(&app, "user:0"), acted(&app, "user:1")],
            [json!(["likes", "stars.4"]), json!([])]
        );
        assert_eq!(app.get("/t/1/r:history").ok()["days"][6]["values"]["likes"], 2);

        app.call("DELETE", "/t/1/r").ok();
        app.call("DELETE", "/t/1/r/likes/actors/user:0")
            .status(200)
            .has(json!({ "value": 0, "changed": false }));
        assert_eq!(redis.keys("*{*"), [""; 0]);
    }
}

#[test]
fn a_like_that_cannot_count_is_refused_under_any_policy() {
    let (app, _redis) = with_layout("", &["s u1 sat", "f u1 fail", "w u1 wrap"]);
    for field in ["s", "f", "w"] {
        app.call("PUT", &format!("/t/1/r/{field}/actors/ann")).ok();
        app.call("PUT", &format!("/t/1/r/{field}/actors/bob")).problem(409, "overflow");
    }
    assert_eq!(acted(&app, "bob"), json!([]));
}

#[test]
fn an_unlike_succeeds_after_a_correction_to_zero() {
    let (app, _redis) = with_layout("", &["f u8 fail", "w u8 wrap"]);
    for field in ["f", "w"] {
        app.call("PUT", &format!("/t/1/r/{field}/actors/ann")).ok();
        app.send("PUT", &format!("/t/1/r/{field}"), json!({ "value": 0 })).ok();
        app.call("DELETE", &format!("/t/1/r/{field}/actors/ann"))
            .status(200)
            .has(json!({ "value": 0, "changed": true }));
    }
}

#[test]
fn memberships_follow_a_rename_and_end_with_a_drop() {
    let (app, redis) = with_layout("", &["a u8 sat", "b u8 sat"]);
    app.call("PUT", "/t/1/r/a/actors/ann").ok();
    app.call("PUT", "/t/1/r/b/actors/ann").ok();
    let project = Project::new(&redis.url()).layouts(&[
        layout("t/r", 1, "", &["a u8 sat", "b u8 sat"]),
        layout("t/r", 2, "dropped = [\"b\"]", &["c u16 sat renamed_from = \"a\""]),
        layout("t/r", 3, "", &["b u8 sat", "c u16 sat"]),
    ]);
    project.run(&["migrate", "--allow-drop"]).ok();
    assert_eq!(acted(&app, "ann"), json!(["c"]));
    app.call("PUT", "/t/1/r/a/actors/ann")
        .status(200)
        .has(json!({ "field": "c", "value": 1, "changed": false }));
    app.call("PUT", "/t/1/r/b/actors/ann").status(200).has(json!({ "value": 1, "changed": true }));
}

#[test]
fn deleting_a_record_frees_its_actors_in_the_background() {
    let (app, redis) = with_layout("", &["n u32 sat"]);
    redis.run(&[
        "EVAL",
        "for n = 1, 1000 do redis.call('HSET', KEYS[1], n, 'nnnn') end",
        "1",
        "tb:t/r:{1}:a",
    ]);
    app.call("DELETE", "/t/1/r").ok();
    crate::support::until("Redis has freed the Hash off its main thread", || {
        redis.get::<redis::InfoDict>(&["INFO"]).get("lazyfreed_objects") == Some(1)
    });
}

/// Redis's own expiry frees a Hash on its main thread, and counts in `expired_keys`.
#[test]
fn a_record_with_many_actors_lives_out_its_time_and_is_then_freed_in_the_background() {
    let redis = Redis::with(&["--lazyfree-lazy-expire", "no"]);
    let file = layout("t/r", 1, "ttl_seconds = 3", &["n u32 sat"]);
    let project = Project::new(&redis.url()).layouts(&[file]);
    let app = project.serve();
    let line = json!({ "id": "imported", "values": { "n": 1 }, "actors": { "n": ["ann"] } });
    project.write("in", line.to_string());

    // On a busy machine the service can miss its second, and then the round is repeated.
    until("Redis has had nothing to expire", || {
        redis.run(&["CONFIG", "RESETSTAT"]);
        // It is the fields that count, and it would take a quarter of a million actors to fill these.
        for key in ["tb:t/r:{imported}:a", "tb:t/r:{liked}:a"] {
            redis.run(&[
                "EVAL",
                "for n = 1, 4999 do redis.call('HSET', KEYS[1], n, 'nnnn') end",
                "1",
                key,
            ]);
        }
        project.run(&["import", "t/r", "in"]).ok();
        let liked_at = Instant::now();
        app.call("PUT", "/t/liked/r/n/actors/ann").ok();
        until("the record is gone", || app.get("/t/liked/r").ok()["exists"] == false);
        assert!(liked_at.elapsed() >= Duration::from_secs(3));
        until("nothing is left of either", || redis.keys("tb:t/r:*").is_empty());
        redis.get::<redis::InfoDict>(&["INFO"]).get("expired_keys") == Some(0)
    });
}
