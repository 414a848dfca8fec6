//! Reserving, settling, renewing and charging.

use serde_json::json;

use super::{CHAT, Site, check, used};
use crate::support::{Cluster, Project, in_parallel, policy, until};

#[test]
fn one_reserve_and_one_settle_serve_a_whole_request_on_any_instance() {
    let site = Site::with(CHAT);
    let checks = [check("default", 1), check("tokens", 600), check("streams", 1)];
    let held = site.reserve(&checks, 600).held();
    assert_eq!((used(&site, "tokens"), used(&site, "streams")), (vec![600, 600], vec![1]));

    // The second is refused for its tokens, and so takes no request and no slot.
    let refused = site.reserve(&checks, 600).problem(429, "rate_limited");
    assert_eq!(refused.json.get("reservation"), None);
    assert_eq!((used(&site, "default"), used(&site, "streams")), (vec![1], vec![1]));

    site.project.serve().settle(&held, &[1, 250, 1]).status(200).has(json!({ "repeated": false }));
    site.settle(&held, &[9, 9, 9]).status(200).has(json!({ "repeated": true }));
    let usage = ["default", "tokens", "streams"].map(|policy| used(&site, policy));
    assert_eq!(usage, [vec![1], vec![250, 250], vec![0]]);
    site.renew(&held, 60).problem(404, "unknown_reservation").naming("settled");
}

#[test]
fn without_costs_the_reserved_ones_stand_and_checks_of_one_limiter_add_up() {
    let site = Site::with(CHAT);
    let checks =
        [check("default", 10), check("streams", 1), check("default", 5), check("streams", 1)];
    site.post(&site.reserve(&checks, 600).held().path("settle")).ok();
    let second = site.reserve(&checks, 600).held();
    assert_eq!((used(&site, "default"), used(&site, "streams")), (vec![30], vec![1]));
    site.settle(&second, &[0, 1, 7, 1]).ok();
    assert_eq!(used(&site, "default"), [22]);
}

#[test]
fn a_debt_is_exact_past_32_bits_and_can_be_taken_back() {
    let site = Site::with(CHAT);
    let held = site.reserve(&[check("tokens", 10)], 600).held();
    site.settle(&held, &[6_000_000_000]).ok();
    site.post("/ratelimit/k/charge?policy=tokens&cost=7").ok();
    assert_eq!(used(&site, "tokens"), [6_000_000_007; 2]);
    let refused = site.get("/ratelimit/k?policy=tokens").problem(429, "rate_limited");
    refused.has(json!({ "remaining": 0, "exceeded": ["tokens-3600s", "tokens-month"] }));

    site.post("/ratelimit/k/refund?policy=tokens&cost=6000000000").ok();
    site.get("/ratelimit/k?policy=tokens").status(200).has(json!({ "remaining": 992 }));

    // The one window of `default` has a fast path, which must leave wide cells alone.
    site.post("/ratelimit/k/charge?cost=4294967297").ok();
    site.get("/ratelimit/k").problem(429, "rate_limited");
    site.post("/ratelimit/k/refund?cost=4294967290").ok();
    site.get("/ratelimit/k").status(200).has(json!({ "remaining": 992 }));
}

#[test]
fn what_a_refund_or_a_reset_took_is_not_given_back_again() {
    let site = Site::with(CHAT);
    for (method, path) in [
        ("POST", "/ratelimit/k/refund?policy=tokens&cost=900"),
        ("DELETE", "/ratelimit/k?policy=tokens"),
    ] {
        let held = site.reserve(&[check("tokens", 900)], 600).held();
        site.call(method, path).ok();
        site.get("/ratelimit/k?policy=tokens&cost=50").ok();
        site.settle(&held, &[0]).ok();
        assert_eq!(used(&site, "tokens"), [50, 50], "after {method}");
        site.call("DELETE", "/ratelimit/k?policy=tokens").ok();
    }
}

#[test]
fn a_refund_takes_from_a_reservation_only_if_its_hits_are_the_newest() {
    let site = Site::with(CHAT);
    let hit = |cost| site.get(&format!("/ratelimit/k?policy=tokens&cost={cost}")).ok();
    let refund = |query| site.post(&format!("/ratelimit/k/refund?policy=tokens&{query}")).ok();
    hit(500);
    let newest = site.reserve(&[check("tokens", 400)], 600).held();
    refund("cost=300");
    site.settle(&newest, &[0]).ok();
    assert_eq!(used(&site, "tokens"), [500, 500]);

    let older = site.reserve(&[check("tokens", 400)], 600).held();
    hit(50);
    refund("cost=50");
    // This one takes from the hour, and from the month of another billing date.
    refund("cost=1&month_starts=15");
    site.settle(&older, &[0]).ok();
    assert_eq!(used(&site, "tokens"), [500, 500]);
}

