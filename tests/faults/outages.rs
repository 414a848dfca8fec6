//! One Redis fails, and the service tells the truth and recovers by itself.

use std::time::{Duration, Instant};

use serde_json::json;

use super::rig::{
    Fault, INCREMENT, Retry, Traffic, VIEWS, durable_redis, persist, serve_hastily, statistic,
};
use crate::support::{Client, Project, Redis, free_port, in_parallel, layout, policy, until};

const CHECK: &str = "/users/1/permissions:check?all=read";

/// Returns the traffic of the callers who never retry.
fn ride_out(fault: Fault) -> Traffic {
    let mut redis = durable_redis();
    let service = serve_hastily(&Project::new(&redis.url()), &[]);
    let unkeyed = Traffic::new(Retry::Never);
    let keyed = Traffic::new(Retry::WithKey);
    keyed.under_load(&[&service], || {
        unkeyed.under_load(&[&service], || fault.during(&mut redis, || unkeyed.wait_for_failure()));
    });
    unkeyed.assert_correct(&service);
    keyed.assert_correct(&service);
    unkeyed
}

#[test]
fn the_counts_hold_through_a_crash() {
    ride_out(Fault::Crash);
}

#[test]
fn the_counts_hold_through_a_stall() {
    ride_out(Fault::Stall);
}

#[test]
fn the_counts_hold_while_redis_is_full_busy_or_demoted() {
    for fault in [Fault::Full, Fault::Busy, Fault::Demoted] {
        assert!(ride_out(fault).counts().refused > 0, "{fault:?}");
    }
}

#[test]
fn a_flushed_script_cache_fails_no_request() {
    let mut redis = Redis::start();
    let traffic = Traffic::new(Retry::Never);
    let service = Project::new(&redis.url()).serve();
    traffic.under_load(&[&service], || {
        let before = statistic(&redis, "errorstat_NOSCRIPT:count=");
        for _ in 0..5 {
            Fault::FlushedScripts.during(&mut redis, || traffic.wait_for_progress());
        }
        assert!(statistic(&redis, "errorstat_NOSCRIPT:count=") > before);
    });
    assert_eq!(traffic.counts().refused, 0);
    assert_eq!(traffic.counts().unknown, 0);
    traffic.assert_correct(&service);
}

