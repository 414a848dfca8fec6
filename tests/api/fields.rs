use serde_json::json;

use super::{DAILY, built_in, with_layout};
use crate::support::{PLACEMENTS, Project, in_parallel, until};

#[test]
fn a_like_is_counted_and_read_back() {
    let (app, _redis) = built_in();
    app.get("/posts/100/stats").status(200).has(json!({ "id": "100", "exists": false }));
    let first = app.post("/posts/100/stats/likes:incr").ok();
    assert_eq!(
        first,
        json!({ "id": "100", "field": "likes", "value": 1, "previous": 0, "outcome": "applied" })
    );
    app.send("POST", "/posts/100/stats/likes%3Aincr", json!({ "by": "5" }))
        .status(200)
        .has(json!({ "value": 6 }));
    app.post("/posts/100/stats/likes:decr?by=-2")
        .status(200)
        .has(json!({ "value": 8, "previous": 6 }));
    app.get("/posts/100/stats/likes").status(200).has(json!({ "field": "likes", "value": 8 }));
    app.get("/posts/100/stats").status(200).has(json!({ "exists": true }));
}

#[test]
fn each_policy_acts_only_past_the_bound_and_is_counted() {
    let (app, _redis) = with_layout("", &["s u8 sat", "f u8 fail", "w u8 wrap"]);
    let series = [("saturations", "s"), ("overflow_rejections", "f"), ("wraps", "w")];
    let counts = |bound| {
        series.map(|(name, field)| {
            app.metric(&format!("tallybit_{name}_total"), &[("field", field), ("bound", bound)])
        })
    };
    for field in ["s", "f", "w"] {
        app.post(&format!("/t/1/r/{field}:incr?by=255"))
            .status(200)
            .has(json!({ "value": 255, "outcome": "applied" }));
    }
    assert_eq!((counts("max"), counts("min")), ([Some(0.); 3], [Some(0.); 3]));

    app.post("/t/1/r/s:incr").status(200).has(json!({ "value": 255, "outcome": "saturated" }));
    app.post("/t/1/r/w:incr").status(200).has(json!({ "value": 0, "outcome": "wrapped" }));
    app.post("/t/1/r/f:incr")
        .problem(409, "overflow")
        .has(json!({ "field": "f", "value": 255, "min": 0, "max": 255 }));
    assert_eq!((counts("max"), counts("min")), ([Some(1.); 3], [Some(0.); 3]));

    let set = |field| app.send("PUT", &format!("/t/1/r/{field}"), json!({ "value": -1 }));
    set("s").status(200).has(json!({ "value": 0, "previous": 255, "outcome": "saturated" }));
    set("w").status(200).has(json!({ "value": 255, "outcome": "wrapped" }));
    set("f").problem(409, "overflow").has(json!({ "value": 255 }));
    assert_eq!(counts("min"), [Some(1.); 3]);
}

#[test]
fn a_write_is_near_the_cap_from_four_fifths() {
    let (app, _redis) = with_layout("", &["n u8 sat max = 100"]);
    let near_after = |by: i64| {
        app.post(&format!("/t/1/r/n:incr?by={by}")).ok();
        app.metric("tallybit_near_cap_writes_total", &[("layout", "t/r"), ("field", "n")]).unwrap()
    };
    assert_eq!([near_after(79), near_after(1)], [0., 1.]);
}

#[test]
fn all_64_bits_are_exact_and_can_be_had_as_strings() {
    let (app, _redis) = with_layout("", &["x u3 sat", "i i64 fail"]);
    app.send("PUT", "/t/1/r/i", json!({ "value": -1 })).ok();
    app.post(&format!("/t/1/r/i:decr?by={}", i64::MIN))
        .status(200)
        .has(json!({ "value": i64::MAX }));
    let max = i64::MAX.to_string();
    app.post("/t/1/r/i:incr?int64=string")
        .problem(409, "overflow")
        .has(json!({ "value": max, "max": max }));
    app.get("/t/1/r?int64=string").status(200).has(json!({ "values": { "x": "0", "i": max } }));
}

#[test]
fn an_array_is_written_by_index_and_read_whole() {
    let (app, _redis) = with_layout("", &["h u5 sat len = 3"]);
    app.post("/t/1/r/h.2:incr").status(200).has(json!({ "field": "h.2", "value": 1 }));
    app.get("/t/1/r/h").status(200).has(json!({ "value": [0, 0, 1] }));
    app.get("/t/1/r/h.2").status(200).has(json!({ "value": 1 }));
    for label in ["h", "h.3", "h.02", "h."] {
        app.post(&format!("/t/1/r/{label}:incr"))
            .problem(404, "unknown_field")
            .naming("h.0 to h.2");
    }
}

