//! Reservations while Redis is down.

use serde_json::json;

use super::{Site, check, used};
use crate::faults::rig::{HeldHits, Proxy, serve_hastily};
use crate::support::{Project, Redis, eventually, policy};

const FAIL_OPEN: &str = "on_store_failure = \"allow\"\nconcurrent = 5";

#[test]
fn work_that_was_let_through_in_an_outage_is_charged_once_afterwards() {
    let mut redis = Redis::start();
    let project = Project::new(&redis.url()).config(&policy("default", &[(100, 3600)], FAIL_OPEN));
    let app = serve_hastily(&project, &[]);
    redis.process.kill();
    let held = app
        .reserve(&[check("default", 10)], 600)
        .status(200)
        .has(json!({ "degraded": true }))
        .held();
    assert!(app.settle(&held, &[30]).status >= 503);
    assert!(app.post("/ratelimit/k/charge").status >= 503);

    redis.restart();
    eventually("it is settled", || {
        Some(app.settle(&held, &[30])).filter(|reply| reply.status == 200)
    });
    app.settle(&held, &[30]).status(200).has(json!({ "repeated": true }));
    assert_eq!(used(&app, "default"), [30, 0]);
}

#[test]
fn a_reservation_whose_reply_was_lost_is_not_charged_twice_when_it_fails_open() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis);
    let project = Project::new(&proxy.url()).config(&policy("default", &[(100, 3600)], FAIL_OPEN));
    let app = project.serve();
    app.settle(&app.reserve(&[check("default", 0)], 600).held(), &[0]).ok();
    proxy.lose_every(1);
    let held = app
        .reserve(&[check("default", 10)], 600)
        .status(200)
        .has(json!({ "degraded": true }))
        .held();
    proxy.lose_every(0);
    assert_eq!(used(&app, "default"), [10, 1]);
    eventually("it is settled", || {
        Some(app.settle(&held, &[30])).filter(|reply| reply.status == 200)
    });
    assert_eq!(used(&app, "default"), [30, 0]);
}

#[test]
fn a_full_redis_refuses_a_reservation_and_still_takes_a_settle() {
    let site = Site::with(super::CHAT);
    let checks = [check("default", 10), check("streams", 1)];
    let held = site.reserve(&checks, 600).held();
    site.redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    site.reserve(&checks, 600).problem(503, "store_unavailable");
    site.settle(&held, &[40, 1]).ok();
    assert_eq!((used(&site, "default"), used(&site, "streams")), (vec![40], vec![0]));
}

#[test]
fn a_reserve_that_reaches_redis_after_its_settle_changes_nothing() {
    let site = Site::with(&policy("default", &[(100, 3600)], FAIL_OPEN));
    let slow_way = HeldHits::start(&site.redis);
    let project = Project::new(&slow_way.url()).config(&policy(
        "default",
        &[(100, 3600)],
        "shadow = true\nconcurrent = 5",
    ));
    let app = serve_hastily(&project, &[]);
    app.settle(&app.reserve(&[check("default", 0)], 600).held(), &[0]).ok();

    let closed = slow_way.gate.lock();
    let held = app
        .reserve(&[check("default", 40)], 600)
        .status(200)
        .has(json!({ "degraded": true }))
        .held();
    site.settle(&held, &[10]).ok();
    site.redis.run(&["CONFIG", "RESETSTAT"]);
    drop(closed);
    crate::support::until("the reserve has arrived", || {
        site.redis.get::<String>(&["INFO", "commandstats"]).contains("cmdstat_hlen")
    });
    assert_eq!(used(&site, "default"), [10, 0]);
    site.settle(&held, &[10]).status(200).has(json!({ "repeated": true }));
}
