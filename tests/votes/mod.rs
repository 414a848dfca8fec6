//! Choices, sums, views that count once, and parents.

mod choices;
mod faults;
mod model;
#[cfg(target_os = "linux")]
mod once;
mod parents;
mod refusals;
mod sums;
mod top;
mod transfer;
mod versions;

use std::fmt::Display;

use serde_json::{Value, json};

use crate::support::{Client, Project, Redis, Service, day, layout, until};

pub const DAILY: &str = "daily = { zone = \"UTC\", keep_days = 9 }";
const FIELDS: &str = r#"
  { name = "up", type = "u32", overflow = "sat", choice = "vote" },
  { name = "down", type = "u32", overflow = "sat", choice = "vote" },
  { name = "score", sum = { up = 1, down = -1 }, ranked = true },
  { name = "poll", type = "u2", overflow = "sat", len = 3, choice = "poll" },
  { name = "views", type = "u32", overflow = "sat" },
  { name = "reads", type = "u32", overflow = "sat", once = 60 },
  { name = "visitors", type = "u32", overflow = "sat", once = "day" },
"#;
const PARENTS: &str = r#"
[parents.author]
layout = "u/k"
adds = { karma = "score", views = "views" }

[parents.community]
layout = "c/t"
adds = { score = "score" }
ranked = true
"#;

/// A version of `t/r`, which has days.
fn child(version: u32, options: &str, fields: &str, parents: &str) -> String {
    format!(
        "layout = \"t/r\"\nversion = {version}\n{DAILY}\n{options}\nfields = [{fields}]\n{parents}"
    )
}

/// Posts in `t/r`, with their authors in `u/k` and their communities in `c/t`.
pub fn files(placement: &str) -> Vec<String> {
    // Authors have names, which cannot be dense.
    let of_authors = if placement.contains("dense") { "" } else { placement };
    vec![
        child(1, placement, FIELDS, PARENTS),
        layout(
            "u/k",
            1,
            &format!("{DAILY}\n{of_authors}"),
            &["karma i48 sat ranked = true", "views u40 sat"],
        ),
        layout("c/t", 1, DAILY, &["score i48 sat"]),
    ]
}

fn project(url: &str, placement: &str) -> Project {
    day(0);
    Project::new(url).layouts(&files(placement))
}

fn start(placement: &str) -> (Service, Redis, Project) {
    let redis = Redis::start();
    let project = project(&redis.url(), placement);
    (project.serve(), redis, project)
}

#[track_caller]
fn link(app: &Client, id: impl Display, parents: Value) {
    app.send("PUT", &format!("/t/{id}/r:parents"), parents).ok();
}

/// Adds to a field of a post, `offset` days from today.
#[track_caller]
fn add(app: &Client, id: impl Display, field: &str, by: i64, offset: i64) {
    let at = format!("{}T00:00:00Z", day(offset));
    app.send("POST", &format!("/t/{id}/r/{field}:incr"), json!({ "by": by, "at": at })).ok();
}

/// The total of a record such as `u/ana/k`, and then its last three days.
#[track_caller]
fn total_and_days(app: &Client, record: &str, field: &str) -> [i64; 4] {
    let total = app.get(&format!("/{record}")).ok();
    let days = app.get(&format!("/{record}:history?from={}", day(-2))).ok();
    let days = &days["days"];
    [&total, &days[0], &days[1], &days[2]].map(|part| part["values"][field].as_i64().unwrap())
}

#[track_caller]
fn assert_karma(app: &Client, author: &str, expected: [i64; 4]) {
    let karma = || total_and_days(app, &format!("u/{author}/k"), "karma");
    until(&format!("{author} has {expected:?}, from {:?}", karma()), || karma() == expected);
}

fn wait_until_drained(servers: &[Redis]) {
    let is_journal = |key: &String| !key.ends_with(":state");
    until("the journals are empty", || {
        servers.iter().all(|redis| !redis.keys("*:journal*").iter().any(is_journal))
    });
}

/// A top list of scores as `id=value` words, with a `?` if it is incomplete.
#[track_caller]
fn top(app: &Client, query: &str) -> String {
    let list = app.get(&format!("/t/r:top?field=score&{query}")).ok();
    let word = |record: &Value| format!("{}={}", record["id"].as_str().unwrap(), record["value"]);
    let mut words: Vec<_> = list["records"].as_array().unwrap().iter().map(word).collect();
    words.extend((list["complete"] == false).then(|| "?".to_owned()));
    words.join(" ")
}

/// Every list on the way must be `expected`, or say that it is incomplete.
#[track_caller]
fn assert_top(app: &Client, query: &str, expected: &str) {
    until(&format!("the list is {expected}"), || {
        let list = top(app, query);
        assert!(list.ends_with('?') || list == expected, "{list}, and not {expected}");
        list == expected
    });
}
