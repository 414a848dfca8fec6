//! The log of requests that fail, are refused or are slow.

use serde_json::{Value, json};

use super::with_config;
use crate::support::{Service, policy, token, until};

const TRACE: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

fn lines(app: &Service) -> Vec<Value> {
    let log = app.log();
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["target"] == "tallybit::requests").collect()
}

#[track_caller]
fn line_of(app: &Service, request_id: &str) -> Value {
    let mut found = lines(app).into_iter().filter(|line| line["request_id"] == request_id);
    let line = found.next().unwrap_or_else(|| panic!("no {request_id} in {}", app.log()));
    assert_eq!(found.next(), None);
    line
}

fn summary(line: &Value) -> Value {
    json!([line["message"], line["route"], line["status"], line["token"]])
}

#[test]
fn a_request_that_fails_or_is_slow_is_found_by_its_id_and_shows_no_secret() {
    let (app, mut redis, _project) = with_config(&token("web", "sesame", &["read"], ""));
    let with_id = |id| app.with("x-request-id", id).with("traceparent", TRACE);
    let web = |id| with_id(id).with("authorization", "Bearer sesame");
    let record = "/posts/private-id/stats";

    assert_eq!(web("fine").get(record).status(200).header("x-request-id"), Some("fine"));
    with_id("stranger").with("authorization", "Bearer guess").get(record).status(401);
    web("too bold").call("DELETE", record).status(403);
    redis.run(&["CLIENT", "PAUSE", "1000"]);
    web("slow").get(record).ok();
    redis.process.kill();
    assert_eq!(web("lost").get(record).status(503).header("x-request-id"), Some("lost"));

    let expected = [
        ("stranger", json!(["a request was refused", "record_get", 401, null])),
        ("too bold", json!(["a request was refused", "record_delete", 403, "web"])),
        ("slow", json!(["a request was slow", "record_get", 200, "web"])),
        ("lost", json!(["a request failed", "record_get", 503, "web"])),
    ];
    for (id, wanted) in expected {
        let line = line_of(&app, id);
        assert_eq!((summary(&line), line["traceparent"].as_str()), (wanted, Some(TRACE)));
    }
    assert!(line_of(&app, "slow")["duration_ms"].as_u64().unwrap() >= 250);
    assert!(line_of(&app, "lost")["cause"].as_str().unwrap().contains("Redis"));
    for secret in ["sesame", "guess", "private-id"] {
        assert!(!app.log().contains(secret), "{secret}");
    }
}

#[test]
fn a_flood_of_refusals_is_counted_and_hides_no_failure() {
    let (app, mut redis, _project) = with_config(&token("web", "sesame", &["read"], ""));
    redis.process.kill();
    let stranger = app.with("x-request-id", &"x".repeat(10_000));
    let refusals = || lines(&app).into_iter().filter(|line| line["status"] == 401);
    let mut sent = 0;
    until("some lines are skipped", || {
        (0..50).for_each(|_| drop(stranger.get("/layouts").status(401)));
        sent += 50;
        refusals().count() < sent
    });
    app.with("x-tallybit-token", "sesame").with("x-request-id", "lost").get("/posts/1/stats");
    assert_eq!(line_of(&app, "lost")["status"], 503);

    let accounted = |line: Value| 1 + line["lines_skipped"].as_u64().unwrap_or(0) as usize;
    until("a later line has the count", || {
        stranger.get("/layouts").status(401);
        sent += 1;
        refusals().map(accounted).sum::<usize>() == sent
    });
    assert!(app.log().lines().all(|line| line.len() < 1_000));
}

#[test]
fn a_gates_denial_is_no_failure_whatever_its_status() {
    let gate = "gate = { header = \"x-forwarded-for\", deny_status = 403 }";
    let (app, _redis, _project) = with_config(&policy("edge", &[(0, 60)], gate));
    app.get("/gate/edge").status(403);
    assert!(!app.log().contains("a request was refused"));
}
