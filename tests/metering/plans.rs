//! Tiers, and the plan that is stored with an id.

use serde_json::json;

use super::{CHAT, Site, check};
use crate::support::{in_parallel, policy, until};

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
    let site = Site::with(&policy("default", &[(1, 3600)], "tiers = { pro = [500] }"));
    in_parallel(16, 400, |turn| {
        let (query, limit) = if turn % 2 == 0 { ("", 1) } else { ("?tier=pro", 500) };
        site.get(&format!("/ratelimit/{turn}{query}"))
            .status(200)
            .has(json!({ "remaining": limit - 1 }));
    });
}

#[test]
fn a_plan_serves_every_route_for_whatever_the_request_leaves_out() {
    let config = r#"
        [policies.default]
        windows = [{ limit = 10, period = "month" }]
        tiers = { pro = [1000], trial = [500] }
        hash_ids = true
        gate = { header = "x-customer" }
    "#;
    let (site, _clock) = Site::at("2030-02-05T12:00:00Z", config);
    let none = json!({ "id": "k", "policy": "default", "tier": null, "month_starts": null });
    assert_eq!(site.get("/ratelimit/k/plan").ok(), none);
    let plan = json!({ "tier": "pro", "month_starts": 15 });
    site.send("PUT", "/ratelimit/k/plan", &plan).status(200).has(plan.clone());
    site.get("/ratelimit/k/plan").status(200).has(plan);

    site.get("/ratelimit/k?cost=100").status(200).has(json!({ "remaining": 900 }));
    site.with("x-customer", "k").get("/gate/default").status(200).has(json!({ "remaining": 899 }));
    site.send("POST", "/ratelimit", json!({ "checks": [check("default", 99)] })).ok();
    site.reserve(&[check("default", 100)], 60).held();
    site.get("/ratelimit/k?tier=trial").status(200).has(json!({ "limit": 500, "remaining": 199 }));
    let state = site.get("/ratelimit/k/window").status(200).has(json!({ "tier": "pro" }));
    assert_eq!(state.json["windows"][0]["resets_at"], "2030-02-15T00:00:00Z");

    assert_eq!(site.call("DELETE", "/ratelimit/k/plan").ok(), none);
    site.get("/ratelimit/k").problem(429, "rate_limited").has(json!({ "limit": 10 }));
}

#[test]
fn a_plan_and_an_override_come_and_go_without_touching_each_other() {
    let config = policy("default", &[(1, 600)], "tiers = { pro = [20] }");
    let (site, clock) = Site::at("2030-02-05T12:00:00Z", &config);
    let limit = |id: &str| site.get(&format!("/ratelimit/{id}?cost=0")).json["limit"].clone();
    let put = |id: &str, what: &str| {
        let body = match what {
            "plan" => json!({ "tier": "pro" }),
            _ => json!({ "limits": [300], "ttl_seconds": 60 }),
        };
        site.send("PUT", &format!("/ratelimit/{id}/{what}"), body).ok();
    };
    let ids = ["plan-first", "override-first", "plan-removed", "override-removed"];
    put(ids[0], "plan");
    for id in ids {
        put(id, "override");
    }
    for id in &ids[1..] {
        put(id, "plan");
    }
    site.call("DELETE", "/ratelimit/plan-removed/plan").ok();
    site.call("DELETE", "/ratelimit/override-removed/override").ok();
    assert_eq!(ids.map(limit), [300, 300, 300, 20]);
    let listed = site.get("/_/overrides").ok()["overrides"].take();
    let ends =
        listed.as_array().unwrap().iter().map(|row| &row["expires_at"].as_str().unwrap()[..16]);
    assert_eq!(ends.collect::<Vec<_>>(), ["2030-02-05T12:01"; 3]);

    clock.set("2030-02-05T12:02:00Z");
    assert_eq!(ids.map(limit), [20, 20, 1, 20]);
    until("the service's clock has followed", || {
        site.get("/ratelimit/plan-first/override").ok()["limits"].is_null()
    });
    site.get("/_/overrides").status(200).has(json!({ "overrides": [] }));
    for id in ids {
        site.call("DELETE", &format!("/ratelimit/{id}/plan")).ok();
    }
    assert_eq!(site.keys(), [""; 0]);
}

#[test]
fn a_wait_ends_when_the_override_does_if_the_plan_has_room() {
    let site = Site::with(&policy("default", &[(1, 3600)], "tiers = { pro = [20] }"));
    site.send("PUT", "/ratelimit/k/plan", json!({ "tier": "pro" })).ok();
    site.send("PUT", "/ratelimit/k/override", json!({ "limits": [2], "ttl_seconds": 600 })).ok();
    site.get("/ratelimit/k?cost=2").ok();
    let wait =
        site.get("/ratelimit/k").problem(429, "rate_limited").json["retry_after_ms"].as_u64();
    let shown = site.get("/ratelimit/k/window").ok()["windows"][0]["retry_after_ms"].as_u64();
    for wait in [wait, shown] {
        assert!((500_000..=600_001).contains(&wait.unwrap()), "{wait:?}");
    }
}

#[test]
fn a_tier_that_the_config_has_lost_falls_back_to_the_policy_and_is_logged() {
    let site = Site::with(&policy("default", &[(5, 600)], "tiers = { gold = [20] }"));
    site.send("PUT", "/ratelimit/k/plan", json!({ "tier": "gold" })).ok();
    site.project.write("tallybit.toml", policy("default", &[(5, 600)], "tiers = { pro = [30] }"));
    let later = site.project.serve();
    later.get("/ratelimit/k").status(200).has(json!({ "limit": 5 }));
    later.get("/ratelimit/k/window").status(200).has(json!({ "tier": null }));
    let plan = later.get("/ratelimit/k/plan").status(200).has(json!({ "tier": "gold" }));
    assert!(plan.json["warning"].as_str().unwrap().contains("no tier `gold`"));
    assert!(later.log().lines().any(|line| line.contains("WARN") && line.contains("gold")));
}

#[test]
fn ids_with_and_without_plans_that_arrive_together_each_get_their_own_limit_and_date() {
    let (site, _clock) = Site::at("2030-02-05T12:00:00Z", CHAT);
    for id in (0..62).step_by(2) {
        let plan = json!({ "tier": "pro", "month_starts": 1 + id / 2 });
        site.send("PUT", &format!("/ratelimit/{id}/plan?policy=tokens"), plan).ok();
    }
    in_parallel(16, 62 * 4, |turn| {
        let limit = if turn % 2 == 0 { 20_000 } else { 1_000 };
        let hit = site.get(&format!("/ratelimit/{}?policy=tokens", turn % 62));
        hit.status(200).has(json!({ "limit": limit }));
    });
    let rows = super::usage(&site, "tokens");
    assert_eq!(rows.len(), 62);
    for row in rows {
        let id: u32 = row["id"].as_str().unwrap().parse().unwrap();
        let date = if id.is_multiple_of(2) { 1 + id / 2 } else { 1 };
        assert_eq!(row["from"].as_str().unwrap()[8..10], format!("{date:02}"), "{row}");
        assert_eq!(row["used"], 4);
    }
}
