//! A version adds a feed or a ranking, or takes the feed away, while others are at work.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::thread::scope;

use rustix::process::Signal;

use super::{Cursor, DAILY, start, top, version};
use crate::support::{Follower, Process, Project, Redis, layout, until};

const ROWS: u32 = 30_000;

fn plain_project(redis: &Redis) -> Project {
    Project::new(&redis.url()).layouts(&[layout("t/r", 1, DAILY, &["n i32 sat", "m u8 fail"])])
}

fn add_feed_and_ranking(project: &Project) {
    project.write("migrations/2.toml", version(2, 100_000, ""));
    project.run(&["migrate"]).ok();
}

#[test]
fn a_write_by_the_old_version_that_comes_too_late_ends_the_cursors_and_is_ranked() {
    let redis = Redis::start();
    let project = plain_project(&redis);
    let older = project.serve();
    // A request has found its layout by the time that the service asks for its body.
    let mut request = TcpStream::connect(&older.address).unwrap();
    let headers = "Host: localhost\r\nExpect: 100-continue\r\nContent-Length: 8";
    write!(request, "POST /t/late/r/n:incr HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    request.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    add_feed_and_ranking(&project);
    let newer = project.serve();
    let cursor = Cursor::now(&newer);

    request.write_all(br#"{"by":9}"#).unwrap();
    cursor.ask(&newer, "wait=30").problem(410, "cursor_expired");
    until("it is ranked", || top(&newer, "") == "late=9");
}

#[test]
fn an_import_that_is_under_way_takes_up_a_new_feed_and_ranking() {
    let redis = Redis::start();
    let project = plain_project(&redis);
    let rows: String = (10_001..=10_000 + ROWS).map(|id| format!("{id},{id}\n")).collect();
    project.write("totals.csv", format!("id,n\n{rows}"));
    let mut import = project.command(&["import", "t/r", "totals.csv"]);
    let mut import = Process::spawn(import.stdout(Stdio::null()).stderr(Stdio::null()));
    until("it writes", || redis.get::<u32>(&["DBSIZE"]) > 100);
    import.signal(Signal::STOP);
    assert!(redis.get::<u32>(&["DBSIZE"]) < ROWS - 5_000);
    add_feed_and_ranking(&project);
    let app = project.serve();
    let mut follower = Follower::new("t/r");
    follower.catch_up(&app).unwrap();

    import.signal(Signal::CONT);
    assert!(import.wait().success());
    until("the follower has caught up", || follower.catch_up(&app).is_some());
    assert_eq!(follower.copy.len() as u32, ROWS);
    until("they are ranked", || top(&app, "limit=1") == "40000=40000");
}

#[test]
fn a_wait_ends_when_a_version_takes_the_feed_away() {
    let (app, _redis, project) = start("");
    let cursor = Cursor::now(&app);
    scope(|scope| {
        let waiting = scope.spawn(|| cursor.ask(&app, "wait=30"));
        let unranked = layout("t/r", 2, DAILY, &["n i32 sat", "m u8 fail"]);
        project.write("migrations/2.toml", unranked);
        project.run(&["migrate"]).ok();
        assert!(matches!(waiting.join().unwrap().status, 400 | 503));
    });
}

#[test]
fn a_feed_that_a_version_adds_misses_no_write_of_an_older_instance() {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[version(1, 0, "")]);
    let older = project.serve();
    project.write("migrations/2.toml", version(2, 9, ""));
    let newer = project.serve();
    let mut cursor = Cursor::now(&newer);
    older.post("/t/a/r/m:incr").ok();
    assert_eq!(cursor.page(&newer, "wait=30")[0]["id"], "a");

    project.write("migrations/3.toml", version(3, 0, ""));
    project.run(&["migrate"]).ok();
    assert_eq!(redis.keys("*:feed:*"), [""; 0]);
    project.write("migrations/4.toml", version(4, 9, ""));
    cursor.ask(&project.serve(), "").problem(410, "cursor_expired").naming("without its feed");
}
