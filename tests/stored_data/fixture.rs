//! Loads `tests/fixtures/format-1`, whose README says how it was written.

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
    pub fn open() -> Self {
        let clock = WallClock::at(NOW);
        let redis = Redis::on_clock(&clock);
        let mut connection = redis.connect().unwrap();
        let keys = std::fs::read_to_string(format!("{FOLDER}/keys.txt")).unwrap();
        for line in keys.lines() {
            restore(line, &mut connection);
        }
        assert_eq!(redis.get::<usize>(&["DBSIZE"]), keys.lines().count());

        let project = Project::new(&redis.url())
            .flags(&["--migrations", &format!("{FOLDER}/migrations")])
            .flags(&["--config", &format!("{FOLDER}/tallybit.toml")])
            .on_clock(&clock);
        Self { app: project.serve(), project, redis, clock }
    }

    #[track_caller]
    pub fn values(&self, record: &str) -> Value {
        self.app.get(record).status(200).has(json!({ "exists": true })).into_json()["values"].take()
    }

    /// A record's values on each of the three days on which the data was written.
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