#[test]
fn instances_together_open_no_more_slots_than_the_limit() {
    let site = Site::with(CHAT);
    let other = site.project.serve();
    let reserve = |turn: usize| [&site.app, &other][turn % 2].reserve(&[check("streams", 1)], 600);
    let replies = in_parallel(8, 64, reserve);
    assert_eq!(replies.iter().filter(|reply| reply.status == 200).count(), 2);

    let refused = reserve(0).problem(429, "rate_limited").has(json!({ "allowed": false }));
    assert_eq!(refused.json["results"][0]["exceeded"], json!(["streams-concurrent"]));
    let expected = r#""streams-concurrent";q=2;qu="concurrent-requests""#;
    assert_eq!(refused.header("ratelimit-policy"), Some(expected));

    let pro = json!({ "id": "k", "policy": "streams", "tier": "pro" });
    site.reserve(&[pro], 600).ok();
    site.send("PUT", "/ratelimit/k/override?policy=streams", json!({ "limits": [4] })).ok();
    assert_eq!([reserve(0).status, reserve(1).status], [200, 429]);
    site.call("DELETE", "/ratelimit/k?policy=streams").ok();
    assert_eq!(used(&site, "streams"), [0]);
}

#[test]
fn an_id_that_nobody_touches_again_leaves_no_key() {
    let site = Site::with(&policy("default", &[(9, 1)], "concurrent = 5"));
    let abandoned = site.reserve(&[check("default", 1)], 1).held();
    site.settle(&site.reserve(&[check("default", 1)], 2).held(), &[3]).ok();
    assert!(!site.keys().is_empty());
    until("its keys are gone", || site.keys().is_empty());
    site.settle(&abandoned, &[5]).problem(404, "unknown_reservation");
    assert_eq!(site.keys(), [""; 0]);
}

#[test]
fn a_refusal_starts_a_block_which_does_not_stop_a_settle() {
    let site = Site::with(&policy("default", &[(10, 3600)], "block_seconds = 600"));
    let held = site.reserve(&[check("default", 10)], 600).held();
    site.reserve(&[check("default", 1)], 600).problem(429, "rate_limited");
    site.settle(&held, &[2]).ok();
    assert_eq!(used(&site, "default"), [2]);
    site.reserve(&[check("default", 1)], 600).problem(429, "rate_limited").naming("blocked");
}

#[test]
fn shadow_mode_counts_what_the_policy_would_have_admitted() {
    let site = Site::with(&policy("default", &[(10, 3600)], "shadow = true\nconcurrent = 1"));
    let admitted = site.reserve(&[check("default", 4)], 600).held();
    let second = site.reserve(&[check("default", 4)], 600);
    assert_eq!(second.json["results"][0]["would_deny"], true);
    site.settle(&second.held(), &[9]).ok();
    assert_eq!(used(&site, "default"), [4, 1]);
    site.settle(&admitted, &[6]).ok();
    assert_eq!(used(&site, "default"), [6, 0]);
}

#[test]
fn under_hash_ids_neither_a_key_nor_the_reservation_holds_the_id() {
    use base64::Engine;

    let site = Site::with(&policy("default", &[(10, 3600)], "hash_ids = true\nconcurrent = 1"));
    let held = site.reserve(&[json!({ "id": "sesame", "cost": 4 })], 600).held();
    let bytes = base64::engine::general_purpose::URL_SAFE_NO_PAD.decode(&held.0).unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains("sesame"));
    assert!(!site.keys().concat().contains("sesame"));
    site.settle(&held, &[7]).ok();
    assert_eq!(site.get("/ratelimit/sesame/window").ok()["windows"][0]["used"], 7);
}

#[test]
fn a_reservation_outlasts_a_reload_that_changes_or_removes_its_policies() {
    let site = Site::with(CHAT);
    let held = site.reserve(&[check("tokens", 600), check("streams", 1)], 600).held();
    site.project.write("tallybit.toml", policy("tokens", &[(900, 7200), (900, 3600)], ""));
    until("the file is read", || site.get("/ratelimit/k/window?policy=streams").status == 400);
    site.get("/ratelimit/k?policy=tokens&cost=30").ok();
    site.settle(&held, &[100, 1]).ok();
    assert_eq!(used(&site, "tokens"), [130, 130]);
}

#[test]
fn across_the_slots_of_a_cluster_it_is_all_or_none() {
    let cluster = Cluster::start();
    let project =
        Project::new(&cluster.url()).config(&policy("default", &[(100, 3600)], "concurrent = 3"));
    let app = project.serve();
    let ids = ["a", "b", "c", "k"];
    let checks = ids.map(|id| json!({ "id": id, "cost": 10 }));

    let replies = in_parallel(8, 40, |_| app.reserve(&checks, 600));
    let held: Vec<_> =
        replies.into_iter().filter(|reply| reply.status == 200).map(|reply| reply.held()).collect();
    assert!(held.len() <= 3);
    let count = held.len() as u64;
    let usage_of = |id| {
        let reply = app.get(&format!("/ratelimit/{id}/window")).ok();
        json!([reply["windows"][0]["used"], reply["concurrent"]["used"]])
    };
    assert_eq!(ids.map(usage_of).to_vec(), vec![json!([10 * count, count]); 4]);

    for held in &held {
        app.renew(held, 900).ok();
        app.settle(held, &[0; 4]).ok();
    }
    app.settle(&app.reserve(&checks, 600).held(), &[1, 2, 3, 40]).ok();
    assert_eq!(ids.map(usage_of), [1, 2, 3, 40].map(|cost| json!([cost, 0])));
}
