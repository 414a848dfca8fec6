//! Redis applies a write, and its reply never arrives.

use serde_json::json;

use super::rig::{INCREMENT, Proxy, Retry, Traffic, VIEWS, persist};
use crate::support::{Project, Redis, Service, until};

fn behind_a_proxy() -> (Redis, Proxy, Service) {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis);
    let service = Project::new(&proxy.url()).serve();
    (redis, proxy, service)
}

/// The violations of callers who retry in this way, while one reply in ten is lost.
fn violations_of(retry: Retry) -> Vec<String> {
    let (_redis, proxy, service) = behind_a_proxy();
    let traffic = Traffic::new(retry);
    traffic.under_load(&[&service], || {
        proxy.lose_every(10);
        until("many replies are lost", || proxy.lost() >= 20 && traffic.counts().unknown >= 20);
        proxy.lose_every(0);
    });
    traffic.audit(&service).violations
}

#[test]
fn a_lost_reply_is_a_504_and_the_write_is_not_sent_again() {
    let (_redis, proxy, service) = behind_a_proxy();
    service.post(INCREMENT).ok();
    service.post("/ratelimit/ann").ok();
    proxy.lose_every(1);
    service.post(INCREMENT).problem(504, "outcome_unknown");
    service.post("/ratelimit/ann").problem(504, "outcome_unknown");
    proxy.lose_every(0);
    service.get(VIEWS).status(200).has(json!({ "value": 2 }));
    service.post("/ratelimit/ann").status(200).has(json!({ "remaining": 97 }));
}

#[test]
fn a_retry_with_the_same_key_gets_the_reply_that_was_lost() {
    let (_redis, proxy, service) = behind_a_proxy();
    service.post(INCREMENT).ok();
    let once = service.with("idempotency-key", "k");
    proxy.lose_every(1);
    once.post(INCREMENT).problem(504, "outcome_unknown");
    proxy.lose_every(0);
    let reply =
        persist(&once, "POST", INCREMENT).status(200).has(json!({ "previous": 1, "value": 2 }));
    assert_eq!(reply.header("idempotent-replayed"), Some("true"));
}

#[test]
fn without_retries_the_counts_stay_within_what_callers_were_told() {
    assert_eq!(violations_of(Retry::Never), [""; 0]);
}

#[test]
fn with_keys_and_retries_the_counts_are_exact() {
    assert_eq!(violations_of(Retry::WithKey), [""; 0]);
}

#[test]
fn the_audit_catches_a_write_that_counted_twice() {
    let violations = violations_of(Retry::WithoutKey);
    assert!(violations.iter().any(|it| it.ends_with(", 0 unknown")), "{violations:?}");
}

#[test]
fn the_audit_catches_one_acknowledged_write_that_is_gone() {
    let (_redis, _proxy, service) = behind_a_proxy();
    let traffic = Traffic::new(Retry::Never);
    traffic.under_load(&[&service], || {});
    traffic.assert_correct(&service);
    let decrement = |counter| format!("/posts/{}/stats/views:decr", traffic.id(counter));
    (0..).find(|&counter| service.post(&decrement(counter)).ok()["outcome"] == "applied");
    assert_eq!(traffic.audit(&service).violations.len(), 1);
}

#[test]
fn a_script_that_fails_after_its_first_write_is_a_504() {
    let redis = Redis::start();
    let service = Project::new(&redis.url()).serve();
    redis.run(&["ACL", "SETUSER", "default", "-expireat"]);
    service.post(INCREMENT).problem(504, "outcome_unknown");
    service.get(VIEWS).status(200).has(json!({ "value": 1 }));
}
