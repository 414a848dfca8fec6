//! Loads a folder of `tests/fixtures`, whose README says how it was written.

use serde_json::{Value, json};

use crate::support::{Project, Redis, Service, WallClock};

pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

/// Half an hour after the last write, so that no key has expired.
const NOW: &str = "2026-03-12T12:30:00Z";

pub struct Fixture {
    pub app: Service,
    pub project: Project,
    pub redis: Redis,
    pub clock: WallClock,
}

impl Fixture {
    /// Format 1.
    pub fn open() -> Self {
        Self::load(FOLDER, NOW, &[])
    }

    /// Serves the folder's data on a clock that is set to `now`. The flags are for every command.
    pub fn load(folder: &str, now: &str, flags: &[&str]) -> Self {
        let clock = WallClock::at(now);
        let redis = Redis::on_clock(&clock);
        let mut connection = redis.connect().unwrap();
        let keys = std::fs::read_to_string(format!("{folder}/keys.txt")).unwrap();
        for line in keys.lines() {
            restore(line, &mut connection);
        }
        assert_eq!(redis.get::<usize>(&["DBSIZE"]), keys.lines().count());

        let project = Project::new(&redis.url())
            .flags(&["--migrations", &format!("{folder}/migrations")])
            .flags(&["--config", &format!("{folder}/tallybit.toml")])
            .flags(flags)
            .on_clock(&clock);
        Self { app: project.serve(), project, redis, clock }
    }

    #[track_caller]
    pub fn values(&self, record: &str) -> Value {
        self.app.get(record).status(200).has(json!({ "exists": true })).into_json()["values"].take()
    }

    /// A record's values on each of the three days on which format 1 was written.
    #[track_caller]
    pub fn history(&self, record: &str) -> Value {
        let reply = self.app.get(&format!("{record}:history?from=2026-03-10&to=2026-03-12")).ok();
        reply["days"].as_array().unwrap().iter().map(|day| day["values"].clone()).collect()
    }

    /// Sorted.
    #[track_caller]
    pub fn audience(&self, expression: Value) -> Vec<String> {
        let mut page = self.app.send("POST", "/audiences:list", json!({ "of": expression })).ok();
        let mut actors: Vec<String> = serde_json::from_value(page["actors"].take()).unwrap();
        actors.sort();
        actors
    }
}

/// The named members of each object in a list.
pub fn columns(list: &Value, names: &[&str]) -> Value {
    let row = |object: &Value| names.iter().map(|name| object[name].clone()).collect::<Value>();
    list.as_array().unwrap().iter().map(row).collect()
}

fn restore(line: &str, connection: &mut redis::Connection) {
    let words: Vec<_> = line.split(' ').collect();
    let [kind, key, expiry, arguments @ ..] = words.as_slice() else { panic!("{line}") };
    let command = match *kind {
        "string" => "SET",
        "hash" => "HSET",
        "list" => "RPUSH",
        "set" => "SADD",
        "zset" => "ZADD",
        _ => panic!("{line}"),
    };
    let arguments: Vec<_> = arguments.iter().map(|word| decode(word)).collect();
    redis::cmd(command).arg(key).arg(arguments).exec(connection).unwrap();
    if *expiry != "-1" {
        redis::cmd("PEXPIREAT").arg(key).arg(expiry).exec(connection).unwrap();
    }
}

fn decode(word: &str) -> Vec<u8> {
    match word.strip_prefix("0x") {
        Some(digits) => hex::decode(digits).unwrap(),
        None => word.into(),
    }
}
