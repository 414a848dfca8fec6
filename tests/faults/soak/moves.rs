//! Moves the soak's layouts from one placement to the next, for as long as it runs.
//!
//! Each `migrate` is killed twice before one is left to finish, and one instance sleeps through each round of
//! moves. `posts/stats` has most of the records, and moves first.

use std::fmt::Write;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::Mutex;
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
const STAGE_TIME_MAX: Duration = Duration::from_secs(10 * 60);
/// A run fails at once while a primary is down.
const RUNS_MAX: usize = 100;
const RERUN_PAUSE: Duration = Duration::from_secs(1);
const RECORDS_PER_FILE: u32 = 50_000;

/// How far the first move of `posts/stats` has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Preparing,
    Copying { since: Instant },
    Switched,
}

pub struct Moves {
    /// One for each layout, so that a `migrate` starts with its move.
    projects: [Project; 3],
    sleeper: Service,
    /// Those that nobody writes to.
    pub records: u32,
    sleeper_writes: AtomicU32,
    stage: Mutex<Stage>,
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
            stage: Stage::Preparing.into(),
        }
    }

    pub fn stage(&self) -> Stage {
        *self.stage.lock().unwrap()
    }

    /// Waits for the stage that follows `stage`.
    pub fn stage_after(&self, stage: Stage) -> Stage {
        let started = Instant::now();
        while self.stage() == stage {
            assert!(started.elapsed() < STAGE_TIME_MAX, "the move is stuck at {stage:?}");
            sleep(Duration::from_millis(20));
        }
        self.stage()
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
        for project in &self.projects {
            for _ in 0..KILLS {
                let mut migrate =
                    Process::spawn(project.command(&["migrate"]).stdout(Stdio::null()));
                sleep(Duration::from_millis(random.u64(..8_000)));
                migrate.kill();
            }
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
            if line.ends_with("copying the records") {
                self.enter(Stage::Copying { since: Instant::now() });
            } else if line.contains("starts again") || line.starts_with("error") {
                self.enter(Stage::Preparing);
            } else if line.contains("switched") || line.starts_with("  upgraded") {
                // After a killed run has switched, the next says only what it has upgraded.
                self.enter(Stage::Switched);
            }
        }
        process.wait().success()
    }

    fn enter(&self, next: Stage) {
        let mut stage = self.stage.lock().unwrap();
        if *stage != Stage::Switched {
            *stage = next;
        }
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
