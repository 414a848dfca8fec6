//! What one caller can cost the others: Redis's slowest command for a request at each bound, and the
//! service's memory under the largest requests.

mod limits;
mod records;
mod service_memory;

use std::path::Path;

use crate::support::{Project, Redis, Service};
use crate::{median, slow_log, verdict};

const RUNS: usize = 7;
const SLOWEST_MS_MAX: f64 = 20.;

pub fn run() {
    service_memory::run();
    println!();
    println!("| Request | Slowest command, ms | In the worst run | Under {SLOWEST_MS_MAX} |");
    println!("|---|--:|--:|---|");
    records::run();
    limits::run();
}

/// An id of the greatest length, which takes three times as much in a key.
fn long_id(number: usize) -> String {
    format!("{number:%>200}")
}

/// The same, for a path.
fn long_id_in_path(number: usize) -> String {
    long_id(number).replace('%', "%25")
}

/// `BASELINE` names another build to measure instead.
fn project(redis: &Redis) -> Project {
    let project = Project::new(&redis.url());
    match std::env::var_os("BASELINE") {
        Some(path) => project.program(Path::new(&path)),
        None => project,
    }
}

fn serve(project: &Project, flags: &[&str]) -> Service {
    project.serve_with(&[&["--timeout-ms", "60000", "--query-timeout-ms", "60000"], flags].concat())
}

/// Prints the row of a request, which is given the number of its run.
fn measure(redis: &Redis, name: &str, mut request: impl FnMut(usize)) {
    slow_log::start(redis);
    slow_log::slowest(redis);
    let run = |number| {
        request(number);
        slow_log::slowest(redis)
    };
    print_row(name, &(0..RUNS).map(run).collect::<Vec<_>>());
    slow_log::stop(redis);
}

/// The slow log counts wall time, so the median is judged, and not a run in which Redis lost its core.
fn print_row(name: &str, runs_ms: &[f64]) {
    let typical = median(runs_ms.iter().copied());
    let worst = runs_ms.iter().copied().fold(0., f64::max);
    println!("| {name} | {typical:.1} | {worst:.1} | {} |", verdict(typical < SLOWEST_MS_MAX));
}
