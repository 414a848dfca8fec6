//! Audiences: how long questions take, how long Redis stalls, and what actors and days cost.

use std::time::Instant;

use serde_json::{Value, json};

use crate::slow_log;
use crate::support::{Client, Project, Redis, day};
use crate::{freed, milliseconds, peak_megabytes, verdict};

const DAYS: usize = 30;
/// Each day, one actor in this many does the event. A bitmap is as long for few as for many.
const EVENTS: [(&str, usize); 3] = [("view", 30), ("cart", 100), ("buy", 300)];
const RUNS: usize = 5;
const DICTIONARIES: [&str; 2] = ["tb:aud:*:offsets", "tb:aud:*:actors"];

/// A row of the table, for one number of actors.
struct Figure {
    name: &'static str,
    value: f64,
    at_most: Option<f64>,
}

pub fn run() {
    println!("{DAYS} days of three events. Times are the median of {RUNS}.\n");
    println!("| | 100,000 actors | 1,000,000 actors | Target | |\n|---|---|---|---|---|");
    for (small, large) in measure(100_000).iter().zip(measure(1_000_000)) {
        let (target, met) = large.at_most.map_or((String::new(), ""), |most| {
            (format!("at most {most}"), verdict(small.value.max(large.value) <= most))
        });
        println!("| {} | {:.1} | {:.1} | {target} | {met} |", large.name, small.value, large.value);
    }

    println!("\n| Bytes for each | 7-digit ids | 17-digit ids | UUIDs |\n|---|---|---|---|");
    let ids: [fn(usize) -> String; 3] = [
        |number| (1_000_000 + number).to_string(),
        |number| (76_561_198_000_000_000 + number).to_string(),
        |number| format!("{number:08x}-7dec-41d0-a765-00a0c91e6bf6"),
    ];
    let row = |name: &str, [short, long, uuid]: [f64; 3]| {
        println!("| {name} | {short:.0} | {long:.0} | {uuid:.0} |");
    };
    row("Actor in the dictionaries, of 100,000", ids.map(bytes_an_actor));
}

fn measure(actors: usize) -> Vec<Figure> {
    let redis = Redis::start();
    let project = Project::new(&redis.url());
    // A slow answer is a figure, not a failure.
    let mut app = project.serve_with(&["--timeout-ms", "20000", "--query-timeout-ms", "50000"]);
    let mut figures = Vec::new();
    let mut note = |name, value, at_most| figures.push(Figure { name, value, at_most });

    slow_log::start(&redis);
    let (start, mut rng) = (Instant::now(), fastrand::Rng::with_seed(1));
    let mut marks = mark(&app, "join", 1 - DAYS as i64, (0..actors).map(|actor| actor.to_string()));
    for offset in 1 - DAYS as i64..=0 {
        for (event, rarity) in EVENTS {
            let drawn = (0..actors / rarity).map(|_| rng.usize(..actors).to_string());
            marks += mark(&app, event, offset, drawn);
        }
    }
    note("Thousands of marks a second, one client", marks as f64 / milliseconds(start), None);
    note("Slowest Redis command while marking, ms", slow_log::slowest(&redis), Some(5.));

    let (from, to) = (day(1 - DAYS as i64), day(0));
    let steps = EVENTS.map(|(event, _)| json!({ "event": event, "from": from, "to": to }));
    let retention = json!({ "cohort": "buy", "returned": "view", "from": from, "days": DAYS });
    let widest = json!({ "xor": steps.iter().cycle().take(5_000 / DAYS).collect::<Vec<_>>() });
    for (name, question, body, at_most) in [
        ("Three-step funnel, ms", "funnel", json!({ "steps": steps }), Some(1_000.)),
        ("Retention, 30 cohorts, ms", "retention", retention, None),
        ("A page of a list, ms", "list", json!({ "of": steps[0] }), None),
        ("A count of 4,980 event-days, ms", "count", json!({ "of": widest }), None),
    ] {
        note(name, median_time(&app, question, &body), at_most);
    }
    note("Slowest Redis command while answering, ms", slow_log::slowest(&redis), Some(5.));
    note("The service's peak memory, MB", peak_megabytes(app.process.id()).unwrap(), None);

    // Its connections' buffers shrink when idle, which would count as freed.
    app.stop();
    slow_log::stop(&redis);
    let bitmaps = [redis.keys("tb:aud:*:e:*"), redis.keys("tb:aud:*:all:*")].concat();
    let longest = bitmaps.iter().map(|key| redis.get::<u32>(&["STRLEN", key])).max().unwrap();
    note("Longest bitmap key, KB", f64::from(longest) / 1_000., Some(64.));
    note("An event-day, KB", freed(&redis, &["tb:aud:*:e:view:*"]) / DAYS as f64 / 1_000., None);
    note("An actor in the dictionaries, bytes", freed(&redis, &DICTIONARIES) / actors as f64, None);
    figures
}

fn bytes_an_actor(id: fn(usize) -> String) -> f64 {
    let redis = Redis::start();
    let marks = mark(&Project::new(&redis.url()).serve(), "join", 0, (0..100_000).map(id));
    freed(&redis, &DICTIONARIES) / marks as f64
}

/// Returns how many marks it sent.
fn mark(app: &Client, event: &str, offset: i64, actors: impl Iterator<Item = String>) -> usize {
    let at = format!("{}T00:00:00Z", day(offset));
    let marks =
        actors.map(|actor| format!(r#"{{"event":"{event}","actor":"{actor}","at":"{at}"}}"#));
    let marks: Vec<_> = marks.collect();
    for batch in marks.chunks(1_000) {
        app.send("POST", "/events:batchMark", format!(r#"{{"marks":[{}]}}"#, batch.join(","))).ok();
    }
    marks.len()
}

fn median_time(app: &Client, question: &str, body: &Value) -> f64 {
    let times = [(); RUNS].map(|()| {
        let start = Instant::now();
        app.send("POST", &format!("/audiences:{question}"), body)
            .status(200)
            .has(json!({ "unseen": [] }));
        milliseconds(start)
    });
    crate::median(times)
}
