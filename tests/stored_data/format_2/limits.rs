//! Periods, debts, overrides, normalized ids and the lists of throttled ids.

use serde_json::json;

use super::{columns, open, used, windows};
use crate::metering::usage;

#[test]
fn periods_open_take_more_hits_and_end_on_time() {
    let fixture = open();
    assert_eq!(used(&fixture, "ana", "calendar"), json!([12, 42]));
    assert_eq!(
        windows(&fixture, "ana", "calendar", "resets_at"),
        json!(["2026-04-16T15:00:00Z", "2026-04-19T15:00:00Z"])
    );
    // Each month that was stored keeps its own count, until it ends.
    assert_eq!(used(&fixture, "acme", "tokens"), json!([4_100, 700]));
    assert_eq!(used(&fixture, "acme", "tokens&month_starts=15"), json!([4_100, 5_100]));
    assert_eq!(used(&fixture, "pro", "tokens&tier=pro"), json!([150_000, 150_000]));

    let hit = |cost| fixture.app.post(&format!("/ratelimit/ana?policy=calendar&cost={cost}"));
    hit(88).status(200).has(json!({ "remaining": 0 }));
    hit(1).problem(429, "rate_limited").has(json!({ "exceeded": ["calendar-day"] }));
    fixture.app.post("/ratelimit/acme?policy=tokens&month_starts=15&cost=900").ok();

    fixture.clock.set("2026-04-16T15:00:01Z");
    assert_eq!(used(&fixture, "ana", "calendar"), json!([0, 130]));
    fixture.clock.set("2026-05-01T04:00:01Z");
    assert_eq!(used(&fixture, "acme", "tokens"), json!([0, 6_000]));
    let april =
        json!({ "from": "2026-04-01T04:00:00Z", "to": "2026-05-01T04:00:00Z", "used": 700 });
    assert_eq!(windows(&fixture, "acme", "tokens", "past"), json!([null, [april]]));
}

#[test]
fn a_stored_month_is_the_ids_one_month_whatever_date_a_request_names() {
    let fixture = open();
    fixture.app.post("/ratelimit/beta?policy=tokens&month_starts=20&cost=5").ok();
    assert_eq!(used(&fixture, "beta", "tokens"), json!([205, 205]));
    assert_eq!(fixture.redis.keys("*{beta}:month*"), ["tb:rl:tokens:{beta}:month"]);
}

#[test]
fn stored_months_are_listed_and_after_migrate_they_are_kept() {
    let fixture = open();
    let listed = || columns(&usage(&fixture.app, "tokens").into(), &["id", "used"]);
    let stored = json!([
        ["acme", 700],
        ["acme", 5_100],
        ["beta", 200],
        ["debtor", 8_000_000_000_u64],
        ["gamma", 350],
        ["pro", 150_000],
    ]);
    assert_eq!(listed(), stored);
    fixture.project.run(&["migrate", "--allow-drop"]).ok();
    assert_eq!(listed(), stored);
    assert_eq!(used(&fixture, "acme", "tokens"), json!([4_100, 700]));

    fixture.clock.set("2026-04-17T12:00:00Z");
    assert_eq!(windows(&fixture, "ana", "calendar", "past")[0][0]["used"], 12);
    fixture.clock.set("2026-05-10T00:00:00Z");
    assert_eq!(listed(), stored);
}

#[test]
fn a_debt_opens_and_can_be_refunded() {
    let fixture = open();
    assert_eq!(used(&fixture, "debtor", "tokens"), json!([8_000_000_000_u64, 8_000_000_000_u64]));
    fixture.app.post("/ratelimit/debtor?policy=tokens").problem(429, "rate_limited");
    fixture.app.post("/ratelimit/debtor/refund?policy=tokens&cost=7999999990").ok();
    assert_eq!(used(&fixture, "debtor", "tokens"), json!([10, 10]));
}

#[test]
fn overrides_of_periods_slots_and_hashed_ids_apply() {
    let fixture = open();
    let limits = |id, policy| windows(&fixture, id, policy, "limit");
    assert_eq!(limits("vip", "tokens"), json!([20_000, 6_000_000_000_u64]));
    assert_eq!(limits("vip", "calendar"), json!([7, 8]));
    assert_eq!(limits("BOSS", "secret"), json!([50]));

    let slot = [json!({ "id": "vip", "policy": "streams" })];
    fixture.app.reserve(&slot, 60).held();
    fixture.app.reserve(&slot, 60).problem(429, "rate_limited");

    fixture.clock.set("2026-04-17T12:30:00Z");
    assert_eq!(limits("vip", "calendar"), json!([100, 500]));
    assert_eq!(limits("vip", "tokens"), json!([20_000, 6_000_000_000_u64]));
}

#[test]
fn networks_and_folded_ids_find_their_hits() {
    let fixture = open();
    assert_eq!(used(&fixture, "2001:db8::ffff", "signup"), json!([2]));
    assert_eq!(used(&fixture, "192.0.2.200", "signup"), json!([1]));
    assert_eq!(used(&fixture, "eVe", "secret"), json!([5]));
}

#[test]
fn the_lists_of_throttled_ids_open() {
    let throttled = open().app.get("/_/throttled").ok();
    assert_eq!(
        columns(&throttled["throttled"], &["policy", "id"]),
        json!([
            ["envoy.shop", "user=ann"],
            ["secret", "#85262adf74518bbb70c7cb94cd6159d9"],
            ["signup", "2001:db8::/64"],
        ])
    );
}
