//! Import and export.

mod adding;
mod adopting;
mod bad_input;
mod counting_actors;
mod csv;
mod cut_over;
mod other_tools;
mod replacing;
mod resaved;
mod round_trip;
mod skipping;
mod sums;

use serde_json::Value;

use crate::support::{Output, Project, Redis, layout};

/// The layout of most tests here.
const NAME: &str = "t/r";
const FIELDS: [&str; 3] = ["a u8 sat", "b i16 fail", "c u32 sat"];
const DAILY: &str = r#"daily = { zone = "UTC", keep_days = 5 }"#;

fn project(url: &str, options: &str, fields: &[&str]) -> Project {
    Project::new(url).layouts(&[layout(NAME, 1, options, fields)])
}

fn start(options: &str) -> (Redis, Project) {
    let redis = Redis::start();
    let project = project(&redis.url(), options, &FIELDS);
    (redis, project)
}

fn import(project: &Project, content: impl AsRef<[u8]>, flags: &[&str]) -> Output {
    project.write("in", content);
    project.run(&[&["import", NAME, "in"], flags].concat())
}

fn adopt(project: &Project, url: &str, pattern: &str, flags: &[&str]) -> Output {
    project.run(&[&["import", NAME, "--from-redis", url, "--match", pattern], flags].concat())
}

fn export(project: &Project, flags: &[&str]) -> String {
    project.run(&[&["export", NAME], flags].concat()).ok()
}

/// The rows of a CSV export, without its header.
fn rows(project: &Project) -> Vec<String> {
    export(project, &["--format", "csv"]).lines().skip(1).map(str::to_owned).collect()
}

fn lines(ndjson: &str) -> Vec<Value> {
    ndjson.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A CSV file with `cells` after each id from 1 to `count`.
fn table(header: &str, count: usize, cells: &str) -> String {
    let rows = (1..=count).map(|id| format!("{id},{cells}\n"));
    format!("{header}\n{}", rows.collect::<String>())
}
