//! The rate-limit headers name the longest wait, and agree with `Retry-After`.

use serde_json::{Value, json};

use super::with_config;
use crate::support::{Client, Reply, policy};

fn check(app: &Client, checks: &[&Value]) -> Reply {
    app.send("POST", "/ratelimit", json!({ "checks": checks }))
}

fn number(reply: &Reply, header: &str) -> u64 {
    reply.header(header).unwrap().parse().unwrap()
}

/// Asserts that the headers name `window` and its numbers, and returns the wait in seconds.
#[track_caller]
fn assert_waits_for(reply: &Reply, window: &str, limit: u64, remaining: u64) -> u64 {
    let wait = number(reply, "retry-after");
    assert_eq!(number(reply, "x-ratelimit-reset"), wait);
    assert_eq!(number(reply, "x-ratelimit-limit"), limit);
    assert_eq!(number(reply, "x-ratelimit-remaining"), remaining);
    let list = reply.header("ratelimit").unwrap();
    let expected = format!("\"{window}\";r={remaining};t={wait};a={remaining};w={wait}");
    assert!(list.split(", ").any(|item| item == expected), "{expected} is not in {list}");
    wait
}

#[test]
fn of_several_checks_that_are_used_up_the_slowest_is_named() {
    let config = policy("a", &[(1, 600)], "")
        + &policy("b", &[(2, 86_400)], "")
        + &policy("c", &[(3, 3_600)], "");
    let (app, _redis, _project) = with_config(&config);
    let checks = [
        &json!({ "id": "z", "policy": "a" }),
        &json!({ "id": "z", "policy": "b", "cost": 2 }),
        &json!({ "id": "z", "policy": "c", "cost": 3 }),
    ];
    let admitted = check(&app, &checks);
    assert_eq!(admitted.status, 200);
    assert!(number(&admitted, "x-ratelimit-reset") > 80_000);
    assert_waits_for(&check(&app, &checks), "b-86400s", 2, 0);
}

#[test]
fn a_window_with_too_little_left_can_be_slower_than_an_empty_one() {
    let windows = [(6, 600), (10, 86_400), (8, 3_600)];
    let (app, _redis, _project) = with_config(&policy("default", &windows, ""));
    app.get("/ratelimit/a?cost=6").ok();
    assert_waits_for(&app.get("/ratelimit/a?cost=5"), "default-86400s", 10, 4);
    assert_waits_for(&app.get("/ratelimit/a?cost=3"), "default-3600s", 8, 2);
    assert_waits_for(&app.get("/ratelimit/a?cost=0"), "default-600s", 6, 0);
}

#[test]
fn of_two_ids_under_one_policy_the_slower_is_named() {
    let (app, _redis, _project) = with_config(&policy("default", &[(2, 600), (9, 86_400)], ""));
    app.send("PUT", "/ratelimit/slow/override", json!({ "limits": [9, 3] })).ok();
    let quick = json!({ "id": "quick", "cost": 2 });
    let slow = json!({ "id": "slow", "cost": 2 });
    check(&app, &[&quick, &slow]).ok();
    for checks in [[&quick, &slow], [&slow, &quick]] {
        let reply = check(&app, &checks);
        assert_waits_for(&reply, "default-86400s", 3, 1);
        assert!(reply.header("ratelimit").unwrap().starts_with("\"default-600s\";r=0;"));
    }
}

#[test]
fn a_shadow_policy_is_never_the_wait() {
    let config = policy("real", &[(2, 600)], "") + &policy("dry", &[(1, 86_400)], "shadow = true");
    let (app, _redis, _project) = with_config(&config);
    let checks = [
        &json!({ "id": "a", "policy": "dry" }),
        &json!({ "id": "a", "policy": "real", "cost": 2 }),
    ];
    check(&app, &checks).ok();
    assert_waits_for(&check(&app, &checks), "real-600s", 2, 0);
}

#[test]
fn a_block_or_the_end_of_an_override_is_the_reset() {
    let config = policy("default", &[(2, 86_400)], "")
        + &policy("strict", &[(1, 600)], "block_seconds = 9000");
    let (app, _redis, _project) = with_config(&config);
    app.send("PUT", "/ratelimit/a/override", json!({ "limits": [1], "ttl_seconds": 900 })).ok();
    let checks = [&json!({ "id": "a" }), &json!({ "id": "a", "policy": "strict" })];
    check(&app, &checks).ok();
    assert!(assert_waits_for(&app.get("/ratelimit/a"), "default-86400s", 1, 0) <= 901);
    assert_eq!(assert_waits_for(&check(&app, &checks), "strict-600s", 1, 0), 9_000);
}

#[test]
fn the_reset_waits_for_the_whole_cost_and_not_for_the_oldest_hit() {
    let (app, _redis, _project) = with_config(&policy("default", &[(10, 120)], ""));
    app.get("/ratelimit/a").ok();
    // A bucket of this window lasts two seconds, so the next hits leave it later than the first.
    std::thread::sleep(std::time::Duration::from_millis(2_100));
    app.get("/ratelimit/a?cost=6").ok();
    assert_waits_for(&app.get("/ratelimit/a?cost=5"), "default-120s", 10, 3);
}
