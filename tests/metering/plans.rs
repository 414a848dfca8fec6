//! Periods, billing dates and tiers. `model/metering.rs` has the turn of a period.

use serde_json::json;

use super::{CHAT, Site, used};

const LIMIT_MAX: u64 = (1 << 53) - 1;

#[test]
fn a_period_counts_exactly_up_to_its_greatest_limit() {
    let site = Site::with(&format!(
        "[policies.default]\nwindows = [{{ limit = {LIMIT_MAX}, period = \"day\" }}]"
    ));
    let first = site
        .get("/ratelimit/k")
        .status(200)
        .has(json!({ "remaining": LIMIT_MAX - 1, "seconds": 86_400 }));
    assert_eq!(
        first.header("ratelimit-policy"),
        Some(r#""default-day";q=999999999999999;w=86400"#)
    );
    site.get(&format!("/ratelimit/k?cost={}", LIMIT_MAX - 2))
        .status(200)
        .has(json!({ "remaining": 1 }));
    site.get("/ratelimit/k?cost=2").problem(429, "rate_limited");
    site.get(&format!("/ratelimit/k?cost={}", LIMIT_MAX + 2)).problem(429, "cost_exceeds_limit");

    let window = &site.get("/ratelimit/k/window").ok()["windows"][0];
    let midnight = format!("{}T00:00:00Z", crate::support::day(1));
    assert_eq!((&window["period"], &window["resets_at"]), (&json!("day"), &json!(midnight)));
    let expiry: i64 = site.redis.get(&["EXPIRETIME", "tb:rl:default:{k}:day"]);
    assert_eq!(expiry, midnight.parse::<jiff::Timestamp>().unwrap().as_second());
}

#[test]
fn each_billing_date_has_its_own_month_and_shares_the_other_windows() {
    let site = Site::with(CHAT);
    let hit = |query| site.get(&format!("/ratelimit/k?policy=tokens&{query}")).ok();
    hit("cost=5");
    hit("cost=7&month_starts=15");
    assert_eq!(used(&site, "tokens&month_starts=1"), [12, 5]);
    assert_eq!(used(&site, "tokens&month_starts=15"), [12, 7]);

    site.call("DELETE", "/ratelimit/k?policy=tokens&month_starts=1").ok();
    assert_eq!(site.keys(), ["tb:rl:tokens:{k}:month15"]);
    site.call("DELETE", "/ratelimit/k?policy=tokens").ok();
    assert_eq!(site.keys(), [""; 0]);
}

#[test]
fn a_change_of_zone_keeps_the_hits_and_what_a_reservation_may_give_back() {
    let config = |zone| {
        format!(
            "[policies.default]\nwindows = [{{ limit = 900, period = \"month\" }}]\nzone = {zone:?}"
        )
    };
    let site = Site::with(&config("UTC"));
    let held = site.reserve(&[super::check("default", 400)], 600).held();
    site.project.write("tallybit.toml", config("America/New_York"));
    let reloaded = site.project.serve();
    reloaded.settle(&held, &[10]).ok();
    assert_eq!(used(&reloaded, "default"), [10]);
}

#[test]
fn a_tier_keeps_the_hits_so_far_and_an_override_wins() {
    let site = Site::with(CHAT);
    site.get("/ratelimit/k?policy=tokens&cost=1000").ok();
    let as_pro = || site.get("/ratelimit/k?policy=tokens&tier=pro");
    as_pro().status(200).has(json!({ "limit": 20_000, "remaining": 18_999 }));

    let limits = json!({ "limits": [5_000, 8_000_000_000_u64] });
    site.send("PUT", "/ratelimit/k/override?policy=tokens", &limits).status(200).has(limits);
    as_pro().status(200).has(json!({ "limit": 5_000, "remaining": 3_998 }));
    let stored: String = site.redis.get(&["GET", "tb:rl:tokens:{k}:o"]);
    assert_eq!(stored, ",3600:5000,month:8000000000");
}

#[test]
fn hits_of_different_tiers_that_arrive_together_each_get_their_own_limit() {
    let site =
        Site::with(&crate::support::policy("default", &[(1, 3600)], "tiers = { pro = [500] }"));
    crate::support::in_parallel(16, 400, |turn| {
        let (query, limit) = if turn % 2 == 0 { ("", 1) } else { ("?tier=pro", 500) };
        site.get(&format!("/ratelimit/{turn}{query}"))
            .status(200)
            .has(json!({ "remaining": limit - 1 }));
    });
}

#[test]
fn a_damaged_key_is_an_error_and_never_a_fresh_quota() {
    let site = Site::with(CHAT);
    site.redis.run(&["SET", "tb:rl:tokens:{k}:month1", "many"]);
    site.redis.run(&["SET", "tb:rl:streams:{k}:r", "many"]);
    site.get("/ratelimit/k?policy=tokens").problem(503, "store_unavailable");
    site.reserve(&[super::check("streams", 1)], 60).problem(503, "store_unavailable");
    assert_eq!(site.keys().len(), 2);
}
