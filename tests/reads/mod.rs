//! Reading across records: top lists, histories of many, and listings.

mod history;
mod lists;
mod ranking_faults;
mod ranking_model;
mod ranking_versions;
mod refusals;
mod top;

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Client, Project, Redis, Service, day, layout, until};

const DAILY: &str = "daily = { zone = \"UTC\", keep_days = 100 }";
const RANKED: &str = "n i32 sat ranked = true";

/// A top list counts every write that was acknowledged this long ago.
const RANKING_LAG: Duration = Duration::from_secs(2);

/// With one layout, `t/r`, which keeps 100 days.
fn project(url: &str, options: &str, fields: &[&str]) -> Project {
    day(0);
    Project::new(url).layouts(&[layout("t/r", 1, &format!("{DAILY}\n{options}"), fields)])
}

fn start(options: &str, fields: &[&str]) -> (Service, Redis, Project) {
    let redis = Redis::start();
    let project = project(&redis.url(), options, fields);
    (serve(&project), redis, project)
}

/// The rankings' first rebuild is over by then, and mends nothing that a test breaks.
fn serve(project: &Project) -> Service {
    let app = project.serve();
    until("the rankings are rebuilt", || app.get("/t/r:top?field=n").json["complete"] != false);
    app
}

/// An update that adds to `n` on the UTC day `offset` days from today.
pub fn adding(id: impl ToString, amount: i64, offset: i64) -> Value {
    let at = format!("{}T00:00:00Z", day(offset));
    json!({ "id": id.to_string(), "incr": { "n": amount }, "at": at })
}

#[track_caller]
pub fn update(client: &Client, updates: impl IntoIterator<Item = Value>) {
    for batch in Vec::from_iter(updates).chunks(1_000) {
        let reply = client.send("POST", "/t/r:batchUpdate", json!({ "updates": batch })).ok();
        let results = reply["results"].as_array().unwrap();
        assert!(results.iter().all(|result| result["status"] == 200), "{reply}");
    }
}

/// The query for the days from one offset to another.
fn days(from: i64, to: i64) -> String {
    format!("from={}&to={}", day(from), day(to))
}

/// The top list of `n` as text, such as `a=9 b=7`. It ends in `?` unless it is complete.
#[track_caller]
pub fn top(client: &Client, query: &str) -> String {
    let reply = client.get(&format!("/t/r:top?field=n&{query}")).ok();
    let records = reply["records"].as_array().unwrap().iter();
    let mut words: Vec<_> = records
        .map(|record| format!("{}={}", record["id"].as_str().unwrap(), record["value"]))
        .collect();
    if reply["complete"] != true {
        words.push("?".to_owned());
    }
    words.join(" ")
}

/// The list of the totals of `n` in Redis, best first, with each upper bound.
fn stored_list(redis: &Redis) -> Vec<(String, i64)> {
    let scored: Vec<(String, f64)> =
        redis.get(&["ZRANGE", "tb:t/r:top:0.0", "0", "-1", "WITHSCORES"]);
    scored.into_iter().map(|(member, score)| (member, -score as i64)).collect()
}

fn members(listed: &[(&str, i64)]) -> Vec<(String, i64)> {
    listed.iter().map(|&(member, bound)| (member.to_owned(), bound)).collect()
}
