//! Runs one load once.

use std::process::Command;

use super::loads::{HOT_HIT, Load};
use crate::info;
use crate::support::{Process, Redis, run};

pub const SECONDS: f64 = 3.;
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/load.lua");

#[derive(Clone, Copy)]
pub struct Figures {
    pub rate: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    /// CPU microseconds a request.
    pub service: f64,
    pub redis: f64,
}

pub fn measure(load: &Load, address: &str, service: &Process, servers: &[Redis]) -> Figures {
    // So that each id stays within the default policy's limit.
    servers.iter().for_each(delete_limiters);
    let service_before = cpu_seconds(service);
    let redis_before = redis_cpu_seconds(servers);
    let printed = run(&mut command(load, address)).ok();
    let service_seconds = cpu_seconds(service) - service_before;
    let redis_seconds = redis_cpu_seconds(servers) - redis_before;

    let last_line = printed.lines().last().unwrap();
    let numbers: Vec<f64> = last_line.split('\t').map(|number| number.parse().unwrap()).collect();
    let [requests, microseconds, p50, p99, refused, broken] = numbers[..] else {
        panic!("{printed}")
    };
    // One id is soon over its limit, and the rest of that load is 429s.
    let may_be_refused = load.name == HOT_HIT.name;
    assert!(broken == 0. && (refused == 0. || may_be_refused), "{}: {printed}", load.name);
    Figures {
        rate: requests / microseconds * 1e6,
        p50_ms: p50 / 1e3,
        p99_ms: p99 / 1e3,
        service: service_seconds / requests * 1e6,
        redis: redis_seconds / requests * 1e6,
    }
}

fn delete_limiters(redis: &Redis) {
    let mut pipeline = redis::pipe();
    pipeline.cmd("PING");
    for key in redis.keys("*:rl:*") {
        pipeline.cmd("DEL").arg(key);
    }
    pipeline.exec(&mut redis.connect().unwrap()).unwrap();
}

fn command(load: &Load, address: &str) -> Command {
    let mut wrk = Command::new("wrk");
    wrk.args([
        "-t1",
        "-c",
        &load.connections.to_string(),
        "-d",
        &SECONDS.to_string(),
        "-s",
        SCRIPT,
    ]);
    wrk.arg(format!("http://{address}"));
    wrk.args(["--", load.method, load.path, &load.ids.to_string()]);
    wrk.args(load.batch.map(|size| size.to_string()));
    wrk
}

/// User and system time. `/proc` counts both in hundredths of a second.
pub fn cpu_seconds(process: &Process) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.).sum()
}

pub fn redis_cpu_seconds(servers: &[Redis]) -> f64 {
    servers.iter().map(|redis| info(redis, "used_cpu_sys") + info(redis, "used_cpu_user")).sum()
}
