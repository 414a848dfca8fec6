//! Rate limits, reservations and Envoy's requests at their bounds.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use super::{RUNS, long_id, long_id_in_path, measure, project, serve};
use crate::support::{Redis, in_parallel, policy};

const OPEN_MAX: usize = 10_000;

pub fn run() {
    eight_windows();
    expired_reservations();
    envoy();
}

fn eight_windows() {
    let redis = Redis::start();
    let windows: Vec<_> = (1..=8).map(|days| (4_000_000_000, days * 86_400)).collect();
    let project = project(&redis).config(&policy("default", &windows, "block_seconds = 1"));
    let app = serve(&project, &[]);

    let checks: Vec<_> = (0..16).map(|id| json!({ "id": long_id(id), "cost": 9 })).collect();
    measure(&redis, "Reserving and settling 16 checks of eight windows", |_| {
        app.settle(&app.reserve(&checks, 60).held(), &[1; 16]).ok();
    });

    let limiter = format!("/ratelimit/{}", long_id_in_path(99));
    let check = [json!({ "id": long_id(99), "cost": 100 })];
    in_parallel(8, OPEN_MAX - 1, |_| app.reserve(&check, 3_600).ok());
    measure(&redis, "With 10,000 open reservations of eight windows: one more, settled", |_| {
        app.settle(&app.reserve(&check, 60).held(), &[0]).ok();
    });
    let cost = OPEN_MAX * 100 / (RUNS + 1);
    measure(&redis, "The same: a refund", |_| {
        app.post(&format!("{limiter}/refund?cost={cost}")).ok();
    });
}

/// They are put straight into the list that the metrics follow.
fn expired_reservations() {
    const FILL: &str = "for n = 1, 1000000 do redis.call('ZADD', KEYS[1], n, 'name' .. n) end";

    let redis = Redis::start();
    let project = project(&redis);
    let app = serve(&project, &[]);
    redis.run(&["EVAL", FILL, "1", "tb:reserved:default"]);
    measure(&redis, "Counting 1,000,000 expired reservations", |run| {
        app.reserve(&[json!({ "id": long_id(run) })], 60).ok();
        sleep(Duration::from_millis(500));
    });
}

fn envoy() {
    let redis = Redis::start();
    let project = project(&redis).flags(&["--envoy-rules", "rules"]);
    fs::create_dir(project.path().join("rules")).unwrap();
    project.write("rules/bench.yaml", "domain: bench");
    let app = serve(&project, &[]);

    let descriptor = |number: usize| {
        let entries = vec![json!({ "key": "k", "value": format!("{number:%>20}") }); 64];
        json!({ "entries": entries, "limit": { "requests_per_unit": 99, "unit": "MINUTE" } })
    };
    let descriptors: Vec<Value> = (0..256).map(descriptor).collect();
    measure(&redis, "256 of Envoy's descriptors, of 64 entries each", |_| {
        app.send("POST", "/json", json!({ "domain": "bench", "descriptors": descriptors })).ok();
    });
}
