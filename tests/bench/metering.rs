//! Reserve-and-settle pairs a second, and the bytes of an open reservation and of an idempotency key.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::support::{Client, Project, Redis, in_parallel, run as run_command};
use crate::{freed, info, median};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/pairs.lua");
const ROUNDS: usize = 5;
const RESERVATIONS: usize = 20_000;
const KEYED_REQUESTS: usize = 5_000;
const CONFIG: &str = r#"
[policies.requests]
windows = [{ limit = 1000, seconds = 600 }]

[policies.tokens]
windows = [{ limit = 1_000_000, seconds = 600 }, { limit = 5_000_000_000, period = "month" }]

[policies.streams]
concurrent = 100
"#;

pub fn run() {
    let (rate, redis_microseconds) = pairs();
    println!(
        "| Requests a minute, tokens a minute and a month, and a slot | Measured |\n|---|--:|"
    );
    println!("| Reserve-and-settle pairs a second | {rate:.0} |");
    println!("| Redis CPU for a pair, µs | {redis_microseconds:.0} |");
    let chat = ["requests", "tokens", "streams"];
    println!("| Bytes of an id's only open reservation | {:.0} |", bytes(&chat, 1));
    println!("| Bytes of each, with ten open | {:.0} |", bytes(&chat, 10));
    println!(
        "| The same two for a slot alone | {:.0}, {:.0} |",
        bytes(&chat[2..], 1),
        bytes(&chat[2..], 10)
    );
    print_key_bytes();
}

fn print_key_bytes() {
    println!("\n| An idempotency key on | Bytes |\n|---|--:|");
    let checks =
        ["requests", "tokens", "streams"].map(|policy| json!({ "id": "ID", "policy": policy }));
    for (name, path, body) in [
        ("An increment", "/posts/ID/stats/likes:incr", json!({})),
        ("A hit, with one window", "/ratelimit/ID?policy=requests", json!({})),
        ("A hit, with a sliding window and a month", "/ratelimit/ID?policy=tokens", json!({})),
        ("A charge, with the same", "/ratelimit/ID/charge?policy=tokens", json!({})),
        ("A reservation of three checks", "/_/reservations", json!({ "checks": checks })),
    ] {
        let send = |app: &Client, id: &str| {
            app.send("POST", &path.replace("ID", id), body.to_string().replace("ID", id)).ok();
        };
        println!("| {name} | {:.0} |", key_bytes(send));
    }
    let settle = |app: &Client, id: &str| {
        let held =
            Client::new(&app.address).reserve(&[json!({ "id": id, "policy": "tokens" })], 600);
        app.settle(&held.held(), &[9]).ok();
    };
    println!("| A settle | {:.0} |", key_bytes(settle));
}

/// What Redis gets back for each request when the markers are deleted. `send` makes one for an id.
fn key_bytes(send: impl Fn(&Client, &str) + Sync) -> f64 {
    let redis = Redis::start();
    let app = Project::new(&redis.url()).config(CONFIG).serve();
    in_parallel(8, KEYED_REQUESTS, |turn| {
        send(&app.with("idempotency-key", &turn.to_string()), &(1_000_000 + turn).to_string());
    });
    freed(&redis, &["*:k:*"]) / KEYED_REQUESTS as f64
}

/// The medians of the rate, and of Redis's CPU microseconds for a pair.
fn pairs() -> (f64, f64) {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).config(CONFIG);
    let app = project.serve();
    let settled = || {
        let labels = [("policy", "streams"), ("outcome", "settled")];
        app.metric("tallybit_reservations_total", &labels).unwrap()
    };
    let cpu_seconds = || info(&redis, "used_cpu_sys") + info(&redis, "used_cpu_user");

    let round = |_| {
        let (settled_before, cpu_before) = (settled(), cpu_seconds());
        let mut wrk = Command::new("wrk");
        wrk.args(["-t1", "-c64", "-d3", "-s", SCRIPT, &format!("http://{}", app.address)]);
        let printed = run_command(&mut wrk).ok();
        let (microseconds, refused) = printed.lines().last().unwrap().split_once('\t').unwrap();
        assert_eq!(refused, "0", "{printed}");
        let pairs = settled() - settled_before;
        (
            pairs / microseconds.parse::<f64>().unwrap() * 1e6,
            (cpu_seconds() - cpu_before) / pairs * 1e6,
        )
    };
    let (rates, costs): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
    (median(rates), median(costs))
}

/// What each reservation adds to Redis's memory, for ids whose windows exist already.
fn bytes(policies: &[&str], open_per_id: usize) -> f64 {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).config(CONFIG);
    let app = project.serve();
    let id_of = |turn| 1_000_000 + turn % (RESERVATIONS / open_per_id);
    in_parallel(8, RESERVATIONS / open_per_id, |turn| {
        // Slots have no window to charge.
        for policy in policies.iter().filter(|&&policy| policy != "streams") {
            app.post(&format!("/ratelimit/{}/charge?policy={policy}&cost=900", id_of(turn))).ok();
        }
    });

    let before = info(&redis, "used_memory");
    in_parallel(8, RESERVATIONS, |turn| {
        let check = |policy| json!({ "id": id_of(turn), "policy": policy, "cost": 9 });
        app.reserve(&policies.iter().map(check).collect::<Vec<_>>(), 600).ok();
    });
    // The count for the metrics is written a moment later.
    sleep(Duration::from_secs(1));
    (info(&redis, "used_memory") - before) / RESERVATIONS as f64
}
