use serde_json::{Value, json};

use super::{built_in, with_config};
use crate::support::{Client, Project, in_parallel, policy};

fn used(app: &Client, id: &str, policy: &str) -> Value {
    app.get(&format!("/ratelimit/{id}/window?policy={policy}")).ok()["windows"][0]["used"].clone()
}

#[test]
fn exactly_the_limit_passes_across_instances_each_with_its_own_remainder() {
    let (first, redis, _project) = with_config(&policy("default", &[(100, 3_600)], ""));
    let other = Project::new(&redis.url()).config(&policy("default", &[(100, 3_600)], ""));
    let second = other.serve();
    let replies = in_parallel(64, 600, |turn| [&first, &second][turn % 2].get("/ratelimit/alice"));
    let mut left: Vec<_> = replies
        .iter()
        .filter(|reply| reply.status == 200)
        .map(|reply| reply.json["remaining"].as_u64().unwrap())
        .collect();
    left.sort_unstable();
    assert_eq!(left, (0..100).collect::<Vec<_>>());
    let decisions = |decision| {
        [&first, &second]
            .map(|app| {
                app.metric("tallybit_ratelimit_decisions_total", &[("decision", decision)]).unwrap()
            })
            .iter()
            .sum::<f64>()
    };
    assert_eq!((decisions("allowed"), decisions("denied")), (100., 500.));
}

