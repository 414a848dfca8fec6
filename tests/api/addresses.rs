//! Ids that are IP addresses.

use serde_json::json;

use super::with_config;
use crate::support::{Client, Project, policy};

const FORWARDED_FOR_GATE: &str = r#"gate = { header = "x-forwarded-for" }"#;

fn gate_status(app: &Client, policy: &str, address: &str) -> u16 {
    app.with("x-forwarded-for", address).get(&format!("/gate/{policy}")).status
}

#[test]
fn every_route_counts_an_address_as_its_network() {
    for hash_ids in [false, true] {
        let options =
            format!("addresses = {{}}\nhash_ids = {hash_ids}\ngate = {{ header = \"x-real-ip\" }}");
        let (app, _redis, _project) = with_config(&policy("default", &[(10, 600)], &options));

        app.get("/ratelimit/2001:db8::1")
            .status(200)
            .has(json!({ "id": "2001:db8::/64", "remaining": 9 }));
        app.with("x-real-ip", "[2001:DB8::2]:443").get("/gate/default").ok();
        let checks = |cost| {
            let ids = ["2001:db8:0:0::3", "2001:db8::4%eth0"];
            json!({ "checks": ids.map(|id| json!({ "id": id, "cost": cost })) })
        };
        app.send("POST", "/ratelimit", checks(5)).problem(429, "rate_limited");
        app.send("POST", "/ratelimit", checks(2)).ok();
        assert_eq!(app.get("/ratelimit/2001:db8::5/window").ok()["windows"][0]["used"], 6);
        assert_eq!(app.post("/ratelimit/2001:db8::6/refund").ok()["windows"][0]["used"], 5);

        app.send("PUT", "/ratelimit/2001:db8::7/override", json!({ "limits": [5] })).ok();
        app.get("/ratelimit/2001:db8::%2F64/override").status(200).has(json!({ "limits": [5] }));
        app.get("/ratelimit/2001:db8::8").problem(429, "rate_limited");
        app.get("/ratelimit/2001:db8:0:1::8")
            .status(200)
            .has(json!({ "limit": 10, "remaining": 9 }));

        app.call("DELETE", "/ratelimit/2001:db8::9/override").ok();
        app.call("DELETE", "/ratelimit/2001:db8::a").ok();
        app.get("/ratelimit/2001:db8::b").status(200).has(json!({ "limit": 10, "remaining": 9 }));
    }
}

#[test]
fn a_gate_on_forwarded_addresses_groups_them_unless_told_otherwise() {
    let other_prefixes =
        format!("{FORWARDED_FOR_GATE}\naddresses = {{ ipv6_prefix = 128, ipv4_prefix = 24 }}");
    let config = policy("edge", &[(1, 600)], FORWARDED_FOR_GATE)
        + &policy("other", &[(1, 600)], &other_prefixes);
    let (app, _redis, _project) = with_config(&config);
    let requests = [
        ("2001:db8::1", [200, 200]),
        ("[2001:DB8:0::1]:443", [429, 429]),
        ("2001:db8::2", [429, 200]),
        ("192.0.2.1:80", [200, 200]),
        ("::ffff:192.0.2.1", [429, 429]),
        ("::ffff:192.0.2.2", [200, 429]),
    ];
    for (address, expected) in requests {
        let statuses = ["edge", "other"].map(|policy| gate_status(&app, policy, address));
        assert_eq!(statuses, expected, "{address}");
    }
}

#[test]
fn without_the_option_an_address_is_text() {
    let (app, _redis, _project) = with_config(&policy("default", &[(1, 600)], ""));
    for id in ["2001:db8::1", "2001:DB8::1", "192.0.2.1", "192.0.2.1:80"] {
        app.get(&format!("/ratelimit/{id}")).status(200).has(json!({ "id": id, "allowed": true }));
    }
}

#[test]
fn a_network_of_one_address_keeps_what_was_stored_under_its_text() {
    let (as_text, redis, _project) = with_config(&policy("default", &[(1, 600)], ""));
    let config = policy("default", &[(1, 600)], "addresses = { ipv6_prefix = 128 }");
    let project = Project::new(&redis.url()).config(&config);
    let as_addresses = project.serve();
    let spellings =
        [("192.0.2.1", "::ffff:192.0.2.1"), ("2001:db8::1", "2001:DB8:0::1"), ("Ann:80", "Ann:80")];
    for (stored, asked) in spellings {
        as_text
            .send("PUT", &format!("/ratelimit/{stored}/override"), json!({ "limits": [7] }))
            .ok();
        as_text.get(&format!("/ratelimit/{stored}")).ok();
        as_addresses
            .get(&format!("/ratelimit/{asked}"))
            .status(200)
            .has(json!({ "limit": 7, "remaining": 5 }));
    }
}
