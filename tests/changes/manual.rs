//! Runs the programs of two guides, `follow-changes.md` and `live-count.md`, as they are written.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::faults::rig::{durable_redis, persist};
use crate::manual::{blocks, page};
use crate::support::{Client, Process, Project, Redis, day, eventually, free_port, run, until};

const TABLES: &str = "import sqlite3; db = sqlite3.connect('videos.db'); \
    print(*sorted(db.execute('SELECT * FROM videos')), *sorted(db.execute('SELECT * FROM video_days')))";

fn project(redis: &Redis) -> Project {
    Project::new(&redis.url()).layouts(&blocks(&page("docs/guides/follow-changes.md"), "toml"))
}

fn python(project: &Project, program: &str) -> Command {
    let mut python = Command::new("python3");
    python.args(["-c", program]).current_dir(project.path()).env("NO_PROXY", "*");
    python
}

fn program(name: &str, app: &Client) -> String {
    blocks(&page(name), "python")[0].replace("localhost:8080", &app.address)
}

#[test]
fn the_sql_tables_follow_writes_through_a_stop_of_the_program_and_a_restart_of_redis() {
    let mut redis = durable_redis();
    let project = project(&redis);
    let app = project.serve();
    let (yesterday, today) = (day(-1), day(0));
    let start =
        || Process::spawn(&mut python(&project, &program("docs/guides/follow-changes.md", &app)));
    let assert_tables = |rows: String| {
        until(&rows, || run(&mut python(&project, TABLES)).stdout.trim() == rows);
    };
    let body = json!({ "by": 5, "at": format!("{yesterday}T12:00:00Z") });
    app.send("POST", "/videos/a/stats/plays:incr", &body).ok();
    let sync = start();
    assert_tables(format!("('a', 5, 0) ('a', '{yesterday}', 5)"));

    app.post("/videos/a/stats/plays:incr").ok();
    app.post("/videos/b/stats/likes:incr").ok();
    assert_tables(format!("('a', 6, 0) ('b', 0, 1) ('a', '{yesterday}', 5) ('a', '{today}', 1)"));

    drop(sync);
    app.call("DELETE", "/videos/a/stats").ok();
    app.post("/videos/a/stats/plays:incr?by=2").ok();
    app.call("DELETE", "/videos/b/stats").ok();
    let sync = start();
    assert_tables(format!("('a', 2, 0) ('a', '{today}', 2)"));

    drop(sync);
    app.call("DELETE", "/videos/a/stats").ok();
    redis.restart();
    until("Redis is back", || app.get("/videos/c/stats").status == 200);
    persist(&app, "POST", "/videos/c/stats/plays:incr").ok();
    let _sync = start();
    assert_tables(format!("('c', 1, 0) ('c', '{today}', 1)"));
}

#[test]
fn the_relay_pushes_the_count_of_the_video_that_a_page_watches() {
    let redis = Redis::start();
    let project = project(&redis);
    let app = project.serve();
    app.post("/videos/7/stats/likes:incr").ok();
    let port = free_port();
    let relay = program("docs/guides/live-count.md", &app).replace("8090", &port.to_string());
    let _relay = Process::spawn(python(&project, &relay).stderr(std::process::Stdio::null()));

    let mut stream =
        eventually("the relay listens", || TcpStream::connect(("127.0.0.1", port)).ok());
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.write_all(b"GET /7 HTTP/1.1\r\n\r\n").unwrap();
    let lines = BufReader::new(stream).lines().map(Result::unwrap);
    let mut counts = lines.filter_map(|line| line.strip_prefix("data: ")?.parse::<u32>().ok());
    assert_eq!(counts.next(), Some(1));
    for expected in 2..=4 {
        app.post("/videos/8/stats/likes:incr?by=100").ok();
        app.post("/videos/7/stats/likes:incr").ok();
        assert_eq!(counts.find(|&count| count != expected - 1), Some(expected));
    }
}
