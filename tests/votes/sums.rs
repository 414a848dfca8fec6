//! Fields that are worked out from others.

use serde_json::json;

use super::{add, assert_top, child, start, wait_until_drained};
use crate::support::{PLACEMENTS, Project, Redis, day};

#[test]
fn a_sum_is_in_every_kind_of_read() {
    for placement in PLACEMENTS {
        let (app, _redis, project) = start(placement);
        add(&app, 1, "up", 10, -1);
        add(&app, 1, "down", 3, 0);
        add(&app, 2, "up", 2, 0);
        let patched = app.send("PATCH", "/t/1/r", json!({ "incr": { "down": 1 } })).ok();
        assert_eq!(
            (&patched["values"]["score"], &patched["outcomes"]),
            (&json!(6), &json!({ "down": "applied" }))
        );
        app.get("/t/1/r/score?int64=string").status(200).has(json!({ "value": "6" }));
        assert_eq!(super::total_and_days(&app, "t/1/r", "score"), [6, 0, 10, -4]);
        let body = json!({ "ids": [1, 2], "fields": ["score"], "from": day(0), "sum": true });
        assert_eq!(
            app.send("POST", "/t/r:batchHistory", body).ok()["periods"][0]["values"],
            json!({ "score": -2 })
        );
        assert!(app.get("/t/r:list?limit=1000").text.contains(r#""down":4,"score":6"#));
        assert_top(&app, "", "1=6 2=2");
        assert_top(&app, &format!("to={}", day(0)), "2=2");
        assert!(project.run(&["inspect", "t/r", "1"]).ok().contains("score = 6\n"));
    }
}

#[test]
fn a_sum_is_exact_at_both_ends_of_64_bits_and_has_no_days_if_those_could_pass_them() {
    let fields = r#"{ name = "net", sum = { a = 1, b = -1 }, ranked = true },
        { name = "a", type = "u63", overflow = "sat" }, { name = "b", type = "u63", overflow = "sat" }"#;
    for placement in PLACEMENTS {
        let redis = Redis::start();
        let app = Project::new(&redis.url()).layouts(&[child(1, placement, fields, "")]).serve();
        for (a, b) in [(0, i64::MAX), (i64::MAX, i64::MAX - 1), (i64::MAX, 0), ((1 << 53) + 3, 2)] {
            let reply = app.send("PATCH", "/t/1/r", json!({ "set": { "a": a, "b": b } })).ok();
            assert_eq!(reply["values"]["net"], a - b);
            app.get("/t/1/r/net").status(200).has(json!({ "value": a - b }));
        }
        assert_eq!(app.get("/t/r:top?field=net").ok()["records"][0]["value"], (1_i64 << 53) + 1);
        assert_eq!(app.get("/t/1/r:history").ok()["days"][0]["values"], json!({ "a": 0, "b": 0 }));
        app.get(&format!("/t/r:top?field=net&to={}", day(0)))
            .problem(400, "invalid_request")
            .naming("no days");
    }
}

#[test]
fn a_sum_is_ranked_when_a_ranked_term_stays_below_its_own_list_and_when_a_term_falls() {
    let fields = r#"{ name = "a", type = "u32", overflow = "sat", ranked = true },
        { name = "b", type = "u32", overflow = "sat" }, { name = "score", sum = { a = 1, b = -1 }, ranked = true }"#;
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[child(1, "", fields, "")]);
    let app = project.flags(&["--ranking-candidates", "100"]).serve();
    let updates: Vec<_> =
        (0..300).map(|id| json!({ "id": id, "incr": { "a": 1_000, "b": 999 } })).collect();
    app.send("POST", "/t/r:batchUpdate", json!({ "updates": updates })).ok();
    add(&app, "low", "a", 1, 0);
    wait_until_drained(std::slice::from_ref(&redis));
    add(&app, "low", "a", 4, 0);
    assert_top(&app, "limit=1", "low=5");
    add(&app, 299, "b", -9, 0);
    assert_top(&app, "limit=2", "299=10 low=5");
}

#[test]
fn a_sum_cannot_be_written_or_expected_and_has_no_actors() {
    let (app, redis, _project) = start("");
    for (method, path, body) in [
        ("POST", "/score:incr", json!({})),
        ("POST", "/score:decr", json!({})),
        ("PUT", "/score", json!({ "value": 1 })),
        ("PATCH", "", json!({ "set": { "score": 1 } })),
        ("PATCH", "", json!({ "incr": { "up": 1 }, "expect": { "score": 0 } })),
    ] {
        app.send(method, &format!("/t/1/r{path}"), body)
            .problem(400, "invalid_request")
            .naming("is a sum");
    }
    for (method, path) in [("PUT", "/ana"), ("DELETE", "/ana"), ("GET", "/ana"), ("GET", "")] {
        app.call(method, &format!("/t/1/r/score/actors{path}"))
            .problem(400, "invalid_request")
            .naming("is a sum");
    }
    assert_eq!(redis.keys("tb:t/r:{*"), [""; 0]);

    let document = app.get("/openapi.json").ok();
    let schemas = &document["components"]["schemas"];
    let has_score = |name: &str| schemas[name]["properties"].get("score").is_some();
    assert_eq!(["TRValues", "TRDayValues", "TRAmounts"].map(has_score), [true, true, false]);
}
