//! Records, masks and audiences at their bounds.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::{RUNS, long_id, long_id_in_path, measure, print_row, project, serve};
use crate::support::{KEYED, PACKED, PAGED, Redis, day, layout, until};

const DAILY: &str = "daily = { zone = \"UTC\", keep_days = 1000 }";

pub fn run() {
    let array = ["n u8 sat len = 4096".to_owned()];
    let in_array = |index| format!("n.{index}");
    for (name, placement) in [("keys", KEYED), ("dense", PAGED), ("packed", PACKED)] {
        largest_patch(&format!("an array, {name}"), placement, &array, in_array);
    }
    let fields: Vec<_> = (0..4_096).map(|index| format!("n{index} u8 sat")).collect();
    largest_patch("as many fields, keys", KEYED, &fields, |index| format!("n{index}"));
    largest_patch(
        "32,768 one-bit values, packed",
        PACKED,
        &["n u1 sat len = 32768".into()],
        in_array,
    );
    batches_and_days();
    mask();
    top_list();
    audiences();
    expiring_actors();
}

/// Every value of the record is above zero beforehand, and so is stored.
fn largest_patch(name: &str, placement: &str, fields: &[String], label: impl Fn(usize) -> String) {
    let redis = Redis::start();
    let project =
        project(&redis).layouts(&[layout("t/r", 1, &format!("{placement}\n{DAILY}"), fields)]);
    let app = serve(&project, &[]);
    let id = if placement == PAGED { "7".to_owned() } else { long_id_in_path(7) };
    let patch = |first: usize| {
        let amounts: Map<_, _> =
            (first..first + 4_096).map(|index| (label(index), json!(1))).collect();
        app.send("PATCH", &format!("/t/{id}/r"), json!({ "incr": amounts })).ok();
    };
    let values = if fields[0].contains("u1") { 32_768 } else { 4_096 };
    (0..values).step_by(4_096).for_each(patch);
    measure(&redis, &format!("`PATCH` of 4,096 values and their day: {name}"), |_| patch(0));
}

fn batches_and_days() {
    let redis = Redis::start();
    let options = format!("{PACKED}\n{DAILY}");
    let project = project(&redis).layouts(&[layout("t/r", 1, &options, &["n u32 sat len = 64"])]);
    let app = serve(&project, &[]);
    let update = |updates: Vec<Value>| {
        app.send("POST", "/t/r:batchUpdate", json!({ "updates": updates })).ok();
    };

    let amounts: Map<_, _> = (0..64).map(|index| (format!("n.{index}"), json!(1))).collect();
    measure(&redis, "A batch of 1,000 updates with 64,000 values", |_| {
        update((0..1_000).map(|id| json!({ "id": long_id(id), "incr": amounts })).collect());
    });
    measure(&redis, "Writing, reading and deleting 1,000 days of a record", |run| {
        let at = |back: i64| format!("{}T00:00:00Z", day(-back));
        let on_day = |back| json!({ "id": long_id(run), "incr": { "n.0": 1 }, "at": at(back) });
        update((0..1_000).map(on_day).collect());
        let record = format!("/t/{}/r", long_id_in_path(run));
        app.get(&format!("{record}:history?from={}", day(-999))).ok();
        app.call("DELETE", &record).ok();
    });
}

fn mask() {
    let redis = Redis::start();
    let flags: Vec<_> = (0..1_024).map(|number| format!("f{number}")).collect();
    let file = format!("layout = \"t/m\"\nversion = 1\n{PACKED}\nflags = {flags:?}");
    let project = project(&redis).layouts(&[file]);
    let app = serve(&project, &[]);
    measure(&redis, "Granting 1,024 flags", |run| {
        app.send("PATCH", &format!("/t/{}/m", long_id_in_path(run)), json!({ "grant": flags }))
            .ok();
    });
}

fn top_list() {
    let redis = Redis::start();
    let file = layout("t/r", 1, DAILY, &["n u32 sat ranked = true"]);
    let project = project(&redis).layouts(&[file]).flags(&["--ranking-candidates", "4000"]);
    let app = serve(&project, &[]);
    measure(
        &redis,
        "Ranking 4,000 candidates, their top 100, and a page of 1,000 records",
        |run| {
            for first in (0..5_000).step_by(1_000) {
                let update = |id| json!({ "id": long_id(id), "incr": { "n": id + run + 1 } });
                let updates: Vec<_> = (first..first + 1_000).map(update).collect();
                app.send("POST", "/t/r:batchUpdate", json!({ "updates": updates })).ok();
            }
            sleep(Duration::from_millis(500));
            app.get(&format!("/t/r:top?field=n&limit=100&from={}", day(-30))).ok();
            app.get("/t/r:list?limit=1000").ok();
        },
    );
}

fn audiences() {
    let redis = Redis::start();
    let project = project(&redis);
    let app = serve(&project, &[]);
    let event = |number: usize| format!("e{number:0>63}");
    measure(&redis, "1,000 marks, each of a new actor and a new event", |run| {
        let mark = |number| json!({ "event": event(number), "actor": long_id(number) });
        let marks: Vec<_> = (run * 1_000..(run + 1) * 1_000).map(mark).collect();
        app.send("POST", "/events:batchMark", json!({ "marks": marks })).ok();
    });
    let any: Vec<_> = (0..5_000).map(|number| json!({ "event": event(number) })).collect();
    measure(&redis, "Listing the actors of 5,000 event-days", |_| {
        app.send("POST", "/audiences:list", json!({ "of": { "or": any } })).ok();
    });
}

/// Expiry is no command, so this reads Redis's latency monitor, which has whole milliseconds.
fn expiring_actors() {
    const FILL: &str = "for n = 1, 1000000 do redis.call('HSET', KEYS[1], n, '\\0\\0\\0\\0') end";

    let redis = Redis::with(&["--lazyfree-lazy-expire", "no", "--latency-monitor-threshold", "1"]);
    let project = project(&redis).layouts(&[layout("t/r", 1, "ttl_seconds = 2", &["n u32 sat"])]);
    let app = serve(&project, &[]);
    let run = |id| {
        let actors = format!("tb:t/r:{{{id}}}:a");
        redis.run(&["EVAL", FILL, "1", &actors]);
        app.call("PUT", &format!("/t/{id}/r/n/actors/ann")).ok();
        redis.run(&["LATENCY", "RESET"]);
        until("the record has expired", || !redis.get::<bool>(&["EXISTS", &actors]));
        let events: Vec<Vec<redis::Value>> = redis.get(&["LATENCY", "LATEST"]);
        let longest = |event: &Vec<_>| redis::from_redis_value_ref::<f64>(&event[3]).unwrap();
        events.iter().map(longest).fold(0., f64::max)
    };
    print_row("A record's 1,000,000 actors expire", &(0..RUNS).map(run).collect::<Vec<_>>());
}
