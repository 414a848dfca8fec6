//! A limit fails open when Redis fails, and for nothing that a caller can do.

use std::io::Write;
use std::thread::{scope, sleep};
use std::time::Duration;

use serde_json::json;

use super::overload::{begin, rest};
use super::rig::{Fault, HeldHits, INCREMENT};
use crate::support::{Client, Project, Redis, in_parallel, policy, until};

fn project(redis_url: &str) -> Project {
    let open = policy("default", &[(5, 3_600)], "on_store_failure = \"allow\"");
    let shadow = policy("trial", &[(5, 3_600)], "shadow = true");
    Project::new(redis_url).config(&(open + &shadow))
}

#[test]
fn a_full_queue_lifts_no_limit_while_redis_answers() {
    let redis = Redis::start();
    let project = project(&redis.url());
    let service = project.serve_with(&["--max-pending", "1", "--timeout-ms", "20000"]);
    let client: &Client = &service;

    let checks = json!({ "checks": [{ "id": "ann" }] });
    let statuses = in_parallel(16, 320, |number| match number % 2 {
        0 => client.post("/ratelimit/ann").status,
        _ => client.send("POST", "/ratelimit", &checks).status,
    });
    assert_eq!(statuses.iter().filter(|&&status| status == 200).count(), 5);

    let replies = in_parallel(16, 160, |_| client.post("/ratelimit/ann?policy=trial").ok());
    assert_eq!(replies.iter().filter(|reply| reply["would_deny"] == true).count(), 155);
}

#[test]
fn a_queue_that_is_full_because_redis_has_stalled_fails_open() {
    let mut redis = Redis::start();
    let project = project(&redis.url());
    let service = project.serve_with(&["--max-pending", "1", "--timeout-ms", "50000"]);
    let client: &Client = &service;
    client.post("/ratelimit/ann").ok();
    scope(|scope| {
        Fault::Stall.during(&mut redis, || {
            scope
                .spawn(|| client.post("/ratelimit/ann").status(200).has(json!({ "remaining": 3 })));
            until("the queue is full", || {
                service.metric("tallybit_redis_queue_depth", &[]) == Some(1.)
            });
            client.post("/ratelimit/bob").status(200).has(json!({ "degraded": true }));
            client.post("/ratelimit/bob?policy=trial").status(200).has(json!({ "degraded": true }));
        });
    });
}

#[test]
fn a_queue_that_stays_full_while_redis_would_answer_is_an_overload() {
    let redis = Redis::start();
    let proxy = HeldHits::start(&redis);
    let project = project(&proxy.url());
    let service = project.serve_with(&["--max-pending", "1", "--timeout-ms", "50000"]);
    let client: &Client = &service;
    client.post(INCREMENT).ok();

    scope(|scope| {
        // Only the first hit is held up, because hits have a connection of their own.
        let held = proxy.gate.lock().unwrap();
        scope.spawn(|| client.post("/ratelimit/ann").status(200).has(json!({ "remaining": 4 })));
        until("the queue is full", || {
            service.metric("tallybit_redis_queue_depth", &[]) == Some(1.)
        });
        // No request's write gets through meanwhile, so only the probe can show that Redis is well.
        let second = client.post("/ratelimit/bob");
        drop(held);
        second.problem(503, "overloaded");
    });
}

#[test]
fn a_redis_that_answers_only_reads_fails_open() {
    let redis = Redis::start();
    let project = project(&redis.url());
    let service = project.serve_with(&["--timeout-ms", "1000"]);
    redis.run(&["CLIENT", "PAUSE", "60000", "WRITE"]);
    service.post("/ratelimit/ann").status(200).has(json!({ "degraded": true }));
}

#[test]
fn a_late_body_leaves_redis_all_its_time() {
    let mut redis = Redis::start();
    let project = project(&redis.url());
    let service = project.serve_with(&["--timeout-ms", "5000"]);
    service.post("/ratelimit/ann?cost=5").ok();

    let head =
        "POST /ratelimit/ann HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: 2\r\n\r\n";
    let mut caller = begin(&service, head);
    // Redis answers more than a timeout after the headers, but well within one of the body.
    Fault::Stall.during(&mut redis, || {
        sleep(Duration::from_millis(2_800));
        caller.write_all(b"{}").unwrap();
        sleep(Duration::from_millis(2_500));
    });
    let reply = rest(caller);
    assert!(reply.starts_with("HTTP/1.1 429"), "{reply}");
}

#[test]
fn no_cost_or_id_makes_redis_fail() {
    let redis = Redis::start();
    let project = project(&redis.url());
    let service = project.serve();
    for id in ["}", "{}", "a}:b", "%", " ", "\u{10ffff}", &"}".repeat(200)] {
        for cost in [1 << 32, 1 << 53, i64::MAX] {
            let checks = vec![json!({ "id": id, "cost": cost }); 16];
            let reply = service.send("POST", "/ratelimit", json!({ "checks": checks }));
            reply.problem(429, "cost_exceeds_limit");
            service.post(&format!("/ratelimit/ann?cost={cost}")).problem(429, "cost_exceeds_limit");
        }
        let reply = service.send("POST", "/ratelimit", json!({ "checks": [{ "id": id }] }));
        assert_eq!(reply.header("x-ratelimit-remaining"), Some("4"), "{id}");
    }
}