#[test]
fn the_headers_have_an_item_for_each_window() {
    let (app, _redis, _project) = with_config(&policy("api", &[(100, 60), (5, 600)], ""));
    let reply = app.post("/ratelimit/a?policy=api&cost=2");
    assert_eq!(
        reply.json,
        json!({ "id": "a", "policy": "api", "allowed": true, "limit": 5, "remaining": 3, "seconds": 600 })
    );
    let reset = reply.header("x-ratelimit-reset").unwrap();
    assert!((601..=610).contains(&reset.parse().unwrap()));
    assert_eq!(
        reply.header("ratelimit").unwrap(),
        format!(r#""api-60s";r=98;t=61;a=98;w=61, "api-600s";r=3;t={reset};a=3;w={reset}"#)
    );
    let others =
        ["ratelimit-policy", "x-ratelimit-limit", "x-ratelimit-remaining", "cache-control"]
            .map(|name| reply.header(name).unwrap());
    assert_eq!(others, [r#""api-60s";q=100;w=60, "api-600s";q=5;w=600"#, "5", "3", "no-store"]);
    assert_eq!(reply.header("retry-after"), None);
}

#[test]
fn a_cost_that_never_fits_has_no_wait_and_leaves_no_key() {
    let (app, redis, _project) = with_config(
        &(policy("default", &[(10, 60)], "block_seconds = 9") + &policy("shut", &[(0, 60)], "")),
    );
    for query in ["cost=11", "cost=9223372036854775807", "policy=shut", "policy=shut&cost=0"] {
        let reply = app.get(&format!("/ratelimit/a?{query}")).problem(429, "cost_exceeds_limit");
        assert_eq!((reply.header("retry-after"), reply.json.get("retry_after_ms")), (None, None));
    }
    assert_eq!(redis.keys("*{*"), [""; 0]);
}

#[test]
fn looking_charges_and_counts_nothing() {
    let (app, redis) = built_in();
    app.get("/ratelimit/a?cost=0").status(200).has(json!({ "allowed": true, "remaining": 100 }));
    assert_eq!(
        app.call("HEAD", "/ratelimit/a?cost=5").header("x-ratelimit-remaining"),
        Some("100")
    );
    assert_eq!(used(&app, "a", "default"), 0);
    assert_eq!(redis.keys("*{*"), [""; 0]);
    assert_eq!(app.metric("tallybit_ratelimit_decisions_total", &[]), Some(0.));
}

#[test]
fn a_bad_hit_is_named_and_charges_nothing() {
    let (app, redis) = built_in();
    app.get("/ratelimit/a?policy=nope").problem(400, "unknown_policy");
    app.get("/ratelimit/a?cost=-1").problem(400, "invalid_request").naming("cost");
    app.get("/ratelimit/a?weight=5").problem(400, "invalid_request").naming("weight");
    app.send("POST", "/ratelimit/a", json!({ "cost": 5 }))
        .problem(400, "invalid_request")
        .naming("cost");
    for checks in [
        json!([]),
        json!(vec![json!({ "id": 1 }); 17]),
        json!([{ "id": 1, "cost": null }]),
        json!([["a"]]),
    ] {
        app.send("POST", "/ratelimit", json!({ "checks": checks })).problem(400, "invalid_request");
    }
    for body in [
        json!({ "limits": [1, 2] }),
        json!({ "limits": [1_u64 << 32] }),
        json!({ "limits": [1], "ttl_seconds": 0 }),
    ] {
        app.send("PUT", "/ratelimit/a/override", body).problem(400, "invalid_request");
    }
    assert_eq!(redis.keys("*{*"), [""; 0]);
}

#[test]
fn a_refused_user_does_not_drain_the_site() {
    let (app, _redis, _project) =
        with_config(&(policy("user", &[(2, 600)], "") + &policy("site", &[(10, 600)], "")));
    let checks =
        json!({ "checks": [{ "id": "all", "policy": "site" }, { "id": "a", "policy": "user" }] });
    let replies: Vec<_> = (0..8).map(|_| app.send("POST", "/ratelimit", &checks)).collect();
    assert_eq!(
        replies.iter().map(|reply| reply.status).collect::<Vec<_>>(),
        [200, 200, 429, 429, 429, 429, 429, 429]
    );
    let (refused, results) = (&replies[7], &replies[7].json["results"]);
    assert_eq!(
        [&results[0]["allowed"], &results[0]["remaining"], &results[1]["allowed"]],
        [&json!(true), &json!(8), &json!(false)]
    );
    assert_eq!(refused.json["retry_after_ms"], results[1]["retry_after_ms"]);
    assert!(refused.header("retry-after").is_some());
    assert_eq!(used(&app, "all", "site"), 2);
}

#[test]
fn checks_on_one_limiter_add_up() {
    let (app, _redis, _project) = with_config(&policy("default", &[(5, 600)], ""));
    let twice = |cost| {
        app.send(
            "POST",
            "/ratelimit",
            json!({ "checks": [{ "id": 7, "cost": cost }, { "id": "7", "cost": cost }] }),
        )
    };
    twice(3).problem(429, "cost_exceeds_limit");
    assert_eq!(twice(2).ok()["results"][1]["remaining"], 1);
    twice(1).problem(429, "rate_limited");
    assert_eq!(used(&app, "7", "default"), 4);
}

#[test]
fn shadow_mode_refuses_nobody_and_counts_who_it_would() {
    let (app, _redis, _project) = with_config(&policy("trial", &[(2, 600)], "shadow = true"));
    let would_deny: Vec<_> =
        (0..10).map(|_| app.get("/ratelimit/a?policy=trial").ok()["would_deny"] == true).collect();
    assert_eq!(would_deny, [&[false; 2][..], &[true; 8]].concat());
    assert_eq!(
        app.metric("tallybit_ratelimit_decisions_total", &[("decision", "shadow_denied")]),
        Some(8.)
    );

    app.send(
        "POST",
        "/ratelimit",
        json!({ "checks": [{ "id": "a", "policy": "trial" }, { "id": "a" }] }),
    )
    .ok();
    assert_eq!([used(&app, "a", "trial"), used(&app, "a", "default")], [2, 1]);
}

#[test]
fn an_override_can_expire_and_outlives_a_reset() {
    let (app, redis) = built_in();
    app.get("/ratelimit/a/override")
        .status(200)
        .has(json!({ "id": "a", "policy": "default", "limits": null }));
    app.send("PUT", "/ratelimit/a/override", json!({ "limits": ["7"], "ttl_seconds": 900 })).ok();
    app.call("DELETE", "/ratelimit/a").ok();
    app.get("/ratelimit/a/override").status(200).has(json!({ "limits": [7] }));
    assert!((800..=900).contains(&redis.get::<i64>(&["TTL", "tb:rl:default:{a}:o"])));
}

#[test]
fn the_wait_allows_for_an_override_that_ends_first() {
    let (app, _redis, _project) = with_config(&policy("default", &[(2, 86_400)], ""));
    app.send("PUT", "/ratelimit/a/override", json!({ "limits": [1], "ttl_seconds": 900 })).ok();
    app.get("/ratelimit/a").ok();
    let wait = app.get("/ratelimit/a").json["retry_after_ms"].as_u64().unwrap();
    assert!((800_000..=900_001).contains(&wait), "{wait}");
}

#[test]
fn a_block_shows_beside_the_windows_and_outlives_a_refund() {
    let (app, _redis, _project) =
        with_config(&policy("default", &[(1, 600)], "block_seconds = 900"));
    app.get("/ratelimit/a").ok();
    assert_eq!(app.get("/ratelimit/a/window").ok().get("blocked_ms"), None);
    app.get("/ratelimit/a").problem(429, "rate_limited");
    let state = app.post("/ratelimit/a/refund").ok();
    assert!(
        state["windows"][0]["used"] == 0 && state["blocked_ms"].as_u64() > Some(800_000),
        "{state}"
    );
}

#[test]
fn hashed_ids_reach_neither_redis_nor_the_log() {
    let (app, redis, _project) =
        with_config(&policy("default", &[(1, 600)], "hash_ids = true\nblock_seconds = 60"));
    app.send("PUT", "/ratelimit/sesame/override", json!({ "limits": [1] })).ok();
    assert_eq!(
        [app.get("/ratelimit/sesame").status, app.get("/ratelimit/sesame").status],
        [200, 429]
    );
    let stem = "tb:rl:default:{#d0c04f4b1951e4aeaaec8223ed2039e5}";
    assert_eq!(redis.keys("*{*"), [":600", ":b", ":o"].map(|suffix| format!("{stem}{suffix}")));
    assert!(!app.log().contains("sesame") && !app.get("/metrics").text.contains("sesame"));
}

#[test]
fn a_foreign_key_is_an_error_for_its_own_id_and_a_reset_clears_it() {
    let (app, redis) = built_in();
    redis.run(&["HSET", "tb:rl:default:{a}:60", "x", "1"]);
    redis.run(&["SET", "tb:rl:default:{b}:60", "some text that is not a window"]);
    for id in ["a", "b"] {
        app.get(&format!("/ratelimit/{id}")).problem(503, "store_unavailable");
        app.send("POST", "/ratelimit", json!({ "checks": [{ "id": "c" }, { "id": id }] }))
            .problem(503, "store_unavailable");
        app.call("DELETE", &format!("/ratelimit/{id}")).ok();
        app.get(&format!("/ratelimit/{id}")).status(200).has(json!({ "remaining": 99 }));
    }
    assert_eq!(used(&app, "c", "default"), 0);
}
