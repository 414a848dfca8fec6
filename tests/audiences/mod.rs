//! Marks, the questions asked of them, and `erase`.

mod days;
mod erase;
mod faults;
mod marks;
mod model;
mod names;
mod questions;
mod refusals;
mod storage;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Client, Project, Redis, Reply, Service, day};

fn start() -> (Redis, Project, Service) {
    let redis = Redis::start();
    let project = Project::new(&redis.url());
    let service = project.serve_with(&["--timeout-ms", "20000", "--query-timeout-ms", "50000"]);
    (redis, project, service)
}

/// The first moment of the UTC day `offset` days from today.
fn midnight(offset: i64) -> String {
    format!("{}T00:00:00Z", day(offset))
}

/// Marks `actors` on the UTC day `offset` days from today.
#[track_caller]
fn mark(client: &Client, event: &str, offset: i64, actors: impl IntoIterator<Item: ToString>) {
    let at = midnight(offset);
    let one = |actor: String| json!({ "event": event, "actor": actor, "at": at });
    let marks: Vec<_> = actors.into_iter().map(|actor| one(actor.to_string())).collect();
    for batch in marks.chunks(1_000) {
        let reply = client.send("POST", "/events:batchMark", json!({ "marks": batch }));
        assert_eq!(reply.ok(), json!({ "count": batch.len() }));
    }
}

/// The expression for `event` on the days from one offset to another.
fn on(event: &str, from: i64, to: i64) -> Value {
    json!({ "event": event, "from": day(from), "to": day(to) })
}

fn ask(client: &Client, question: &str, body: Value) -> Reply {
    client.send("POST", &format!("/audiences:{question}"), body)
}

#[track_caller]
fn count(client: &Client, of: Value) -> usize {
    ask(client, "count", json!({ "of": of })).ok()["count"].as_u64().unwrap() as usize
}

/// Every page's actors, sorted, with any repeats left in.
#[track_caller]
fn list(client: &Client, of: Value) -> Vec<String> {
    let (mut query, mut actors) = (json!({ "of": of }), Vec::new());
    loop {
        let mut page = ask(client, "list", query.clone()).ok();
        actors.extend(serde_json::from_value::<Vec<String>>(page["actors"].take()).unwrap());
        query["cursor"] = page["cursor"].take();
        if query["cursor"].is_null() {
            actors.sort();
            return actors;
        }
    }
}

/// Actors of the partition whose keys start with `tb:aud:{0}`.
fn in_first_partition() -> impl Iterator<Item = String> {
    (0..).map(|number| format!("p{number}")).filter(|actor| Sha256::digest(actor)[0] < 16)
}

/// Leaves that partition as erasing many actors would, with three offsets left in its first chunk.
fn nearly_fill_first_chunk(redis: &Redis) {
    let erased = (1 << 18) - 3;
    let fill = "for _ = 1, ARGV[1] do redis.call('RPUSH', KEYS[1], '') end";
    redis.run(&["EVAL", fill, "1", "tb:aud:{0}:actors", &erased.to_string()]);
    redis.run(&["SETBIT", "tb:aud:{0}:all:0", &(erased - 1).to_string(), "0"]);
}

/// Every key with its serialized value.
fn dump(redis: &Redis) -> Vec<(String, Vec<u8>)> {
    redis.keys("*").into_iter().map(|key| (key.clone(), redis.get(&["DUMP", &key]))).collect()
}
