//! Reservations that the earlier release gave out can be renewed and settled.

use serde_json::{Value, json};

use super::{FOLDER, Fixture, open, used};
use crate::support::{Held, until};

fn held(name: &str) -> Held {
    let lines = std::fs::read_to_string(format!("{FOLDER}/reservations.txt")).unwrap();
    let text = lines.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    Held(text.unwrap().to_owned())
}

#[track_caller]
fn settle(fixture: &Fixture, name: &str, costs: &[u64], repeated: bool) {
    fixture.app.settle(&held(name), costs).status(200).has(json!({ "repeated": repeated }));
}

#[track_caller]
fn slots_in_use(fixture: &Fixture) -> Value {
    fixture.app.get("/ratelimit/acme/window?policy=streams").ok()["concurrent"]["used"].take()
}

#[test]
fn an_open_one_settles_once_under_each_of_its_policies() {
    let fixture = open();
    let slot = [json!({ "id": "acme", "policy": "streams" })];
    fixture.app.reserve(&slot, 60).problem(429, "rate_limited");
    assert_eq!(used(&fixture, "kim", "secret"), json!([3]));

    for repeated in [false, true] {
        settle(&fixture, "open", &[1_500, 1, 1], repeated);
        assert_eq!(used(&fixture, "acme", "tokens&month_starts=15"), json!([1_600, 2_600]));
        assert_eq!(used(&fixture, "kim", "secret"), json!([1]));
        assert_eq!(slots_in_use(&fixture), 1);
    }
    fixture.app.reserve(&slot, 60).held();
}

#[test]
fn they_expire_on_time_unless_they_are_renewed() {
    let fixture = open();
    assert_eq!(slots_in_use(&fixture), 2);
    fixture.app.renew(&held("open"), 3 * 3_600).ok();

    fixture.clock.set("2026-04-16T13:01:00Z");
    assert_eq!(slots_in_use(&fixture), 1);
    fixture.app.settle(&held("renewed"), &[1]).problem(404, "unknown_reservation");

    fixture.clock.set("2026-04-16T14:01:00Z");
    fixture.app.settle(&held("refunded"), &[0]).problem(404, "unknown_reservation");
    assert_eq!(used(&fixture, "gamma", "tokens"), json!([0, 350]));
    settle(&fixture, "open", &[0, 1, 0], false);
    assert_eq!(used(&fixture, "acme", "tokens&month_starts=15"), json!([0, 1_100]));
}

#[test]
fn a_renewed_one_outlives_the_time_in_its_text() {
    let fixture = open();
    settle(&fixture, "renewed", &[1], false);
    assert_eq!(slots_in_use(&fixture), 1);
}

#[test]
fn a_settled_one_changes_nothing() {
    let fixture = open();
    settle(&fixture, "settled", &[9_000], true);
    assert_eq!(used(&fixture, "beta", "tokens"), json!([200, 200]));
}

#[test]
fn one_that_a_refund_has_reached_gives_back_only_what_is_left_of_it() {
    let fixture = open();
    assert_eq!(used(&fixture, "gamma", "tokens"), json!([350, 350]));
    settle(&fixture, "refunded", &[0], false);
    assert_eq!(used(&fixture, "gamma", "tokens"), json!([50, 50]));
}

#[test]
fn a_later_refund_or_reset_takes_from_what_they_can_give_back() {
    let fixture = open();
    let app = &fixture.app;
    app.post("/ratelimit/gamma/refund?policy=tokens&cost=100").ok();
    app.post("/ratelimit/gamma?policy=tokens&cost=30").ok();
    settle(&fixture, "refunded", &[0], false);
    assert_eq!(used(&fixture, "gamma", "tokens"), json!([30, 30]));

    app.post("/ratelimit/kim/refund?policy=secret&cost=2").ok();
    app.post("/ratelimit/kim?policy=secret&cost=4").ok();
    app.call("DELETE", "/ratelimit/acme?policy=streams").status(204);
    assert_eq!(slots_in_use(&fixture), 0);
    settle(&fixture, "open", &[0, 1, 0], false);
    assert_eq!(used(&fixture, "kim", "secret"), json!([4]));
}

#[test]
fn those_that_redis_never_held_settle() {
    let fixture = open();
    fixture.app.settle(&held("exempt"), &[9_000]).status(200);
    assert_eq!(fixture.redis.keys("*staff*"), [""; 0]);

    for repeated in [false, true] {
        settle(&fixture, "degraded", &[7], repeated);
        assert_eq!(used(&fixture, "delta", "lenient"), json!([7]));
    }
}

#[test]
fn the_metrics_count_those_that_are_still_open() {
    let fixture = open();
    let checks = ["tokens", "streams", "secret"].map(|name| json!({ "id": "new", "policy": name }));
    fixture.app.reserve(&checks, 600).held();
    for (policy, count) in [("tokens", 3.), ("streams", 3.), ("secret", 2.)] {
        until(&format!("{policy} has {count} open"), || {
            fixture.app.metric("tallybit_reservations_open", &[("policy", policy)]) == Some(count)
        });
    }
}
