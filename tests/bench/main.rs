//! The benchmark. It prints Markdown, and `scripts/bench` runs it.
//!
//! Arguments name the sections to run; with none, all of them run.

mod audiences;
mod bounds;
mod draining;
mod envoy;
mod journal;
mod memory;
mod metering;
mod reads;
mod slow_log;
mod speed;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../support/mod.rs"]
mod support;
mod transfer;
mod votes;

use std::time::Instant;

use support::Redis;

const SECTIONS: [(&str, fn()); 12] = [
    ("speed", speed::run),
    ("memory", memory::run),
    ("memory-likers", memory::likers::run),
    ("moving", memory::moving::run),
    ("transfer", transfer::run),
    ("reads", reads::run),
    ("journal", journal::run),
    ("votes", votes::run),
    ("metering", metering::run),
    ("envoy", envoy::run),
    ("audiences", audiences::run),
    ("bounds", bounds::run),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let names = SECTIONS.map(|(name, _)| name);
    assert!(wanted.iter().all(|name| names.contains(&&**name)), "the sections are {names:?}");
    for (name, run) in SECTIONS {
        if wanted.is_empty() || wanted.iter().any(|wanted| name.starts_with(wanted)) {
            println!("\n## {name}\n");
            run();
        }
    }
}

/// One number from Redis's `INFO`, such as `used_memory`.
fn info(redis: &Redis, name: &str) -> f64 {
    redis.get::<redis::InfoDict>(&["INFO"]).get(name).unwrap()
}

/// The most memory that a running process has had resident, in MB. `None` once it has ended.
fn peak_megabytes(pid: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with("VmHWM:"))?;
    Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1_000.)
}

/// How a figure stands to its target, for a table's last column.
fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "**missed**" }
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1_000.
}

/// Deletes the keys, and returns the bytes that Redis got back. `MEMORY USAGE` leaves some out.
fn freed(redis: &Redis, patterns: &[&str]) -> f64 {
    let keys: Vec<_> = patterns.iter().flat_map(|pattern| redis.keys(pattern)).collect();
    redis.run(&["CONFIG", "SET", "lazyfree-lazy-user-del", "no", "latency-tracking", "no"]);
    let before = info(redis, "used_memory");
    redis.run(&std::iter::once("DEL").chain(keys.iter().map(String::as_str)).collect::<Vec<_>>());
    before - info(redis, "used_memory")
}
