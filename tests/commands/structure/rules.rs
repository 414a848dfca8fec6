//! The rules. Each returns a sentence for every place that breaks it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::resolve::{Crate, Uses};

pub type Violations = BTreeSet<String>;

/// A room is a top-level module. It may use those that come after it.
const ROOMS: [&str; 14] = [
    "lib",
    "cli",
    "server",
    "config",
    "http",
    "grpc",
    "inbound",
    "service",
    "jobs",
    "store",
    "redis",
    "telemetry",
    "clock",
    "domain",
];

const PRINT_MACROS: [&str; 5] = ["print", "println", "eprint", "eprintln", "dbg"];

fn room_of(file: &str) -> &str {
    file.split(['/', '.']).next().unwrap()
}

fn rank_of(file: &str) -> Option<usize> {
    ROOMS.iter().position(|room| *room == room_of(file))
}

fn may_use(room: &str, dependency: &str) -> bool {
    // A family such as `hyper` and `hyper_util` shares one rule.
    match dependency.split('_').next().unwrap() {
        "redis" | "deadpool" => matches!(room, "store" | "redis"),
        "hyper" | "axum" | "utoipa" => {
            matches!(room, "cli" | "server" | "http" | "grpc" | "inbound")
        }
        "tonic" | "prost" => room == "grpc",
        "clap" | "indicatif" => room != "jobs",
        _ => true,
    }
}

pub fn upward_imports(library: &Crate) -> Violations {
    let mut violations = Violations::new();
    for (file, uses) in library.uses_by_file() {
        let Some(rank) = rank_of(file) else {
            violations.insert(format!("{file} is in no known room"));
            continue;
        };
        for used in uses.files.union(&uses.reexporters) {
            if rank_of(used).is_some_and(|used_rank| used_rank < rank) {
                violations.insert(format!("{file} uses {used}"));
            }
        }
    }
    violations
}

pub fn misplaced_crates(library: &Crate) -> Violations {
    let mut violations = Violations::new();
    for (file, uses) in library.uses_by_file() {
        for path in &uses.external {
            if !may_use(room_of(file), &path[0]) {
                violations.insert(format!("{file} uses the {} crate", path[0]));
            }
        }
    }
    violations
}

pub fn printing_jobs(library: &Crate) -> Violations {
    let mut violations = Violations::new();
    for (file, uses) in library.uses_by_file() {
        for name in PRINT_MACROS {
            if room_of(file) == "jobs" && uses.macros.contains(name) {
                violations.insert(format!("{file} calls {name}!"));
            }
        }
    }
    violations
}

pub fn clock_reads(library: &Crate) -> Violations {
    let now = ["Timestamp", "now"].map(String::from);
    let mut violations = Violations::new();
    for (file, uses) in library.uses_by_file() {
        if file != "clock.rs" && uses.external.iter().any(|path| path.ends_with(&now)) {
            violations.insert(format!("{file} calls Timestamp::now"));
        }
    }
    violations
}

/// Names the shortest cycle through each file that is in one.
pub fn cycles(library: &Crate) -> Violations {
    let graph = library.uses_by_file();
    let mut violations = Violations::new();
    for file in graph.keys() {
        let Some(mut cycle) = shortest_cycle(&graph, file) else { continue };
        // A cycle is found from each of its files, and has to read the same each time.
        let first = (0..cycle.len()).min_by_key(|&position| cycle[position]).unwrap();
        cycle.rotate_left(first);
        cycle.push(cycle[0]);
        violations.insert(cycle.join(" -> "));
    }
    violations
}

fn shortest_cycle<'a>(graph: &BTreeMap<&str, Uses<'a>>, start: &'a str) -> Option<Vec<&'a str>> {
    let mut seen = BTreeSet::from([start]);
    let mut routes = VecDeque::from([vec![start]]);
    while let Some(route) = routes.pop_front() {
        let last = route[route.len() - 1];
        for &next in &graph[last].files {
            if next == start && last != start {
                return Some(route);
            }
            if seen.insert(next) {
                routes.push_back([route.as_slice(), &[next]].concat());
            }
        }
    }
    None
}
