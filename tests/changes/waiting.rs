//! Requests that wait for a change.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread::scope;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Cursor, start};
use crate::faults::rig::statistic;
use crate::support::{Client, until};

const READERS_MAX: usize = 1_000;

/// Sends the request, and leaves its reply unread.
fn begin_waiting(client: &Client, Cursor(cursor): &Cursor) -> TcpStream {
    let mut stream = TcpStream::connect(&client.address).unwrap();
    let headers = "Host: localhost\r\nConnection: close";
    write!(
        stream,
        "GET /t/r:changes?wait=30&limit=1000&cursor={cursor} HTTP/1.1\r\n{headers}\r\n\r\n"
    )
    .unwrap();
    stream
}

fn reply_of(mut stream: TcpStream) -> String {
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn a_wait_ends_with_a_change_through_another_instance_or_else_with_its_time() {
    let (app, _redis, project) = start("");
    let other = project.serve();
    let mut cursor = Cursor::now(&app);
    let started = Instant::now();
    assert_eq!(cursor.page(&app, "wait=1").len(), 0);
    assert!(started.elapsed() >= Duration::from_secs(1));

    scope(|scope| {
        let waiting = scope.spawn(|| cursor.page(&app, "wait=30"));
        // By then the wait itself has to keep the instance looking.
        std::thread::sleep(Duration::from_secs(4));
        other.post("/t/a/r/n:incr").ok();
        assert_eq!(waiting.join().unwrap()[0]["id"], "a");
    });
    assert!(started.elapsed() < Duration::from_secs(30));
    let route = [("route", "record_changes")];
    let busy = app.metric("tallybit_http_request_duration_seconds_sum", &route).unwrap();
    assert!(busy < started.elapsed().as_secs_f64() - 3., "a wait counts as slowness");
}

#[test]
fn waiting_readers_are_bounded_hold_no_connection_to_redis_and_all_hear_of_a_change() {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let raised = rustix::process::Rlimit { current: limit.maximum.or(limit.current), ..limit };
    rustix::process::setrlimit(rustix::process::Resource::Nofile, raised).unwrap();
    let (app, redis, _project) = start("");
    let cursor = Cursor::now(&app);
    let waiting: Vec<_> = (0..=READERS_MAX).map(|_| begin_waiting(&app, &cursor)).collect();
    until("one is refused", || {
        app.metric("tallybit_http_requests_total", &[("status", "503")]) == Some(1.)
    });
    cursor.ask(&app, "").problem(503, "overloaded").naming("following feeds");
    assert!(statistic(&redis, "connected_clients:") < 30);

    app.post("/t/a/r/n:incr").ok();
    let replies = waiting.into_iter().map(reply_of);
    assert_eq!(replies.filter(|reply| reply.contains(r#"[{"id":"a","#)).count(), READERS_MAX);
}

#[test]
fn a_drain_answers_those_who_wait() {
    let (mut app, redis, _project) = start("");
    let cursor = Cursor::now(&app);
    redis.run(&["CONFIG", "RESETSTAT"]);
    let waiting = begin_waiting(&app, &cursor);
    until("the request has read the feed", || statistic(&redis, "cmdstat_zrange:calls=") > 9);
    assert!(app.stop().success());
    let reply = reply_of(waiting);
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    assert!(reply.ends_with(&json!({ "changes": [], "cursor": cursor.0 }).to_string()), "{reply}");
}
