//! The journal, and the feed of changes that it fills.

mod faults;
mod feed;
mod journal;
mod manual;
mod model;
mod versions;
mod waiting;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::reads::{adding, top, update};
use crate::support::{Client, Project, Redis, Reply, Service, day, layout};

const DAILY: &str = "daily = { zone = \"UTC\", keep_days = 9 }";
const FIELDS: [&str; 2] = ["n i32 sat ranked = true", "m u8 fail"];
const JOURNAL: &str = "tb:t/r:journal";

/// A version of `t/r`, which has days, and a feed unless `keep` is 0.
fn version(number: u32, keep: u32, options: &str) -> String {
    let feed = if keep > 0 { format!("changes = {{ keep = {keep} }}") } else { String::new() };
    layout("t/r", number, &format!("{DAILY}\n{feed}\n{options}"), &FIELDS)
}

fn project(url: &str, options: &str) -> Project {
    day(0);
    Project::new(url).layouts(&[version(1, 100_000, options)])
}

fn start(options: &str) -> (Service, Redis, Project) {
    let redis = Redis::start();
    let project = project(&redis.url(), options);
    (project.serve(), redis, project)
}

/// A place in the feed of `t/r`.
#[derive(Clone)]
struct Cursor(String);

impl Cursor {
    #[track_caller]
    fn now(client: &Client) -> Self {
        let reply = client.get("/t/r:changes").status(200).has(json!({ "changes": [] }));
        Self(reply.json["cursor"].as_str().unwrap().to_owned())
    }

    fn ask(&self, client: &Client, query: &str) -> Reply {
        client.get(&format!("/t/r:changes?cursor={}&{query}", self.0))
    }

    #[track_caller]
    fn page(&mut self, client: &Client, query: &str) -> Vec<Value> {
        let page = self.ask(client, query).ok();
        self.0 = page["cursor"].as_str().unwrap().to_owned();
        page["changes"].as_array().unwrap().clone()
    }

    /// The latest change of each id, up to the feed's end.
    #[track_caller]
    fn changes(&mut self, client: &Client) -> BTreeMap<String, Value> {
        let mut changes = BTreeMap::new();
        while let page = self.page(client, "limit=1000")
            && !page.is_empty()
        {
            let id = |change: &Value| change["id"].as_str().unwrap().to_owned();
            changes.extend(page.into_iter().map(|change| (id(&change), change)));
        }
        changes
    }

    #[track_caller]
    fn ids(&mut self, client: &Client) -> Vec<String> {
        self.changes(client).into_keys().collect()
    }
}
