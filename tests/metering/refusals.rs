//! Bad input is refused by its cause, and changes nothing.

use serde_json::json;

use super::{CHAT, Site, check, used};
use crate::support::{Held, Project, token};

#[test]
fn a_bad_request_is_refused_by_cause_and_stores_nothing() {
    let site = Site::with(CHAT);
    for (method, path, cause) in [
        ("GET", "/ratelimit/k?policy=streams", "only reservations"),
        ("GET", "/ratelimit/k?policy=streams&cost=0", "only reservations"),
        ("GET", "/ratelimit/k?policy=tokens&tier=gold", "no tier \"gold\"; it has pro"),
        ("GET", "/ratelimit/k/window?tier=pro", "it has none"),
        ("GET", "/ratelimit/k?policy=tokens&month_starts=32", "1 to 31"),
        ("POST", "/ratelimit/k/charge?cost=-1", "`cost` is 0 to"),
        ("POST", "/ratelimit/k/charge?cost=9007199254740992", "`cost` is 0 to"),
        ("POST", "/ratelimit/k/charge?policy=streams", "no window to charge"),
        ("GET", "/_/overrides?cursor=abc", "`cursor`"),
        ("GET", "/_/usage?policy=tokens&cursor=abc", "`cursor`"),
    ] {
        site.call(method, path).problem(400, "invalid_request").naming(cause);
    }
    let pro = json!({ "id": "k", "policy": "tokens", "tier": "pro" });
    for (path, body, cause) in [
        (
            "/ratelimit",
            json!({ "checks": [check("default", 1), check("streams", 1)] }),
            "only reservations",
        ),
        ("/_/reservations", json!({ "checks": [] }), "1 to 16"),
        ("/_/reservations", json!({ "checks": [check("tokens", 1), pro] }), "differ in `tier`"),
        ("/_/reservations", json!({ "checks": [pro], "ttl_seconds": 0 }), "1 to 86400"),
        ("/_/reservations", json!({ "checks": [pro], "ttl_seconds": 86_401 }), "1 to 86400"),
        ("/_/reservations", json!({ "checks": [pro], "ttl_seconds": null }), "ttl_seconds"),
    ] {
        site.send("POST", path, body).problem(400, "invalid_request").naming(cause);
    }
    for (plan, cause) in [
        (json!({ "tier": "gold" }), "no tier \"gold\"; it has pro"),
        (json!({ "tier": "pro", "month_starts": 0 }), "1 to 31, not 0"),
        (json!({ "month_starts": 32 }), "1 to 31, not 32"),
        (json!({ "month_start": 3 }), "month_start"),
    ] {
        let reply = site.send("PUT", "/ratelimit/k/plan?policy=tokens", plan);
        reply.problem(400, "invalid_request").naming(cause);
    }
    for seconds in ["0", "2678401", "-1", "1.5", "soon"] {
        let keyed = site.with("idempotency-key", "once").with("idempotency-seconds", seconds);
        for path in ["/ratelimit/k", "/ratelimit/k/charge", "/posts/1/stats/likes:incr"] {
            keyed.post(path).problem(400, "invalid_request").naming("1 to 2678400");
        }
    }
    assert_eq!(site.keys(), [""; 0]);
}

#[test]
fn bad_costs_leave_the_reservation_open() {
    let site = Site::with(CHAT);
    let held = site.reserve(&[check("default", 5), check("streams", 1)], 600).held();
    for (costs, cause) in [
        (json!([]), "has 2, not 0"),
        (json!([1, 1, 1]), "has 2, not 3"),
        (json!([1, -1]), "`costs` is 0 to"),
        (json!([1.5, 1]), "costs[0]"),
        (json!(null), "costs"),
    ] {
        let reply = site.send("POST", &held.path("settle"), json!({ "costs": costs }));
        reply.problem(400, "invalid_request").naming(cause);
    }
    assert_eq!((used(&site, "default"), used(&site, "streams")), (vec![5], vec![1]));
}

#[test]
fn an_altered_or_foreign_reservation_is_unknown() {
    let site = Site::with(CHAT);
    let held = site.reserve(&[check("default", 5)], 600).held();
    let text = &held.0;
    for position in 0..text.len() {
        let other = if &text[position..=position] == "A" { "B" } else { "A" };
        let altered = Held([&text[..position], other, &text[position + 1..]].concat());
        site.settle(&altered, &[0]).problem(404, "unknown_reservation");
        site.renew(&Held(text[..position].to_owned() + "."), 5).problem(404, "unknown_reservation");
    }

    let other_redis = Site::with(CHAT);
    other_redis.settle(&held, &[9]).problem(404, "unknown_reservation");
    assert_eq!(other_redis.keys(), [""; 0]);
    let other_namespace = Project::new(&site.redis.url()).flags(&["--namespace", "other"]).serve();
    other_namespace.settle(&held, &[9]).problem(404, "unknown_reservation");
    assert_eq!(used(&site, "default"), [5]);
}

#[test]
fn a_token_settles_only_the_policies_that_it_has() {
    let tokens = token("all", "all", &["limit"], "")
        + &token("few", "few", &["limit", "read"], "policies = [\"default\"]");
    let site = Site::with(&(CHAT.to_owned() + &tokens));
    let [all, few] = ["all", "few"].map(|secret| site.with("x-tallybit-token", secret));
    let held = all.reserve(&[check("default", 5), check("streams", 1)], 600).held();
    few.settle(&held, &[0, 0]).problem(403, "forbidden").naming("streams");
    few.renew(&held, 1).problem(403, "forbidden");
    assert_eq!(used(&few, "default"), [5]);

    assert_eq!(few.get("/_/policies").ok()["policies"].as_array().unwrap().len(), 1);
    few.get("/_/throttled?policy=streams").problem(403, "forbidden");
    few.get("/_/overrides?policy=streams").problem(403, "forbidden");
}

#[test]
fn a_bad_policy_is_refused_with_its_line_and_cause() {
    let month = "windows = [{ limit = 1, period = \"month\" }]";
    for (first, second, cause) in [
        (month, "zone = \"Mars/Olympus\"", "Mars/Olympus"),
        (month, "exempt = [\"10.0.0.0/33\"]", "is not a range"),
        (month, "exempt = [\"10.0.0.1/8\"]", "write \"10.0.0.0/8\""),
        (month, "tiers = { pro = [1, 2] }", "one for each window"),
        (month, "tiers = { pro = [9007199254740992] }", "0 to 9007199254740991"),
        (month, "keep_periods = 37", "0 to 36, not 37"),
        ("concurrent = 1", "keep_periods = 2", "needs a window with a `period`"),
        ("", "windows = [{ limit = 1, period = \"day\", keep_periods = -1 }]", "0 to 36, not -1"),
        ("", "windows = [{ limit = 1, seconds = 5, keep_periods = 1 }]", "only with a `period`"),
        ("concurrent = 1", "gate = { header = \"x-api-key\" }", "cannot go with"),
        ("", "windows = [{ limit = 1, period = \"year\" }]", "year"),
        ("", "windows = [{ limit = 1, period = \"day\", seconds = 5 }]", "either"),
        ("", "windows = [{ limit = 5_000_000_000, seconds = 5 }]", "0 to 4294967295"),
    ] {
        let project =
            Project::without_redis().config(&format!("[policies.p]\n{first}\n{second}\n"));
        project.run(&["check"]).fails_with(&["tallybit.toml:3", cause]);
    }
}