#[test]
fn the_largest_record_takes_a_change_to_every_value_at_once() {
    let (app, _redis) = with_layout(DAILY, &["h u8 sat len = 4096"]);
    let amounts: serde_json::Map<_, _> =
        (0..4096).map(|index| (format!("h.{index}"), json!(index % 251))).collect();
    let expected: Vec<_> = amounts.values().collect();
    app.send("PATCH", "/t/1/r", json!({ "incr": amounts }))
        .status(200)
        .has(json!({ "values": { "h": expected } }));
    assert_eq!(app.get("/t/1/r:history").ok()["days"][6]["values"]["h"], json!(expected));
}

#[test]
fn a_refused_write_changes_nothing_and_leaves_no_key() {
    for placement in PLACEMENTS {
        let (app, redis) =
            with_layout(&format!("{placement}\n{DAILY}"), &["a u8 sat", "b u8 fail"]);
        app.send("PATCH", "/t/7/r", json!({ "incr": { "a": 1, "b": 256 } }))
            .problem(409, "overflow");
        let unmet = app.send("PATCH", "/t/7/r", json!({ "set": { "a": 1 }, "expect": { "b": 3 } }));
        unmet
            .problem(409, "expectation_failed")
            .has(json!({ "field": "b", "value": 0, "expected": 3 }));
        assert_eq!(redis.keys("*{*"), [""; 0]);

        app.send("PATCH", "/t/7/r", json!({ "incr": { "a": 1 }, "expect": { "b": 0 } })).ok();
        app.send("PATCH", "/t/7/r", json!({ "incr": { "a": 1, "b": -1 } }))
            .problem(409, "overflow");
        app.get("/t/7/r").status(200).has(json!({ "values": { "a": 1, "b": 0 } }));
        app.call("DELETE", "/t/7/r").ok();
        assert_eq!(redis.keys("*{*"), [""; 0]);
    }
}

#[test]
fn concurrent_increments_up_to_a_cap_each_get_their_own_value() {
    let (first, redis) = with_layout(DAILY, &["n u16 fail max = 900"]);
    let second = Project::new(&redis.url()).serve();
    let replies =
        in_parallel(32, 1_000, |turn| [&first, &second][turn % 2].post("/t/hot/r/n:incr").json);
    let mut steps: Vec<_> = replies
        .iter()
        .filter_map(|reply| reply["previous"].as_i64().zip(reply["value"].as_i64()))
        .collect();
    steps.sort_unstable();
    assert_eq!(steps, (0..900).map(|previous| (previous, previous + 1)).collect::<Vec<_>>());
    assert_eq!(replies.iter().filter(|reply| reply["code"] == "overflow").count(), 100);
}

#[test]
fn a_record_with_a_ttl_expires_whole_after_its_last_write() {
    let (app, redis) = with_layout("ttl_seconds = 500", &["n u8 fail"]);
    let expiries =
        || ["tb:t/r:{1}", "tb:t/r:{1}:a"].map(|key| redis.get::<i64>(&["PEXPIRETIME", key]));
    app.call("PUT", "/t/1/r/n/actors/ann").ok();
    let first = expiries();
    assert!((400..=500).contains(&redis.get::<i64>(&["TTL", "tb:t/r:{1}"])));
    app.post("/t/1/r/n:incr?by=999").problem(409, "overflow");
    assert_eq!(expiries(), [first[0]; 2]);
    until("a write moves both expiries", || {
        app.post("/t/1/r/n:incr?by=0").ok();
        let [record, actors] = expiries();
        record > first[0] && actors == record
    });
}

#[test]
fn dense_ids_must_be_plain_and_neighbours_stay_apart() {
    let (app, _redis) = with_layout("ids = \"dense\"", &["n u3 sat"]);
    for id in ["007", "-1", "x", "1.0", "18446744073709551616"] {
        app.post(&format!("/t/{id}/r/n:incr")).problem(400, "invalid_request").naming("dense");
    }
    for id in ["4", "5", "18446744073709551615"] {
        app.post(&format!("/t/{id}/r/n:incr?by=7"))
            .status(200)
            .has(json!({ "value": 7, "previous": 0 }));
    }
    app.call("DELETE", "/t/4/r").ok();
    app.get("/t/4/r").status(200).has(json!({ "exists": false }));
    app.get("/t/5/r").status(200).has(json!({ "exists": true, "values": { "n": 7 } }));
    app.post("/t/4/r/n:incr").status(200).has(json!({ "value": 1 }));
}
