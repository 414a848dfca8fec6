//! The limits on how many values a request may read or write.

use serde_json::{Map, Value, json};

use super::with_layout;
use crate::support::{PLACEMENTS, day};

const LONG_HISTORY: &str = "daily = { zone = \"UTC\", keep_days = 100 }";

/// Gives the first `count` values of the array `h` this amount.
fn amounts(count: usize, amount: i64) -> Map<String, Value> {
    (0..count).map(|index| (format!("h.{index}"), amount.into())).collect()
}

#[test]
fn a_reply_with_too_many_values_is_refused_with_the_number_that_fits() {
    let (app, redis) = with_layout(LONG_HISTORY, &["h u8 sat len = 4096"]);
    let batch_get = |count| app.send("POST", "/t/r:batchGet", json!({ "ids": vec![1; count] }));
    assert_eq!(batch_get(256).ok()["records"].as_array().unwrap().len(), 256);
    batch_get(257).problem(400, "invalid_request").naming("at most 256 ids");

    let history = format!("/t/1/r:history?from={}", day(-256));
    app.get(&history).problem(400, "invalid_request").naming("at most 256 days");

    let updates = vec![json!({ "id": 1, "incr": { "h.0": 1 } }); 257];
    let reply = app.send("POST", "/t/r:batchUpdate", json!({ "updates": updates }));
    reply.problem(400, "invalid_request").naming("at most 256 updates");
    assert_eq!(redis.keys("*t/r*"), Vec::<String>::new());
}

#[test]
fn a_write_with_too_many_values_is_refused_and_alone_in_a_batch() {
    let (app, _redis) = with_layout("", &["h u8 sat len = 4096"]);
    app.send("PATCH", "/t/1/r", json!({ "set": amounts(4_096, 7) })).ok();

    let too_wide = json!({ "set": amounts(4_096, 9), "expect": amounts(1, 7) });
    app.send("PATCH", "/t/1/r", &too_wide).problem(400, "invalid_request").naming("at most 4096");

    let mut item = too_wide;
    item["id"] = 1.into();
    let updates = json!({ "updates": [item, { "id": 1, "incr": { "h.0": 1 } }] });
    let results = &app.send("POST", "/t/r:batchUpdate", updates).ok()["results"];
    assert_eq!(results[0]["code"], "invalid_request");
    assert_eq!(results[1]["values"]["h"][0], 8);
}

#[test]
fn a_batch_with_too_many_values_is_refused_whole() {
    let (app, _redis) = with_layout("", &["h u8 sat len = 65"]);
    let updates = vec![json!({ "id": 1, "set": amounts(65, 1) }); 1_000];
    let reply = app.send("POST", "/t/r:batchUpdate", json!({ "updates": updates }));
    reply.problem(400, "invalid_request").naming("at most 64000 values");
    app.get("/t/1/r").status(200).has(json!({ "exists": false }));
}

#[test]
fn the_largest_writes_change_exactly_their_own_values_at_any_width() {
    let mut random = fastrand::Rng::with_seed(7);
    for placement in PLACEMENTS {
        for bits in [1, 7, 13, 33, 61] {
            let len = 32_760 / bits;
            let field = format!("h i{bits} sat len = {len}");
            let (app, _redis) =
                with_layout(&format!("{placement}\n{LONG_HISTORY}"), &["a u3 sat", &field]);
            let (min, max) = (-1 << (bits - 1), (1 << (bits - 1)) - 1);
            let mut expected = vec![0_i64; len];
            for count in [4_096, 3, 4_096] {
                let mut amounts = Map::new();
                for index in random.choose_multiple(0..len, count) {
                    let amount = random.i64(min..=max);
                    expected[index] = (expected[index] + amount).clamp(min, max);
                    amounts.insert(format!("h.{index}"), amount.into());
                }
                app.send("PATCH", "/t/5/r", json!({ "incr": amounts })).ok();
            }

            let expected = json!({ "a": 0, "h": expected });
            assert!(app.get("/t/5/r").ok()["values"] == expected, "{placement} i{bits}");
            let history = app.get(&format!("/t/5/r:history?from={}", day(0))).ok();
            assert!(history["days"][0]["values"] == expected, "{placement} i{bits}");
            for neighbour in ["/t/4/r", "/t/6/r"] {
                app.get(neighbour).status(200).has(json!({ "exists": false }));
            }
        }
    }
}
