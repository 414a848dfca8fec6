//! A consumer of a layout's feed, which keeps a copy of the records as the manual says to.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Client, Project};

const PAGES_MAX: usize = 3;

/// Each record's `values`, or a mask's `flags`, by its id.
pub type Records = BTreeMap<String, Value>;

pub struct Follower {
    layout: String,
    /// `None` while it has to start again.
    cursor: Option<String>,
    pub copy: Records,
    /// How often it has been told to start again.
    pub restarts: u32,
}

impl Follower {
    pub fn new(layout: &str) -> Self {
        Self { layout: layout.to_owned(), cursor: None, copy: Records::new(), restarts: 0 }
    }

    /// Reads the feed until a page is empty. `None` if the service could not answer, or if changes
    /// keep coming. That loses nothing.
    pub fn catch_up(&mut self, client: &Client) -> Option<()> {
        for _ in 0..PAGES_MAX {
            if self.cursor.is_none() {
                self.start(client)?;
            }
            let path = format!("changes?limit=1000&cursor={}", self.cursor.as_ref()?);
            let page = self.ask(client, &path)?;
            self.cursor = page["cursor"].as_str().map(str::to_owned);
            let changes = page["changes"].as_array().unwrap();
            for change in changes {
                let (id, contents) = id_and_contents(change);
                match change["exists"].as_bool().unwrap() {
                    true => self.copy.insert(id, contents),
                    false => self.copy.remove(&id),
                };
            }
            if changes.is_empty() {
                return Some(());
            }
        }
        None
    }

    /// The layout's totals or masks, as `tallybit export` gives them.
    pub fn export(&self, project: &Project) -> Records {
        let rows = project.run(&["export", &self.layout]).ok();
        let rows = rows.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let totals = rows.filter(|row| row.get("id").is_some() && row.get("day").is_none());
        totals.map(|row| id_and_contents(&row)).collect()
    }

    fn start(&mut self, client: &Client) -> Option<()> {
        let start = self.ask(client, "changes")?;
        self.copy.clear();
        let mut path = "list?limit=1000".to_owned();
        loop {
            let page = self.ask(client, &path)?;
            self.copy.extend(page["records"].as_array().unwrap().iter().map(id_and_contents));
            let Some(next) = page["cursor"].as_str() else { break };
            path = format!("list?limit=1000&cursor={next}");
        }
        self.cursor = start["cursor"].as_str().map(str::to_owned);
        Some(())
    }

    fn ask(&mut self, client: &Client, verb_and_query: &str) -> Option<Value> {
        let reply = client.get(&format!("/{}:{verb_and_query}", self.layout));
        match reply.status {
            503 => None,
            410 => {
                self.cursor = None;
                self.restarts += 1;
                None
            }
            _ => Some(reply.ok()),
        }
    }
}

fn id_and_contents(record: &Value) -> (String, Value) {
    let contents = record.get("values").unwrap_or(&record["flags"]);
    (record["id"].as_str().unwrap().to_owned(), contents.clone())
}
