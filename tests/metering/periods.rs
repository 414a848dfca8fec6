//! One period at a time, and those that are kept. `model/metering.rs` has many more turns of a period.

use serde_json::{Value, json};

use super::{CHAT, Site, check, usage, used};
use crate::faults::rig::SlotMove;
use crate::support::{Client, Cluster, Project, in_parallel};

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
    assert_eq!(expiry, midnight.parse::<jiff::Timestamp>().unwrap().as_second() + 86_400);
}

fn monthly(options: &str) -> String {
    format!("[policies.default]\nwindows = [{{ limit = 1000, period = \"month\" }}]\n{options}")
}

fn month(client: &Client) -> Value {
    client.get("/ratelimit/k/window").ok()["windows"][0].take()
}

/// Days of 2030, such as `02-15`.
fn period(from: &str, to: &str, used: u64) -> Value {
    let [from, to] = [from, to].map(|day| format!("2030-{day}T00:00:00Z"));
    json!({ "from": from, "to": to, "used": used })
}

#[test]
fn another_date_counts_in_the_open_month_and_takes_effect_when_that_ends() {
    let (site, clock) = Site::at("2030-02-05T12:00:00Z", &monthly("keep_periods = 3"));
    site.get("/ratelimit/k?cost=999&month_starts=15").ok();
    site.get("/ratelimit/k?month_starts=20").status(200).has(json!({ "seconds": 31 * 86_400 }));
    for query in ["", "?month_starts=1", "?month_starts=16"] {
        site.get(&format!("/ratelimit/k{query}")).problem(429, "rate_limited");
    }
    let wait = month(&site)["retry_after_ms"].as_u64().unwrap();
    assert_eq!(wait.div_ceil(3_600_000), 9 * 24 + 12);

    clock.set("2030-02-16T00:00:00Z");
    site.get("/ratelimit/k?cost=2").ok();
    clock.set("2030-03-17T00:00:00Z");
    site.get("/ratelimit/k?cost=3&month_starts=20")
        .status(200)
        .has(json!({ "seconds": 5 * 86_400 }));
    clock.set("2030-03-21T00:00:00Z");
    let now = month(&site);
    assert_eq!((&now["used"], &now["resets_at"]), (&json!(0), &json!("2030-04-20T00:00:00Z")));
    let past =
        [period("03-15", "03-20", 3), period("02-15", "03-15", 2), period("01-15", "02-15", 1000)];
    assert_eq!(now["past"], json!(past));
}

#[test]
fn a_month_that_a_new_date_cuts_short_does_not_push_out_the_one_before() {
    let (site, clock) = Site::at("2030-02-05T12:00:00Z", &monthly(""));
    site.get("/ratelimit/k?cost=800&month_starts=15").ok();
    for day in ["15", "16"] {
        clock.set(&format!("2030-02-{day}T12:00:00Z"));
        site.get("/ratelimit/k?month_starts=16").ok();
    }
    clock.set("2030-03-13T00:00:00Z");
    let past = [period("02-15", "02-16", 1), period("01-15", "02-15", 800)];
    assert_eq!((month(&site)["past"].take(), usage(&site, "default").len()), (json!(past), 3));
    clock.set("2030-03-16T00:00:01Z");
    let past = [period("02-16", "03-16", 1)];
    assert_eq!((month(&site)["past"].take(), usage(&site, "default").len()), (json!(past), 1));
}

#[test]
fn an_id_keeps_its_date_though_no_period_is_kept() {
    let (site, clock) = Site::at("2030-02-05T12:00:00Z", &monthly("keep_periods = 0"));
    site.get("/ratelimit/k?month_starts=15").ok();
    clock.set("2030-02-20T00:00:00Z");
    assert_eq!(usage(&site, "default").len(), 0);
    site.call("DELETE", "/ratelimit/k").ok();
    site.get("/ratelimit/k").ok();
    let now = month(&site);
    assert_eq!((&now["resets_at"], &now["past"]), (&json!("2030-03-15T00:00:00Z"), &json!([])));
    clock.set("2030-04-15T00:00:01Z");
    assert_eq!(site.keys(), [""; 0]);
}

#[test]
fn a_hit_applies_a_longer_keep_periods_whatever_date_it_names() {
    let (site, clock) = Site::at("2030-02-05T12:00:00Z", &monthly(""));
    site.get("/ratelimit/k?cost=5&month_starts=15").ok();
    site.project.write("tallybit.toml", monthly("keep_periods = 12"));
    let later = site.project.serve();
    later.get("/ratelimit/k").ok();
    clock.set("2031-02-14T00:00:00Z");
    assert_eq!(month(&later)["past"], json!([period("01-15", "02-15", 6)]));
}

#[test]
fn a_reset_leaves_the_finished_periods_and_the_date() {
    let (site, clock) = Site::at("2030-02-05T12:00:00Z", &monthly(""));
    site.get("/ratelimit/k?cost=7&month_starts=15").ok();
    site.call("DELETE", "/ratelimit/k").ok();
    site.get("/ratelimit/k?cost=8").ok();
    clock.set("2030-02-16T00:00:00Z");
    site.get("/ratelimit/k?cost=9").ok();
    site.call("DELETE", "/ratelimit/k").ok();
    let now = month(&site);
    assert_eq!((&now["used"], &now["past"]), (&json!(0), &json!([period("01-15", "02-15", 8)])));

    site.get("/ratelimit/other").ok();
    site.call("DELETE", "/ratelimit/other").ok();
    assert_eq!(site.keys(), ["tb:rl:default:{k}:month"]);
}