#[test]
fn in_a_stall_every_kind_of_request_ends_by_its_deadline() {
    let requests = [
        ("GET", VIEWS, ""),
        ("GET", CHECK, ""),
        ("GET", "/posts/1/stats:history", ""),
        ("GET", "/ratelimit/ann/window", ""),
        ("GET", "/capped", ""),
        ("POST", INCREMENT, ""),
        ("POST", "/posts/stats:batchGet", r#"{"ids": [1], "actor": "ann"}"#),
        ("DELETE", "/posts/2/stats", ""),
        ("PUT", "/users/1/permissions/read", ""),
        ("POST", "/ratelimit/ann", ""),
        ("POST", "/ratelimit", r#"{"checks": [{"id": "ann"}, {"id": "bob"}]}"#),
    ];
    let mut redis = Redis::start();
    let service = serve_hastily(&Project::new(&redis.url()), &[]);
    Fault::Stall.during(&mut redis, || {
        in_parallel(requests.len(), requests.len(), |position| {
            let ((method, path, body), start) = (requests[position], Instant::now());
            let status = service.send(method, path, body).status;
            assert!(status == 503 || (status == 504 && method != "GET"), "{path}: {status}");
            // The deadline, and room for a busy machine.
            assert!(start.elapsed() < Duration::from_secs(6), "{path}");
        });
        service.get("/healthz").ok();
        service.get("/readyz").ok();
    });
    persist(&service, "GET", VIEWS).ok();
}

#[test]
fn a_full_redis_refuses_writes_but_still_reads_and_deletes() {
    let mut redis = Redis::start();
    let service = Project::new(&redis.url()).serve();
    service.post(INCREMENT).ok();
    service.call("PUT", "/users/1/permissions/read").ok();
    Fault::Full.during(&mut redis, || {
        service.post(INCREMENT).problem(503, "store_unavailable").naming("out of memory");
        service.post("/ratelimit/ann").problem(503, "store_unavailable");
        service.get(VIEWS).status(200).has(json!({ "value": 1 }));
        service.get(CHECK).status(200).has(json!({ "allowed": true }));
        service.get("/ratelimit/ann/window").ok();
        service.call("DELETE", "/posts/1/stats").ok();
    });
    service.post(INCREMENT).status(200).has(json!({ "value": 1 }));
}

#[test]
fn a_demoted_primary_answers_no_mask_check_and_soon_no_read() {
    let mut redis = Redis::start();
    let service = serve_hastily(&Project::new(&redis.url()), &[]);
    persist(&service, "PUT", "/users/1/permissions/read");
    Fault::Demoted.during(&mut redis, || {
        service.get(CHECK).problem(503, "store_unavailable");
        until("record reads are refused", || service.get(VIEWS).text.contains("is a replica"));
    });
    persist(&service, "GET", CHECK).status(200).has(json!({ "allowed": true }));
}

#[test]
fn a_redis_that_comes_back_as_an_empty_replica_gives_no_zeros() {
    let mut redis = Redis::with(&["--replicaof", "127.0.0.1", &free_port().to_string()]);
    redis.run(&["REPLICAOF", "NO", "ONE"]);
    let service = serve_hastily(&Project::new(&redis.url()), &[]);
    persist(&service, "POST", INCREMENT);
    persist(&service, "GET", VIEWS).status(200).has(json!({ "value": 1 }));
    redis.restart();
    service.get(VIEWS).problem(503, "store_unavailable");
}

#[test]
fn a_write_to_a_redis_that_died_while_idle_is_known_not_to_have_happened() {
    let mut redis = durable_redis();
    let service = Project::new(&redis.url()).serve();
    for value in 1..=3 {
        service.post(INCREMENT).status(200).has(json!({ "value": value }));
        Fault::Crash.during(&mut redis, || {
            service.post(INCREMENT).problem(503, "store_unavailable");
            service.get(VIEWS).problem(503, "store_unavailable");
        });
        persist(&service, "GET", VIEWS).status(200).has(json!({ "value": value }));
    }
}

#[test]
fn an_instance_without_the_files_registers_again_what_redis_has_lost() {
    let mut redis = Redis::start();
    let versions = [
        layout("cars/trips", 1, "", &["km u8 sat"]),
        layout("cars/trips", 2, "", &["km u16 sat", "stops u8 sat"]),
    ];
    Project::new(&redis.url()).layouts(&versions).run(&["migrate"]).ok();
    let service = Project::new(&redis.url()).serve();
    let entry = |redis: &Redis| redis.get::<Option<String>>(&["HGET", "tb:layouts", "cars/trips"]);
    let before = entry(&redis).unwrap();

    redis.restart();
    until("both versions are back", || entry(&redis).as_ref() == Some(&before));
    persist(&service, "POST", "/cars/1/trips/km:incr?by=300").ok();
    let newcomer = Project::new(&redis.url()).layouts(&versions[..1]).serve();
    newcomer.get("/cars/1/trips").status(200).has(json!({ "values": { "km": 300, "stops": 0 } }));
}

#[test]
fn the_service_starts_while_redis_is_down_and_joins_it_later() {
    let mut redis = Redis::start();
    redis.process.kill();
    let service = Project::new(&redis.url()).spawn(&["--timeout-ms", "20000"]);
    service.get("/healthz").ok();
    assert_eq!(service.get("/readyz").status, 503);
    service.post(INCREMENT).problem(503, "store_unavailable");
    redis.restart();
    service.wait_until_ready();
    service.post(INCREMENT).status(200).has(json!({ "value": 1 }));
}

#[test]
fn only_a_policy_that_asks_for_it_fails_open() {
    let mut redis = Redis::start();
    let open = policy("open", &[(5, 60)], "on_store_failure = \"allow\"");
    let service = Project::new(&redis.url()).config(&open).serve();
    let both = |client: &Client, second: &str| {
        let checks = json!([{ "id": "ann", "policy": "open" }, { "id": "bob", "policy": second }]);
        client.send("POST", "/ratelimit", json!({ "checks": checks }))
    };
    Fault::Crash.during(&mut redis, || {
        service
            .post("/ratelimit/ann?policy=open")
            .status(200)
            .has(json!({ "allowed": true, "degraded": true, "remaining": null }));
        both(&service, "open").status(200).has(json!({ "allowed": true, "degraded": true }));
        both(&service, "default").problem(503, "store_unavailable");
        service.post("/ratelimit/ann").problem(503, "store_unavailable");
        service.get(CHECK).problem(503, "store_unavailable");
    });
    let degraded = [("policy", "open"), ("decision", "degraded")];
    assert_eq!(service.metric("tallybit_ratelimit_decisions_total", &degraded), Some(3.));
    until("hits are judged again", || {
        service.post("/ratelimit/ann?policy=open").ok()["remaining"] == 4
    });
}
