//! Moving in from a Redis that is in use.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::{NAME, export, lines, rows, start};
use crate::faults::rig::Proxy;
use crate::manual::{blocks, page};
use crate::support::{Client, Process, Project, Redis, run, until};

const POSTS: usize = 20;
const WRITERS: usize = 4;
const USERS_PER_WRITER: usize = 100;

/// The application of the manual's page. Each writer is a server with users of its own.
struct Application<'a> {
    old: &'a Redis,
    new: &'a Client,
    /// For each writer, the last step of the page that it has taken.
    steps: [AtomicUsize; WRITERS],
    actions: [AtomicUsize; WRITERS],
    views: [AtomicU64; POSTS],
    has_stopped: AtomicBool,
}

impl Application<'_> {
    fn write(&self, writer: usize) {
        let mut random = fastrand::Rng::with_seed(writer as u64);
        let mut old = self.old.connect().unwrap();
        while !self.has_stopped.load(SeqCst) {
            let step = self.steps[writer].load(SeqCst);
            let post = random.usize(..POSTS);
            let user = format!("u{writer}-{}", random.usize(..USERS_PER_WRITER));
            let (command, method, from_step) =
                if random.bool() { ("SADD", "PUT", 2) } else { ("SREM", "DELETE", 1) };
            redis::cmd(command)
                .arg(format!("post:{post}:likers"))
                .arg(&user)
                .exec(&mut old)
                .unwrap();
            if step >= from_step {
                self.new.call(method, &format!("/posts/{post}/stats/likes/actors/{user}")).ok();
            }
            if step >= 2 {
                self.new.post(&format!("/posts/{post}/stats/views:incr")).ok();
            } else {
                redis::cmd("INCR").arg(format!("post:{post}:views")).exec(&mut old).unwrap();
            }
            self.views[post].fetch_add(1, SeqCst);
            self.actions[writer].fetch_add(1, SeqCst);
        }
    }

    /// Takes one writer at a time to `step`, with traffic between.
    fn deploy(&self, step: usize) {
        for (own_step, actions) in self.steps.iter().zip(&self.actions) {
            own_step.store(step, SeqCst);
            let before = actions.load(SeqCst);
            until("the writer has been busy", || actions.load(SeqCst) > before + 50);
        }
    }
}

/// Stops the writers even if the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn the_manuals_cut_over_leaves_both_systems_equal() {
    let (old, redis) = (Redis::start(), Redis::start());
    let project = Project::new(&redis.url());
    let app = project.serve();
    let application = Application {
        old: &old,
        new: &app,
        steps: Default::default(),
        actions: Default::default(),
        views: Default::default(),
        has_stopped: AtomicBool::new(false),
    };
    old.run(&["HSET", "post:1:info", "title", "Hello", "reshares", "9"]);
    let mut scripts = blocks(&page("docs/guides/move-in.md"), "sh");
    scripts.retain(|script| script.contains("--from-redis"));
    let program = format!("'{}' --redis {} ", env!("CARGO_BIN_EXE_tallybit"), redis.url());

    std::thread::scope(|scope| {
        let _stop = Stop(&application.has_stopped);
        for writer in 0..WRITERS {
            let application = &application;
            scope.spawn(move || application.write(writer));
        }
        until("the old system has many likes", || application.actions[0].load(SeqCst) > 3_000);
        application.deploy(1);
        application.deploy(2);
        for script in scripts {
            let script =
                script.replace("tallybit ", &program).replace("redis://localhost:6380", &old.url());
            run(Command::new("sh").args(["-ec", &script]).current_dir(project.path())).ok();
        }
    });

    let records = lines(&project.run(&["export", "posts/stats"]).ok());
    assert_eq!(records.len(), POSTS);
    assert_eq!(records[1]["values"]["reposts"], 9);
    for (post, record) in records.into_iter().enumerate() {
        let likers: BTreeSet<String> = old.get(&["SMEMBERS", &format!("post:{post}:likers")]);
        let actors: BTreeSet<String> =
            serde_json::from_value(record["actors"]["likes"].clone()).unwrap();
        assert_eq!(actors, likers, "post {post}");
        assert_eq!(record["values"]["likes"], likers.len());
        assert_eq!(record["values"]["views"], application.views[post].load(SeqCst));
    }
}

#[test]
fn an_unlike_just_before_the_imports_write_is_not_brought_back() {
    unlike_just_before_the_write(false);
}

#[test]
fn such_an_unlike_is_made_good_by_the_run_after_an_interrupted_one() {
    unlike_just_before_the_write(true);
}

fn unlike_just_before_the_write(is_interrupted: bool) {
    let ((_redis, project), old) = (start(""), Redis::start());
    old.run(&["SADD", "p:1", "ann", "bo"]);
    let proxy = Proxy::before(&old);
    proxy.hold_replies_from("SISMEMBER");
    let words = ["import", NAME, "--from-redis", &proxy.url(), "--match", "p:*", "--actors", "c"];
    let mut import =
        Process::spawn(project.command(&words).stdout(Stdio::null()).stderr(Stdio::null()));
    until("the import has asked for both members", || {
        old.get::<String>(&["INFO", "commandstats"]).contains("sismember:calls=2,")
    });
    old.run(&["SREM", "p:1", "bo"]);
    if is_interrupted {
        old.run(&["ACL", "SETUSER", "default", "-type"]);
    }
    proxy.release();

    assert_eq!(import.wait().success(), !is_interrupted);
    if is_interrupted {
        assert_eq!(rows(&project), ["1,0,0,2"]);
        old.run(&["ACL", "SETUSER", "default", "+type"]);
        project.run(&words).ok();
    }
    assert_eq!(rows(&project), ["1,0,0,1"]);
    assert_eq!(lines(&export(&project, &[]))[0]["actors"], json!({ "c": ["ann"] }));
}
