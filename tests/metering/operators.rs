//! The lists, the log and the metrics for operators.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{CHAT, Site, check};
use crate::support::{Client, Cluster, Project, in_parallel, policy, token, until};

fn throttled(client: &Client, query: &str) -> Vec<String> {
    let rows = client.get(&format!("/_/throttled{query}")).ok();
    rows["throttled"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["id"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn policies_are_listed_in_the_words_of_the_file() {
    let secret =
        policy("keys", &[(1, 60)], "hash_ids = true\nexempt = [\"sesame\", \"10.0.0.0/8\"]");
    let site = Site::with(&(CHAT.to_owned() + &secret));
    let reply = site.get("/_/policies");
    assert!(!reply.text.contains("sesame"));
    let [_, keys, streams, tokens] = &reply.json["policies"].as_array().unwrap()[..] else {
        panic!()
    };
    assert_eq!(keys["exempt"][0], "10.0.0.0/8");
    assert_eq!((&streams["windows"], &streams["concurrent"]), (&json!([]), &json!(2)));
    assert_eq!(
        tokens["windows"][1],
        json!({ "limit": 5_000_000_000_u64, "period": "month", "keep_periods": 1 })
    );
    assert_eq!(tokens["tiers"], json!({ "pro": [20_000, 90_000_000_000_u64] }));
}

#[test]
fn the_ids_refused_last_come_from_all_instances_and_are_bounded() {
    let closed = |name, options| policy(name, &[(0, 60)], options);
    let site = Site::with(
        &[
            closed("default", ""),
            closed("keys", "hash_ids = true"),
            closed("trial", "shadow = true"),
        ]
        .concat(),
    );
    let other = site.project.serve();
    for path in
        ["first", "looker?cost=0", "shadowed?policy=trial", "sesame?policy=keys", "second", "first"]
    {
        site.get(&format!("/ratelimit/{path}"));
    }
    until("the other instance lists them", || {
        throttled(&other, "?policy=default") == ["first", "second"]
    });
    let all = throttled(&other, "");
    assert!(all.len() == 3 && all[2].starts_with('#'), "{all:?}");

    in_parallel(4, 600, |id| site.get(&format!("/ratelimit/{id}")));
    site.get("/ratelimit/last");
    let latest = throttled(&site, "?policy=default");
    assert_eq!((latest.len(), latest[0].as_str()), (100, "last"));
    assert!(site.redis.get::<i64>(&["TTL", "tb:throttled:default:ids"]) > 0);
}

#[test]
fn a_refused_id_is_listed_once_with_its_latest_tier_and_windows() {
    let site = Site::with(CHAT);
    site.get("/ratelimit/k?policy=tokens&cost=1001").status(429);
    site.send("PUT", "/ratelimit/k/plan?policy=tokens", json!({ "tier": "pro" })).ok();
    site.get("/ratelimit/k?policy=tokens&cost=90000000001").status(429);
    let mut rows = site.get("/_/throttled").ok()["throttled"].take();
    rows[0]["at"].take();
    let exceeded = ["tokens-3600s", "tokens-month"];
    let row =
        json!({ "policy": "tokens", "id": "k", "at": null, "tier": "pro", "exceeded": exceeded });
    assert_eq!(rows, json!([row]));
}

#[test]
fn every_override_of_a_cluster_is_listed_page_by_page() {
    let cluster = Cluster::start();
    let project = Project::new(&cluster.url()).config(CHAT);
    let app = project.serve();
    let body = json!({ "limits": [9] });
    in_parallel(4, 700, |id| {
        app.send("PUT", &format!("/ratelimit/%7B{id}:*/override"), &body).ok()
    });
    let timed = json!({ "limits": [7], "ttl_seconds": 600 });
    app.send("PUT", "/ratelimit/vip/override?policy=streams", timed).ok();

    let mut ids = BTreeSet::new();
    let mut query = String::new();
    loop {
        let page = app.get(&format!("/_/overrides?policy=default{query}")).ok();
        for row in page["overrides"].as_array().unwrap() {
            assert_eq!((&row["limits"], &row["expires_at"]), (&json!([9]), &Value::Null));
            ids.insert(row["id"].as_str().unwrap().to_owned());
        }
        let Some(cursor) = page["cursor"].as_str() else { break };
        query = format!("&cursor={cursor}");
    }
    assert_eq!(ids, (0..700).map(|id| format!("{{{id}:*")).collect());
    app.get(&format!("/_/overrides?policy=streams{query}")).problem(400, "invalid_request");
    let row = &app.get("/_/overrides?policy=streams").ok()["overrides"][0];
    assert!(row["id"] == "vip" && row["expires_at"].is_string(), "{row}");
}

#[test]
fn changes_are_logged_with_the_tokens_name_and_without_secrets() {
    let config = policy("default", &[(5, 60)], "hash_ids = true")
        + &token("ops", "sesame", &["admin", "write"], "");
    let site = Site::with(&config);
    let ops = site.with("x-tallybit-token", "sesame");
    ops.send("PUT", "/ratelimit/api-key/override", json!({ "limits": [9], "ttl_seconds": 60 }))
        .ok();
    ops.call("DELETE", "/ratelimit/api-key/override").ok();
    ops.call("DELETE", "/ratelimit/api-key").ok();
    ops.post("/posts/1/stats/likes:incr").ok();
    ops.call("DELETE", "/posts/1/stats").ok();
    ops.call("PUT", "/users/a%22b/permissions/ban").ok();
    ops.send("PUT", "/ratelimit/api-key/plan", json!({ "month_starts": 9 })).ok();
    ops.call("DELETE", "/ratelimit/api-key/plan").ok();

    let log = site.log();
    assert!(!log.contains("sesame") && !log.contains("api-key"));
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let changes: Vec<_> = lines.filter(|line| line["target"] == "tallybit::audit").collect();
    let actions: Vec<_> = changes.iter().map(|line| line["action"].as_str().unwrap()).collect();
    assert_eq!(
        actions,
        [
            "set_override",
            "clear_override",
            "reset",
            "delete",
            "mask_write",
            "set_plan",
            "clear_plan"
        ]
    );
    assert!(changes.iter().all(|line| line["token"] == "ops" && line["outcome"] == "done"));
    assert_eq!(changes[0]["detail"], "[9] for 60 s");
    assert_eq!(changes[5]["detail"], "month_starts 9");
    assert_eq!((&changes[4]["id"], &changes[4]["detail"]), (&json!("a\"b"), &json!("grant ban")));
}

#[test]
fn the_metrics_count_open_settled_and_expired_reservations() {
    let site = Site::with(CHAT);
    let other = site.project.serve();
    let reserve = |ttl_seconds| site.reserve(&[check("default", 1)], ttl_seconds).held();
    let settled = reserve(600);
    other.settle(&settled, &[1]).ok();
    other.settle(&settled, &[1]).ok();
    reserve(600);
    reserve(1);

    let total = |outcome| {
        let of = |app: &crate::support::Service| {
            app.metric("tallybit_reservations_total", &[("outcome", outcome)]).unwrap()
        };
        of(&site) + of(&other)
    };
    until("one has expired", || total("expired") > 0.);
    assert_eq!(["opened", "settled", "expired"].map(total), [3., 1., 1.]);
    until("one is open", || {
        site.metric("tallybit_reservations_open", &[("policy", "default")]) == Some(1.)
    });
}
