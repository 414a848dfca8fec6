//! What callers see, route by route.

mod access;
mod actors;
mod addresses;
mod bad_input;
mod batches;
mod days;
mod fields;
mod gate;
mod idempotency;
mod limits;
mod masks;
mod operations;
mod origins;
mod request_log;
mod reset_headers;
mod routing;
mod sizes;
mod storage;

use crate::support::{Project, Redis, Service, layout};

const DAILY: &str = "daily = { zone = \"UTC\", keep_days = 3 }";

/// With the built-in layouts and config.
fn built_in() -> (Service, Redis) {
    let redis = Redis::start();
    (Project::new(&redis.url()).serve(), redis)
}

/// With one layout, `t/r`.
fn with_layout(options: &str, fields: &[&str]) -> (Service, Redis) {
    let redis = Redis::start();
    crate::support::day(0);
    (Project::new(&redis.url()).layouts(&[layout("t/r", 1, options, fields)]).serve(), redis)
}

/// The service goes on reading the config file, so the project has to outlive it.
fn with_config(config: &str) -> (Service, Redis, Project) {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).config(config);
    (project.serve(), redis, project)
}
