//! What `check`, `usage` and a dry run say of another placement.

use serde_json::{Value, json};

use super::{fill, version};
use crate::support::{KEYED, Project, Redis, layout};
use crate::votes;

/// The files that a command has printed.
fn files_in(printed: &str) -> Vec<String> {
    let parts = printed.split("run `tallybit migrate`:\n\n").skip(1);
    let file = |part: &str| {
        Vec::from_iter(part.lines().map_while(|line| line.strip_prefix("      "))).join("\n")
    };
    parts.map(file).collect()
}

#[test]
fn the_file_that_check_prints_changes_nothing_but_the_placement() {
    let odd = ["a i9 fail min = -3, max = 7, alert = false", "b u3 wrap len = 4"];
    let days =
        "total = false\ndaily = { zone = \"Asia/Tokyo\", keep_days = 2 }\nchanges = { keep = 5 }";
    let mut files = votes::files("");
    files.extend([
        layout("a/b", 1, days, &["old i9 fail min = -3, max = 7", "gone u8 sat"]),
        layout(
            "a/b",
            2,
            &format!("{days}\ndropped = [\"gone\"]"),
            &[&format!("{}, renamed_from = \"old\"", odd[0]), odd[1]],
        ),
        "layout = \"m/p\"\nversion = 1\nflags = [\"a\", \"b\"]\nretired = [\"a\"]".to_owned(),
        layout("x/expiring", 1, "ttl_seconds = 9", &odd),
    ]);
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&files);
    project.run(&["migrate"]).ok();
    let advised = files_in(&project.run(&["check"]).ok());
    assert_eq!(advised.len(), 5);
    for (number, file) in advised.iter().enumerate() {
        project.write(&format!("migrations/next{number}.toml"), file);
    }
    let plan = project.run(&["migrate", "--dry-run"]).ok();
    let differences: Vec<_> = plan.lines().filter(|line| line.contains("->")).collect();
    let is_placement = |line: &&str| line.contains("storage") || line.contains("expected_records");
    assert!(differences.len() == 10 && differences.iter().all(is_placement), "{plan}");
    assert_eq!(files_in(&project.run(&["check"]).ok()), [""; 0]);
}

#[test]
fn usage_estimates_the_saving_that_its_file_then_gives() {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[version(1, KEYED)]);
    fill(&project.serve(), 12_000);
    let line = |id: u32| {
        json!({ "id": id, "actors": { "likes": Vec::from_iter(0..4_000 / (id + 1)) } }).to_string()
    };
    project.write("in", Vec::from_iter((0..2_000).map(line)).join("\n"));
    project.run(&["import", "t/r", "in"]).ok();
    let usage = || {
        serde_json::from_str::<Value>(&project.run(&["usage", "--json"]).ok()).unwrap()["layouts"]["t/r"].take()
    };

    let before = usage();
    let file = files_in(&project.run(&["usage"]).ok()).remove(0);
    assert!(
        file.contains("expected_records = 20000")
            && before["saving"]["file"] == file.clone() + "\n"
    );
    project.write("migrations/2.toml", file);
    assert!(project.run(&["migrate", "--dry-run"]).ok().contains("during the move"));
    project.run(&["migrate"]).ok();
    let after = usage();
    // Redis's figure for a key leaves out the tables of keys and expiries.
    let ratio =
        before["saving"]["bytes_after"].as_f64().unwrap() / after["bytes"].as_f64().unwrap();
    assert!((0.75..1.75).contains(&ratio), "{before} became {after}");
    assert!(after["bytes"].as_u64() < before["saving"]["bytes_now"].as_u64().map(|now| now / 2));
    assert_eq!(after["saving"], Value::Null);
}
