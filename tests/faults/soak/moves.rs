//! Moves the soak's layouts from one placement to the next, for as long as it runs.
//!
//! `posts/stats` has most of the records, and moves first. Its `migrate` is killed twice before one is left
//! to finish. One instance sleeps through each round of moves.

use std::fmt::Write;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::Signal;
use serde_json::json;

use super::instances;
use crate::faults::rig::FIELDS;
use crate::support::{KEYED, Process, Project, Service, eventually};

const KILLS: usize = 2;
const MOVE_TIME_MAX: Duration = Duration::from_secs(20 * 60);
/// A run fails at once while a primary is down.
const RUNS_MAX: usize = 100;
const RERUN_PAUSE: Duration = Duration::from_secs(1);
const RECORDS_PER_FILE: u32 = 50_000;

pub struct Moves {
    /// One for each layout, so that a `migrate` starts with its move.
    projects: [Project; 3],
    sleeper: Service,
    /// Those that nobody writes to.
    records: u32,
    sleeper_writes: AtomicU32,
    posts_have_switched: AtomicBool,
}

impl Moves {
    pub fn start(redis_url: &str, flags: &[&str], records: u32) -> Self {
        let projects = instances::layouts(KEYED)
            .map(|layout| instances::project(redis_url, &[layout]).flags(flags));
        let project = &projects[0];
        for first in (0..records).step_by(RECORDS_PER_FILE as usize) {
            let mut lines = String::new();
            for id in first..records.min(first + RECORDS_PER_FILE) {
                writeln!(
                    lines,
                    "{}",
                    json!({ "id": format!("old{id}"), "values": { FIELDS[1]: 7 } })
                )
                .unwrap();
            }
            project.write("in", lines);
            project.run(&["import", "posts/stats", "in"]).ok();
        }
        Self {
            sleeper: project.serve_with(&instances::FLAGS),
            projects,
            records,
            sleeper_writes: AtomicU32::new(0),
            posts_have_switched: AtomicBool::new(false),
        }
    }

    /// Whether the first move of `posts/stats` has reached its switch.
    pub fn posts_have_switched(&self) -> bool {
        self.posts_have_switched.load(SeqCst)
    }

    pub fn wait_until_posts_have_switched(&self) {
        let started = Instant::now();
        while !self.posts_have_switched() {
            assert!(started.elapsed() < MOVE_TIME_MAX, "the move has not switched in time");
            sleep(RERUN_PAUSE);
        }
    }

    /// Returns once `events` has, and the move then under way has ended.
    pub fn meanwhile(&self, events: impl FnOnce()) {
        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut random = Rng::with_seed(1);
                for version in (2..).take_while(|_| !is_over.load(SeqCst)) {
                    self.move_to(version, &mut random);
                }
            });
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(events));
            is_over.store(true, SeqCst);
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        });
    }

    fn move_to(&self, version: u32, random: &mut Rng) {
        let packed = format!("storage = \"packed\"\nexpected_records = {}", self.records);
        let placement = if version.is_multiple_of(2) { &packed } else { KEYED };
        for (project, file) in self.projects.iter().zip(instances::layouts(placement)) {
            let file = file.replace("version = 1", &format!("version = {version}"));
            project.write(&format!("migrations/v{version}.toml"), file);
        }
        self.sleeper.process.signal(Signal::STOP);
        for _ in 0..KILLS {
            let mut migrate =
                Process::spawn(self.projects[0].command(&["migrate"]).stdout(Stdio::null()));
            sleep(Duration::from_millis(random.u64(..8_000)));
            migrate.kill();
        }
        for project in &self.projects {
            assert!((0..RUNS_MAX).any(|_| self.migrate(project)), "no `migrate` has finished");
        }
        self.sleeper.process.signal(Signal::CONT);

        let keyed = self.sleeper.with("idempotency-key", "k");
        let answer = |method, path: &str| {
            eventually("the sleeper answers", || {
                Some(keyed.call(method, path)).filter(|reply| reply.status < 500)
            })
        };
        answer("GET", &format!("/posts/old0/stats/{}", FIELDS[1]))
            .status(200)
            .has(json!({ "value": 7 }));
        answer("POST", &format!("/posts/new{version}/stats/{}:incr?by=7", FIELDS[1])).ok();
        self.sleeper_writes.fetch_add(1, SeqCst);
    }

    /// Prints what it says with the time since it started, and returns whether it has finished.
    fn migrate(&self, project: &Project) -> bool {
        sleep(RERUN_PAUSE);
        let (started, (reader, writer)) = (Instant::now(), std::io::pipe().unwrap());
        let mut process = Process::spawn(
            project.command(&["migrate"]).stdout(writer.try_clone().unwrap()).stderr(writer),
        );
        for line in BufReader::new(reader).lines() {
            let line = line.unwrap();
            println!("migrate, after {:3} s: {line}", started.elapsed().as_secs());
            // A run that finds the move made says only what it has upgraded.
            if line.starts_with("posts/stats: switched") || line.starts_with("  upgraded") {
                self.posts_have_switched.store(true, SeqCst);
            }
        }
        process.wait().success()
    }

    pub fn violations(&self) -> Vec<String> {
        let export = self.projects[0]
            .command(&["export", "posts/stats", "--format", "csv"])
            .output()
            .unwrap();
        let lines = String::from_utf8(export.stdout).unwrap();
        let count = |prefix| {
            lines.lines().filter(|line| line.starts_with(prefix) && line.contains(",0,7,0")).count()
        };
        let (found, expected) =
            (["old", "new"].map(count), [self.records, self.sleeper_writes.load(SeqCst)]);
        println!("moves: {}", expected[1]);
        let is_whole = found == expected.map(|count| count as usize);
        Vec::from_iter(
            (!is_whole).then(|| format!("{found:?} records have moved, and not {expected:?}")),
        )
    }
}
