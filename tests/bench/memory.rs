//! What a post and a limited id cost Redis, by its own `used_memory`.

use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};

use crate::support::{Project, Redis, day, layout, until};
use crate::{info, verdict};

const POSTS: u64 = 1_000_000;
/// So that every id has seven digits.
const FIRST_ID: u64 = 1_000_000;
const FIELDS: [&str; 8] =
    ["views", "likes", "favorites", "comments", "reposts", "reports", "shares", "tips"];
const LIMITED_IDS: u64 = 10_000;
/// The default policy's window, and one bucket.
const WINDOW: Duration = Duration::from_secs(61);

pub fn run() {
    let limiter = std::thread::spawn(limited_id);
    println!(
        "| {POSTS} posts of eight u32, on Redis {} | Bytes a post | Target | |\n|---|--:|---|---|",
        version()
    );
    let each_field = "for _, field in ipairs(fields) do";
    println!(
        "| Eight string keys | {:.0} | | |",
        plain(&format!("{each_field} redis.call('SET', key .. ':' .. field, value) end"))
    );
    println!(
        "| A Hash | {:.0} | | |",
        plain(&format!("{each_field} redis.call('HSET', key, field, value) end"))
    );
    let (any, dense) = (packed(""), packed("ids = \"dense\""));
    println!("| tallybit, any ids | {any:.1} | at most 145 | {} |", verdict(any <= 145.));
    println!("| tallybit, dense ids | {dense:.1} | at most 35 | {} |", verdict(dense <= 35.));
    day(0);
    println!(
        "| Each day slice, on top | {:.1} | | |",
        packed("daily = { zone = \"UTC\", keep_days = 30 }") - any
    );

    let (bytes, left) = limiter.join().unwrap();
    println!(
        "\n| {LIMITED_IDS} ids at 100 a minute, hit every second | Measured | Target | |\n|---|--:|---|---|"
    );
    println!("| Bytes an id | {bytes:.0} | at most 256 | {} |", verdict(bytes <= 256.));
    println!("| Keys left once the window has passed | {left} | 0 | {} |", verdict(left == 0));
}

fn version() -> String {
    Redis::start().get::<redis::InfoDict>(&["INFO"]).get("redis_version").unwrap()
}

/// The growth that `fill` leaves behind, once its connections have closed.
fn growth(redis: &Redis, fill: impl FnOnce()) -> f64 {
    let settled = || {
        until("the other clients have gone", || info(redis, "connected_clients") == 1.);
        // While a table grows, Redis holds the old one too.
        let mut last = f64::MAX;
        until("the memory has settled", || {
            std::thread::sleep(Duration::from_millis(500));
            redis.run(&["EVAL", "for _ = 1, 1e6 do redis.call('EXISTS', 'none') end", "0"]);
            let used = info(redis, "used_memory");
            (std::mem::replace(&mut last, used) - used).abs() < 10_000.
        });
        last
    };
    let before = settled();
    fill();
    settled() - before
}

/// `write` is Lua that stores `value` in all the `fields` of `key`.
fn plain(write: &str) -> f64 {
    let redis = Redis::start();
    let script = format!(
        "local fields, value = {{ '{}' }}, 1 for id = ARGV[1], ARGV[1] + 999 do local key = 'post:' .. id {write} end",
        FIELDS.join("', '")
    );
    let fill = || {
        (FIRST_ID..FIRST_ID + POSTS)
            .step_by(1_000)
            .for_each(|first| redis.run(&["EVAL", &script, "0", &first.to_string()]))
    };
    growth(&redis, fill) / POSTS as f64
}

/// A record is created whole, so one increment costs as much as eight.
fn packed(options: &str) -> f64 {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[layout(
        "posts/stats",
        1,
        options,
        &FIELDS.map(|name| format!("{name} u32 sat")),
    )]);
    let fill = || {
        let (app, incr) = (project.serve(), Map::from_iter([(FIELDS[1].to_owned(), json!(1))]));
        for first in (FIRST_ID..FIRST_ID + POSTS).step_by(1_000) {
            let updates: Value =
                (first..first + 1_000).map(|id| json!({ "id": id, "incr": incr })).collect();
            let reply = app.send("POST", "/posts/stats:batchUpdate", json!({ "updates": updates }));
            assert_eq!(reply.text.matches("\"status\":200").count(), 1_000);
        }
    };
    growth(&redis, fill) / POSTS as f64
}

/// The bytes of an id with hits in every bucket, and the keys left a window after the last hit.
fn limited_id() -> (f64, usize) {
    let redis = Redis::start();
    let app = Project::new(&redis.url()).serve();
    let hit = |ids: std::ops::Range<u64>| {
        app.send(
            "POST",
            "/ratelimit",
            json!({ "checks": ids.map(|id| json!({ "id": id })).collect::<Value>() }),
        )
        .ok();
    };
    hit(0..16);
    let (before, start) = (info(&redis, "used_memory"), Instant::now());
    while start.elapsed() < WINDOW {
        let next = Instant::now() + Duration::from_secs(1);
        (FIRST_ID..FIRST_ID + LIMITED_IDS).step_by(16).for_each(|first| hit(first..first + 16));
        std::thread::sleep(next.saturating_duration_since(Instant::now()));
    }
    let bytes = (info(&redis, "used_memory") - before) / LIMITED_IDS as f64;
    std::thread::sleep(WINDOW);
    (bytes, redis.keys("tb:rl:*").len())
}
