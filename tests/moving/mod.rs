//! Packed actors, and moves from one placement to another.

mod actors;
mod advice;
mod faults;
mod moves;

use serde_json::{Value, json};

use crate::support::{Client, Project, day, layout};

const DAILY: &str = "daily = { zone = \"UTC\", keep_days = 9 }";
const LARGER: &str = "storage = \"packed\"\nexpected_records = 50_000";

/// A version of `t/r`.
fn version(number: u32, placement: &str) -> String {
    layout("t/r", number, &format!("{DAILY}\n{placement}"), &["n u32 sat", "likes u32 sat"])
}

fn add_version(project: &Project, number: u32, placement: &str) {
    project.write(&format!("migrations/r{number}.toml"), version(number, placement));
}

/// Gives each of the ids from 0 a count of 1, yesterday.
fn fill(app: &Client, count: u32) {
    let at = format!("{}T12:00:00Z", day(-1));
    for ids in Vec::from_iter(0..count).chunks(1_000) {
        let update = |id| json!({ "id": id, "incr": { "n": 1 }, "at": at });
        app.send(
            "POST",
            "/t/r:batchUpdate",
            json!({ "updates": Value::from_iter(ids.iter().map(update)) }),
        )
        .ok();
    }
}

fn export(project: &Project, layout: &str) -> Vec<Value> {
    let lines = project.run(&["export", layout]).ok();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
