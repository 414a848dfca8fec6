//! The server with several worker threads, which a host of four cores or more gets by default.

use std::process::Stdio;

use serde_json::json;

use super::rig::{Retry, Traffic};
use crate::support::{Client, Process, Project, Redis, Service, day, in_parallel, layout, policy};

const CALLERS: usize = 12;
const VISITS_PER_WAVE: usize = 120;
/// Fewer than the first two waves send, so that callers race for the last hit.
const LIMIT: usize = 200;
const BATCHED_IDS: [&str; 3] = ["a", "b", "c"];
const DAILY: &str = "daily = { zone = \"UTC\", keep_days = 3 }";

fn serve(project: &Project) -> Service {
    project.serve_with(&["--workers", "4", "--timeout-ms", "20000"])
}

/// What one caller was told.
struct Visit {
    count: u64,
    /// `None` if the hit was refused.
    remaining: Option<u64>,
}

/// Sends one write of each kind.
fn visit(app: &Client, number: usize) -> Visit {
    let increment = app.post("/t/hot/r/n:incr").ok();

    let updates = BATCHED_IDS.map(|id| json!({ "id": id, "incr": { "n": 1 } }));
    let batch = app.send("POST", "/t/r:batchUpdate", json!({ "updates": updates })).ok();
    for result in batch["results"].as_array().unwrap() {
        assert_eq!(result["status"], 200, "{result}");
    }

    app.call("PUT", &format!("/events/view/actors/{number}")).ok();
    let marks = json!({ "marks": [{ "event": "buy", "actor": number / 2 }] });
    app.send("POST", "/events:batchMark", marks).ok();

    let hit = app.post("/ratelimit/hot");
    let remaining = if hit.status == 429 { None } else { hit.ok()["remaining"].as_u64() };
    Visit { count: increment["value"].as_u64().unwrap(), remaining }
}

fn send_wave(app: &Client, visits: &mut Vec<Visit>) {
    let first = visits.len();
    visits.extend(in_parallel(CALLERS, VISITS_PER_WAVE, |offset| visit(app, first + offset)));
}

fn sorted(numbers: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut numbers: Vec<_> = numbers.collect();
    numbers.sort();
    numbers
}

/// The sum over two days, in case the test has run across midnight.
fn sum_of_slices(app: &Client, id: &str) -> u64 {
    let history = app.get(&format!("/t/{id}/r:history?from={}", day(-1))).ok();
    let days = history["days"].as_array().unwrap();
    days.iter().map(|day| day["values"]["n"].as_u64().unwrap()).sum()
}

#[test]
fn concurrent_writes_stay_exact_across_a_layout_change() {
    let redis = Redis::start();
    let project = Project::new(&redis.url())
        .layouts(&[layout("t/r", 1, DAILY, &["n u20 sat"])])
        .config(&policy("default", &[(LIMIT as u64, 3_600)], ""));
    let app = serve(&project);
    let mut visits = Vec::new();
    send_wave(&app, &mut visits);

    project.write("migrations/2.toml", layout("t/r", 2, DAILY, &["added u3 sat", "n u32 sat"]));
    let mut migrate = Process::spawn(project.command(&["migrate"]).stdout(Stdio::null()));
    while migrate.ended().is_none() {
        assert!(visits.len() < 100_000, "migrate does not end");
        send_wave(&app, &mut visits);
    }
    assert!(migrate.wait().success());
    send_wave(&app, &mut visits);

    let sent = visits.len() as u64;
    assert_eq!(sorted(visits.iter().map(|visit| visit.count)), Vec::from_iter(1..=sent));
    assert_eq!(
        sorted(visits.iter().filter_map(|visit| visit.remaining)),
        Vec::from_iter(0..LIMIT as u64)
    );
    for id in BATCHED_IDS.into_iter().chain(["hot"]) {
        app.get(&format!("/t/{id}/r"))
            .status(200)
            .has(json!({ "values": { "added": 0, "n": sent } }));
        assert_eq!(sum_of_slices(&app, id), sent);
    }
    for (event, count) in [("view", sent), ("buy", sent / 2)] {
        let audience = json!({ "of": { "event": event, "from": day(-1) } });
        app.send("POST", "/audiences:count", audience).status(200).has(json!({ "count": count }));
    }
}

#[test]
fn every_worker_drains_on_sigterm() {
    let redis = Redis::start();
    let project = Project::new(&redis.url());
    let traffic = Traffic::new(Retry::Never);
    for _ in 0..3 {
        let mut service = serve(&project);
        traffic.until_the_end_of(&[&Client::clone(&service)], || {
            traffic.wait_for_progress();
            assert!(service.stop().success());
        });
    }
    let audit = traffic.audit(&project.serve());
    assert_eq!(audit.violations, [""; 0]);
    assert_eq!(audit.stored, traffic.counts().acknowledged);
}
