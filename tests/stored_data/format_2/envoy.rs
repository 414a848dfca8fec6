//! Each of Envoy's descriptors finds its count, and adds to it.

use serde_json::{Value, json};

use super::open;
use crate::support::{Client, Reply};

fn descriptor(entries: &[(&str, &str)]) -> Value {
    let entries = entries.iter().map(|(key, value)| json!({ "key": key, "value": value }));
    json!({ "entries": entries.collect::<Value>() })
}

fn hit(app: &Client, descriptor: &Value) -> Reply {
    app.send("POST", "/json", json!({ "domain": "shop", "descriptors": [descriptor] }))
}

#[track_caller]
fn remaining_after_a_hit(app: &Client, descriptor: &Value) -> Value {
    hit(app, descriptor).ok()["statuses"][0]["limitRemaining"].take()
}

#[test]
fn windows_and_periods_go_on_counting() {
    let fixture = open();
    let mut with_own_limit = descriptor(&[("user", "own")]);
    with_own_limit["limit"] = json!({ "requestsPerUnit": 50, "unit": "DAY" });
    for (descriptor, limit, stored) in [
        (descriptor(&[("user", "a=b,c~#% é")]), 10, 2),
        (descriptor(&[("user", &"a".repeat(300))]), 10, 3),
        (descriptor(&[("path", "/files/other"), ("user", "ann")]), 10, 4),
        (descriptor(&[("daily", "all")]), 100, 5),
        (descriptor(&[("weekly", "all")]), 100, 25),
        (descriptor(&[("monthly", "all")]), 100, 25),
        (descriptor(&[("yearly", "all")]), 100, 25),
        (with_own_limit, 50, 6),
    ] {
        for hits in 1..=2 {
            let remaining = remaining_after_a_hit(&fixture.app, &descriptor);
            assert_eq!(remaining, limit - stored - hits, "{descriptor}");
        }
    }

    fixture.clock.set("2026-04-20T00:00:01Z");
    assert_eq!(remaining_after_a_hit(&fixture.app, &descriptor(&[("weekly", "all")])), 99);
    assert_eq!(remaining_after_a_hit(&fixture.app, &descriptor(&[("monthly", "all")])), 72);
}

#[test]
fn a_full_window_still_refuses_and_a_hashed_descriptor_keeps_its_own_count() {
    let fixture = open();
    let ann = descriptor(&[("user", "ann")]);
    hit(&fixture.app, &ann).status(429).has(json!({ "overallCode": "OVER_LIMIT" }));

    let hashing =
        fixture.project.serve_with(&["--timeout-ms", "20000", "--envoy-hash-descriptors"]);
    assert_eq!(remaining_after_a_hit(&hashing, &ann), 2);
}
