//! Three instances of the service: one whose clock is behind Redis's, one whose clock is ahead, and
//! one that gets killed.

use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use jiff::{SignedDuration, Timestamp};

use super::{clips, quotas};
use crate::faults::rig::FIELDS;
use crate::support::{Client, Project, Service, WallClock, layout, run};

/// An idempotency key has to outlast the steps of the clock, which skip most of a day each.
pub const FLAGS: [&str; 4] = ["--timeout-ms", "2000", "--idempotency-seconds", "259200"];

pub const FOLLOWED: &str = "changes = { keep = 100_000 }";

pub struct Instances {
    behind: Instance,
    ahead: Instance,
    victim: Mutex<Instance>,
}

struct Instance {
    service: Service,
    clock: WallClock,
    project: Project,
    flags: Vec<String>,
}

impl Instances {
    pub fn start(redis_url: &str, flags: &[&str], storage: &str, now: Timestamp) -> Self {
        let layouts = layouts(storage);
        Self {
            behind: Instance::start(redis_url, flags, &layouts, now),
            ahead: Instance::start(redis_url, flags, &layouts, now),
            victim: Instance::start(redis_url, flags, &layouts, now).into(),
        }
    }

    pub fn clients(&self) -> [&Client; 2] {
        [&self.behind.service, &self.ahead.service]
    }

    /// Its address changes with each restart.
    pub fn victim(&self) -> Client {
        self.victim.lock().unwrap().service.clone()
    }

    /// Kills the victim at once, and starts it again after `outage`.
    pub fn kill_victim(&self, outage: impl FnOnce()) {
        let victim = &mut *self.victim.lock().unwrap();
        victim.service.process.kill();
        outage();
        let flags = Vec::from_iter(victim.flags.iter().map(String::as_str));
        victim.service = victim.project.serve_with(&flags);
    }

    pub fn project(&self) -> &Project {
        &self.behind.project
    }

    pub fn set_clocks(&self, redis_time: Timestamp, skew: SignedDuration) {
        self.behind.clock.set(&(redis_time - skew).to_string());
        self.ahead.clock.set(&(redis_time + skew).to_string());
    }

    /// The resident memory of the larger of those that are not killed.
    pub fn resident_mib(&self) -> f64 {
        self.behind.resident_mib().max(self.ahead.resident_mib())
    }
}

impl Instance {
    fn start(redis_url: &str, flags: &[&str], layouts: &[String], now: Timestamp) -> Self {
        let clock = WallClock::at(&now.to_string());
        let project = project(redis_url, layouts).on_clock(&clock);
        let flags = [&FLAGS, flags].concat();
        let service = project.serve_with(&flags);
        Self { service, clock, project, flags: flags.into_iter().map(str::to_owned).collect() }
    }

    fn resident_mib(&self) -> f64 {
        let id = self.service.process.id().to_string();
        let kib = run(Command::new("ps").args(["-o", "rss=", "-p", &id])).ok();
        kib.trim().parse::<f64>().unwrap() / 1024.
    }
}

/// `SOAK_BINARY` names another build to run than the one that cargo made for the tests.
pub fn project(redis_url: &str, layouts: &[String]) -> Project {
    let project = Project::new(redis_url).layouts(layouts);
    match std::env::var_os("SOAK_BINARY") {
        Some(binary) => project.program(Path::new(&binary)),
        None => project,
    }
}

pub fn layouts(storage: &str) -> [String; 3] {
    [posts_layout(storage), quotas::quota_layout(storage), clips::clips_layout(storage)]
}

fn posts_layout(storage: &str) -> String {
    let fields = FIELDS.map(|name| format!("{name} u32 sat ranked = {}", name == FIELDS[0]));
    let options = format!("{storage}\n{FOLLOWED}\ndaily = {{ zone = \"UTC\", keep_days = 30 }}");
    layout("posts/stats", 1, &options, &fields)
}