#[test]
fn a_settle_for_less_corrects_the_finished_period_and_one_for_more_counts_now() {
    let (site, clock) = Site::at("2030-02-28T23:00:00Z", &monthly(""));
    let [less, more] = [(); 2].map(|()| site.reserve(&[check("default", 400)], 86_400).held());
    clock.set("2030-03-01T01:00:00Z");
    site.settle(&less, &[10]).ok();
    site.settle(&more, &[405]).ok();
    site.post("/ratelimit/k/refund?cost=1").ok();
    let now = month(&site);
    assert_eq!((&now["used"], &now["past"]), (&json!(4), &json!([period("02-01", "03-01", 410)])));
}

#[test]
fn an_idle_id_leaves_only_its_plan_once_its_kept_periods_end() {
    let config = r#"
        [policies.default]
        keep_periods = 2
        windows = [
            { limit = 9, period = "day", keep_periods = 0 },
            { limit = 9, period = "week" },
            { limit = 9, period = "month" },
        ]
    "#;
    let (site, clock) = Site::at("2030-02-05T12:00:00Z", config);
    site.send("PUT", "/ratelimit/k/plan", json!({ "month_starts": 31 })).ok();
    site.get("/ratelimit/k").ok();
    site.get("/ratelimit/k").ok();
    for (day, left) in [("02-06", 2), ("02-25", 1), ("04-30", 0)] {
        let midnight: jiff::Timestamp = format!("2030-{day}T00:00:00Z").parse().unwrap();
        let minute = jiff::SignedDuration::from_mins(1);
        clock.set(&(midnight - minute).to_string());
        assert_eq!(site.keys().len(), left + 2, "before {day}");
        clock.set(&(midnight + minute).to_string());
        assert_eq!(site.keys().len(), left + 1, "after {day}");
    }
    assert_eq!(site.keys(), ["tb:rl:default:{k}:o"]);
}

#[test]
fn migrate_applies_a_longer_keep_periods_to_ids_that_are_idle() {
    let (site, clock) = Site::at("2030-02-05T12:00:00Z", &monthly("hash_ids = true"));
    site.get("/ratelimit/k?cost=5&month_starts=15").ok();
    site.project.write("tallybit.toml", monthly("hash_ids = true\nkeep_periods = 12"));
    assert!(site.project.run(&["migrate"]).ok().contains("default: applied keep_periods to 1 ids"));
    clock.set("2031-02-14T00:00:00Z");
    assert_eq!(month(&site.project.serve())["past"], json!([period("01-15", "02-15", 5)]));
}

#[test]
fn the_usage_of_every_id_of_a_cluster_is_listed_page_by_page() {
    crate::support::day(0);
    let cluster = Cluster::start();
    let app = Project::new(&cluster.url()).config(CHAT).serve();
    in_parallel(4, 700, |number| {
        let query = format!("policy=tokens&cost={}&month_starts={}", number + 1, 1 + number % 31);
        let keyed = app.with("idempotency-key", "month");
        keyed.post(&format!("/ratelimit/%7B{number}%7D:*?{query}")).ok();
    });
    let rows = usage(&app, "tokens");
    assert_eq!(rows.len(), 700);
    for row in rows {
        assert_eq!(row["id"], format!("{{{}}}:*", row["used"].as_u64().unwrap() - 1));
        assert_eq!(row["period"], "month");
    }
    app.get("/_/usage").status(200).has(json!({ "usage": [], "cursor": null }));
}

#[test]
fn an_id_begins_its_month_while_its_slot_moves() {
    crate::support::day(0);
    let cluster = Cluster::start();
    let project = Project::new(&cluster.url()).config(&monthly(""));
    let app = project.serve_with(&["--timeout-ms", "8000"]);
    let moving = SlotMove::begin(&cluster, "k");
    app.post("/ratelimit/k?month_starts=9").status(200).has(json!({ "remaining": 999 }));
    app.post("/ratelimit/k").status(200).has(json!({ "remaining": 998 }));
    moving.finish();
    assert_eq!(used(&app, "default"), [2]);
}

#[test]
fn a_change_of_zone_keeps_the_hits_and_what_a_reservation_may_give_back() {
    let config = |zone| {
        format!(
            "[policies.default]\nwindows = [{{ limit = 900, period = \"month\" }}]\nzone = {zone:?}"
        )
    };
    let site = Site::with(&config("UTC"));
    let held = site.reserve(&[check("default", 400)], 600).held();
    site.project.write("tallybit.toml", config("America/New_York"));
    let reloaded = site.project.serve();
    reloaded.settle(&held, &[10]).ok();
    assert_eq!(used(&reloaded, "default"), [10]);
}

#[test]
fn a_damaged_key_is_an_error_and_never_a_fresh_quota() {
    let site = Site::with(CHAT);
    site.redis.run(&["SET", "tb:rl:tokens:{k}:month", "1 2 3 1,many"]);
    site.redis.run(&["SET", "tb:rl:tokens:{old}:month15", "many"]);
    site.redis.run(&["SET", "tb:rl:streams:{k}:r", "many"]);
    site.get("/ratelimit/k?policy=tokens").problem(503, "store_unavailable");
    site.reserve(&[check("streams", 1)], 60).problem(503, "store_unavailable");
    site.get("/ratelimit/old?policy=tokens").problem(503, "store_unavailable");
    assert_eq!(site.keys().len(), 3);
    let damaged =
        |id| json!({ "id": id, "period": "month", "from": null, "to": null, "used": null });
    assert_eq!(usage(&site, "tokens"), ["k", "old"].map(damaged));

    for path in ["k?policy=tokens", "old?policy=tokens", "k?policy=streams"] {
        site.call("DELETE", &format!("/ratelimit/{path}")).ok();
    }
    assert_eq!(site.keys(), [""; 0]);
}
