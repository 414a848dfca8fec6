//! Ids that are never limited, ids that are one, and preflights.

use serde_json::json;

use super::Site;
use crate::support::policy;

fn login() -> Site {
    let options = r#"
        addresses = { ipv4_prefix = 24 }
        fold_case = true
        exempt = ["10.0.0.0/30", "2001:db8:ffff::/48", "Probe"]
    "#;
    Site::with(&policy("default", &[(1, 3600)], options))
}

#[test]
fn an_exempt_id_is_always_allowed_and_stores_nothing() {
    let mut site = login();
    for id in ["10.0.0.3", "[::ffff:10.0.0.1]:80", "2001:DB8:ffff::1", "pROBE"] {
        let id = id.replace('[', "%5B").replace(']', "%5D");
        let reply = site.get(&format!("/ratelimit/{id}?cost=50"));
        assert_eq!(
            reply.status(200).has(json!({ "allowed": true, "exempt": true })).header("ratelimit"),
            None
        );
        site.post(&format!("/ratelimit/{id}/charge")).status(200).has(json!({ "exempt": true }));
    }
    let held = site.reserve(&[json!({ "id": "probe" })], 60).held();
    site.renew(&held, 60).ok();
    site.settle(&held, &[99]).ok();
    assert_eq!(site.keys(), [""; 0]);
    let exempt = site.metric("tallybit_ratelimit_decisions_total", &[("decision", "exempt")]);
    assert_eq!(exempt, Some(5.));

    site.redis.process.kill();
    site.get("/ratelimit/probe").status(200).has(json!({ "exempt": true }));
}

#[test]
fn a_range_is_matched_before_addresses_are_grouped() {
    let site = login();
    let checks = json!({ "checks": [{ "id": "10.0.0.3", "cost": 9 }, { "id": "10.0.0.4" }] });
    let results = &site.send("POST", "/ratelimit", checks).ok()["results"];
    assert_eq!((&results[0]["exempt"], &results[1]["remaining"]), (&json!(true), &json!(0)));
    site.get("/ratelimit/10.0.0.200").problem(429, "rate_limited");
    site.get("/ratelimit/10.0.0.3").ok();
}

#[test]
fn ids_that_differ_in_case_are_one_on_every_route() {
    let site = login();
    site.get("/ratelimit/Kim@Example.org").status(200).has(json!({ "id": "kim@example.org" }));
    site.get("/ratelimit/KIM@example.org").problem(429, "rate_limited");
    site.call("DELETE", "/ratelimit/kiM@example.org").ok();
    site.get("/ratelimit/kim@example.org").ok();
}

#[test]
fn an_override_that_would_match_nothing_says_so() {
    let set = |site: &Site, id: &str| {
        site.send("PUT", &format!("/ratelimit/{id}/override"), json!({ "limits": [9] }))
    };
    let site = login();
    for range in ["192.0.0.0%2F16", "192.0.2.0%2F33"] {
        set(&site, range).problem(400, "invalid_request").naming("would match nothing");
    }
    assert_eq!(site.keys(), [""; 0]);
    assert_eq!(set(&site, "192.0.2.0%2F24").ok().get("warning"), None);
    site.get("/ratelimit/192.0.2.7").status(200).has(json!({ "limit": 9 }));
    assert!(set(&site, "probe").ok()["warning"].as_str().unwrap().contains("exempt"));

    let without_addresses = set(&Site::with(""), "192.0.2.0%2F24").ok();
    assert!(without_addresses["warning"].as_str().unwrap().contains("matches no address"));
}

#[test]
fn only_a_whole_preflight_is_free_and_only_where_the_gate_says_so() {
    let gate = |free| {
        format!("hash_ids = true\ngate = {{ header = \"x-api-key\", free_preflights = {free} }}")
    };
    let site = Site::with(
        &(policy("free", &[(0, 60)], &gate(true)) + &policy("paid", &[(0, 60)], &gate(false))),
    );
    let page = site.with("origin", "https://app.example");
    let asking = page.with("access-control-request-method", "PUT");
    let forwarded = |method| asking.with("x-forwarded-method", method);

    asking.call("OPTIONS", "/gate/free").status(200).has(json!({ "exempt": true }));
    forwarded("OPTIONS").get("/gate/free").status(200).has(json!({ "exempt": true }));
    for (client, method) in [
        (&page, "OPTIONS"),
        (&asking, "GET"),
        (&forwarded("OPTIONS"), "POST"),
        (&forwarded("PUT"), "OPTIONS"),
    ] {
        let refused = client.call(method, "/gate/free");
        assert_eq!(refused.status, 429, "{method}");
        assert_eq!(refused.header("access-control-allow-origin"), Some("https://app.example"));
    }
    let refused = asking.call("OPTIONS", "/gate/paid");
    assert_eq!((refused.status, refused.header("access-control-allow-origin")), (429, None));
}
