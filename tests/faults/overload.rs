//! Too many requests, slow callers, and the drain.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use super::rig::{Fault, INCREMENT, Retry, Traffic, VIEWS, persist};
use crate::support::{Client, Project, Redis, Service, in_parallel, until};

/// Stalls Redis until `count` increments wait for it and `meanwhile` has run. All must succeed.
fn with_waiting(count: usize, redis: &mut Redis, service: &Service, meanwhile: impl FnOnce()) {
    let client: &Client = service;
    std::thread::scope(|scope| {
        Fault::Stall.during(redis, || {
            scope.spawn(|| in_parallel(count, count, |_| client.post(INCREMENT).ok()));
            until("the increments wait", || {
                service.metric("tallybit_redis_queue_depth", &[]) == Some(count as f64)
            });
            meanwhile();
        });
    });
}

pub fn begin(client: &Client, start: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&client.address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    stream.write_all(start.as_bytes()).unwrap();
    stream
}

/// All that the service sends before it hangs up.
pub fn rest(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn beyond_max_pending_a_request_is_refused_without_waiting_for_redis() {
    let mut redis = Redis::start();
    let service =
        Project::new(&redis.url()).serve_with(&["--max-pending", "4", "--timeout-ms", "50000"]);
    with_waiting(4, &mut redis, &service, || {
        let reply = service.post(INCREMENT).problem(503, "overloaded");
        assert_eq!(reply.header("retry-after"), Some("1"));
    });
    service.get(VIEWS).status(200).has(json!({ "value": 4 }));
}

#[test]
fn each_workload_has_a_queue_of_its_own() {
    let mut redis = Redis::start();
    let service =
        Project::new(&redis.url()).serve_with(&["--max-pending", "1", "--timeout-ms", "50000"]);
    let client: &Client = &service;
    let workloads = [
        ("bulk_reads", "POST", "/posts/stats:batchGet", r#"{"ids":[1,2]}"#),
        ("reads", "GET", VIEWS, ""),
        ("writes", "POST", INCREMENT, ""),
        ("checks", "GET", "/users/1/permissions:check?all=read", ""),
    ];
    std::thread::scope(|scope| {
        Fault::Stall.during(&mut redis, || {
            for (workload, method, path, body) in workloads {
                scope.spawn(move || client.send(method, path, body).ok());
                until("the request waits", || {
                    service.metric("tallybit_redis_workload_depth", &[("workload", workload)])
                        == Some(1.)
                });
                client.send(method, path, body).problem(503, "overloaded");
            }
            client.post("/ratelimit/ann").problem(503, "overloaded");
        });
    });
}

#[test]
fn a_caller_who_never_finishes_the_headers_loses_the_seat_to_the_next() {
    let redis = Redis::start();
    let service = Project::new(&redis.url()).spawn(&[
        "--header-timeout-ms",
        "1000",
        "--max-connections",
        "1",
    ]);
    let slow = begin(&service, &format!("POST {INCREMENT} HTTP/1.1\r\nHost: a"));
    let next = begin(&service, "GET /healthz HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n");
    assert!(rest(next).starts_with("HTTP/1.1 200"));
    slow.set_nonblocking(true).unwrap();
    assert_eq!(rest(slow), "");
}

#[test]
fn a_body_that_never_ends_is_refused_at_the_deadline_and_counts_nothing() {
    let redis = Redis::start();
    let service = Project::new(&redis.url()).serve_with(&["--timeout-ms", "500"]);
    for framing in ["Content-Length: 20\r\n\r\n{}", "Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n"]
    {
        let reply =
            rest(begin(&service, &format!("POST {INCREMENT} HTTP/1.1\r\nHost: a\r\n{framing}")));
        assert!(reply.starts_with("HTTP/1.1 408") && reply.contains("request_timeout"), "{reply}");
    }
    persist(&service, "GET", VIEWS).status(200).has(json!({ "value": 0 }));
}

#[test]
fn unfinished_bodies_share_a_budget_that_they_give_back() {
    let redis = Redis::start();
    let service = Project::new(&redis.url()).serve_with(&["--timeout-ms", "50000"]);
    let padding = " ".repeat((1 << 20) - 2);
    let start =
        format!("POST {INCREMENT} HTTP/1.1\r\nHost: a\r\nContent-Length: 1048576\r\n\r\n{padding}");
    let hoarders: Vec<_> = (0..33).map(|_| begin(&service, &start)).collect();
    until("one is refused", || {
        hoarders.iter().any(|stream| {
            let mut status = [0; 12];
            stream.set_nonblocking(true).unwrap();
            stream.peek(&mut status).is_ok() && status == *b"HTTP/1.1 503"
        })
    });
    service.post(INCREMENT).status(200).has(json!({ "value": 1 }));
    let checks = vec![json!({ "id": "a".repeat(200) }); 16];
    service.send("POST", "/ratelimit", json!({ "checks": checks })).ok();
    drop(hoarders);
    until("the budget is back", || {
        service.send("POST", INCREMENT, format!("{padding}{{}}")).json["value"] == 2
    });
}

#[test]
fn a_drain_waits_for_the_requests_that_have_begun() {
    let mut redis = Redis::start();
    let mut service = Project::new(&redis.url()).serve();
    with_waiting(8, &mut redis, &service, || {
        service.process.signal(Signal::TERM);
        until("it takes no new connection", || TcpStream::connect(&service.address).is_err());
    });
    assert!(service.process.wait().success());
    Project::new(&redis.url()).serve().get(VIEWS).status(200).has(json!({ "value": 8 }));
}

#[test]
fn a_drain_under_load_answers_all_that_it_counted() {
    let redis = Redis::start();
    let traffic = Traffic::new(Retry::Never);
    let project = Project::new(&redis.url());
    for _ in 0..3 {
        let mut service = project.serve();
        traffic.until_the_end_of(&[&Client::clone(&service)], || {
            traffic.wait_for_progress();
            assert!(service.stop().success());
        });
    }
    let audit = traffic.audit(&project.serve());
    assert_eq!(audit.violations, [""; 0]);
    assert_eq!(audit.stored, traffic.counts().acknowledged);
}
