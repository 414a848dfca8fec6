//! Redis is out of memory or of disk. It then refuses writes, and still answers reads.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::rig::{INCREMENT, VIEWS};
use crate::support::{Client, Project, Redis, policy, until};

fn project(redis: &Redis) -> Project {
    let options = "on_store_failure = \"allow\"\nblock_seconds = 600";
    Project::new(&redis.url()).config(&policy("default", &[(5, 3600)], options))
}

fn assert_only_the_exhausted_id_is_refused(app: &Client) {
    let refusal = app.get("/ratelimit/spent").problem(429, "rate_limited");
    assert!(refusal.header("retry-after").is_some());
    let checks = [json!({ "id": "fresh" }), json!({ "id": "spent" })];
    app.send("POST", "/ratelimit", json!({ "checks": checks })).problem(429, "rate_limited");
    app.reserve(&checks, 60).problem(429, "rate_limited");
    app.get("/ratelimit/fresh").status(200).has(json!({ "degraded": true }));
}

#[test]
fn a_full_redis_lifts_no_exhausted_limit_and_loses_no_finished_work() {
    let redis = Redis::start();
    let project = project(&redis);
    let app = project.serve();
    app.get("/ratelimit/spent?cost=5").ok();
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);

    assert_only_the_exhausted_id_is_refused(&app);
    assert_eq!(app.post("/ratelimit/worker/charge?cost=7").ok()["windows"][0]["used"], 7);
    app.get("/ratelimit/worker").problem(429, "rate_limited");
}

#[test]
fn a_failing_disk_shows_in_the_reply_the_metrics_and_the_log() {
    let redis = Redis::with(&["--save", "3600 1"]);
    let project = project(&redis);
    let app = project.serve();
    app.post(INCREMENT).ok();
    app.get("/ratelimit/spent?cost=5").ok();

    // A folder in the snapshot's place makes saving fail, as a full disk does.
    let settings: Vec<String> = redis.get(&["CONFIG", "GET", "dir"]);
    let snapshot = Path::new(&settings[1]).join("dump.rdb");
    fs::create_dir(&snapshot).unwrap();
    redis.run(&["BGSAVE"]);
    until("Redis counts as down", || app.metric("tallybit_redis_up", &[]) == Some(0.));
    until("the log says why", || app.log().contains("free its disk"));
    app.post(INCREMENT).problem(503, "store_unavailable").naming("disk");
    assert_only_the_exhausted_id_is_refused(&app);
    project.serve().get(VIEWS).status(200).has(json!({ "value": 1 }));

    fs::remove_dir(&snapshot).unwrap();
    redis.run(&["BGSAVE"]);
    until("Redis counts as up", || app.metric("tallybit_redis_up", &[]) == Some(1.));
    app.post(INCREMENT).status(200).has(json!({ "value": 2 }));
}
