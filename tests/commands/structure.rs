//! Holds the map in `src/lib.rs`: which code may use which.
//!
//! The rules look for words in the source, so a path into another room has to begin with `crate::`.

use std::fs;
use std::path::Path;

use walkdir::WalkDir;

/// Each room may use those after it, and the files at the top of `src/`.
const ROOMS: [&str; 10] = [
    "cli",
    "server",
    "jobs",
    "envoy",
    "limits",
    "audiences",
    "records",
    "layouts",
    "http",
    "redis",
];
/// Inside a feature, each layer may use those after it.
const LAYERS: [&str; 3] = ["routes", "service", "store"];

/// Fails if a file of `src/` has a word that `forbidden_in` gives for its path. Comments do not count.
#[track_caller]
fn forbid(forbidden_in: impl Fn(&[&str]) -> Vec<String>) {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut ruled_files = 0;
    let mut violations = Vec::new();
    for entry in WalkDir::new(&src).into_iter().map(Result::unwrap) {
        let name = entry.path().strip_prefix(&src).unwrap().to_str().unwrap();
        let Some(module) = name.strip_suffix(".rs") else { continue };
        let forbidden = forbidden_in(&Vec::from_iter(module.split('/')));
        ruled_files += usize::from(!forbidden.is_empty());
        let source = fs::read_to_string(entry.path()).unwrap();
        for line in source.lines().filter(|line| !line.trim_start().starts_with("//")) {
            if forbidden.iter().any(|word| line.contains(word)) {
                violations.push(format!("{name}: {}", line.trim()));
            }
        }
    }
    assert!(ruled_files > 0, "the rule applies to no file");
    assert!(violations.is_empty(), "\n{}", violations.join("\n"));
}

fn words_if(applies: bool, words: &[&str]) -> Vec<String> {
    words.iter().filter(|_| applies).map(|word| word.to_string()).collect()
}

#[test]
fn imports_run_down_the_list_of_rooms() {
    forbid(|path| {
        let rank = ROOMS.iter().position(|room| *room == path[0]);
        assert!(rank.is_some() || path.len() == 1, "{} is no known room", path[0]);
        let above = ROOMS[..rank.unwrap_or(ROOMS.len())].iter();
        // These spellings would hide a room from this test.
        let hidden = ["crate::{".to_owned(), "super::super".to_owned()];
        above.map(|room| format!("crate::{room}")).chain(hidden).collect()
    });
}

#[test]
fn inside_a_feature_imports_run_from_routes_to_the_store() {
    forbid(|path| {
        let [room, layer, ..] = path else { return Vec::new() };
        if !["records", "limits", "audiences"].contains(room) {
            return Vec::new();
        }
        let rank = LAYERS.iter().position(|name| name == layer).unwrap_or(LAYERS.len() - 1);
        let paths = |layer| [format!("crate::{room}::{layer}"), format!("super::{layer}")];
        LAYERS[..rank].iter().flat_map(paths).collect()
    });
}

#[test]
fn what_works_on_redis_knows_nothing_of_http() {
    forbid(|path| {
        let works_on_redis = path.iter().any(|name| ["redis", "store", "jobs"].contains(name));
        words_if(works_on_redis, &["axum::", "crate::http", "tonic::"])
    });
}

#[test]
fn jobs_do_not_print() {
    forbid(|path| words_if(path[0] == "jobs", &["print!", "println!", "clap::", "indicatif::"]));
}

#[test]
fn only_the_clock_reads_the_time_of_day() {
    forbid(|path| words_if(path != ["clock"], &["Timestamp::now", "SystemTime::now"]));
}
