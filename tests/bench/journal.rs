//! What the journal costs a write, how far the feed lags under that load, and the bytes of both.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::scope;
use std::time::Instant;

use serde_json::{Value, json};

use crate::draining::{ROUNDS, Site};
use crate::speed::loads::{FIRST_ID, LIKE, Load};
use crate::support::{Cluster, KEYED, Project, Redis, layout};
use crate::{freed, median, milliseconds, verdict};

const LAG_ROUNDS: usize = 4;
const PACKED: &str = "storage = \"packed\"\nexpected_records = 200_000";
const FOLLOWED: &str = "changes = { keep = 1_000_000 }";
const MEASURED_RECORDS: u32 = 100_000;

/// The layouts, with the least share of the first one's rate that each should have.
const KINDS: [(&str, f64); 3] = [("plain", 1.), ("ranked", 0.85), ("followed", 0.7)];
const LOADS: [Load; 3] = [
    Load { path: "/plain/ID/r/likes:incr", ..LIKE },
    Load { path: "/ranked/ID/r/likes:incr", ..LIKE },
    Load { path: "/followed/ID/r/likes:incr", ..LIKE },
];

pub fn run() {
    println!("Ratios to the plain rate are the median of {ROUNDS} interleaved rounds.\n");
    println!(
        "| | Plain, a second | Ranked | | Followed | | Lag, median, ms | Longest, ms |\n\
         |---|--:|--:|---|--:|---|--:|--:|"
    );
    let single = || vec![Redis::start()];
    let even = |_| 1;
    Site::start(single(), KEYED).print_row("Keys, 10,000 ids", 10_000, long_tailed);
    Site::start(single(), KEYED).print_row("The same, all about equal", 10_000, even);
    Site::start(single(), KEYED).print_row("Keys, 100,000 ids", 100_000, long_tailed);
    Site::start(single(), PACKED).print_row("Packed, 10,000 ids", 10_000, long_tailed);
    let cluster = Site::start(Cluster::start().nodes, KEYED);
    cluster.print_row("Keys, 10,000 ids, Cluster", 10_000, long_tailed);
    print_bytes();
}

/// The record of rank n has 1/n of the first one's likes.
fn long_tailed(rank: u32) -> u32 {
    10_000_000 / (rank + 1)
}

impl Site {
    fn start(servers: Vec<Redis>, placement: &str) -> Self {
        let scheme = if servers.len() > 1 { "redis+cluster" } else { "redis" };
        let options = format!("{placement}\ndaily = {{ zone = \"UTC\", keep_days = 90 }}");
        let project =
            Project::new(&format!("{scheme}://127.0.0.1:{}", servers[0].port)).layouts(&[
                layout("plain/r", 1, &options, &["likes u32 sat"]),
                layout("ranked/r", 1, &options, &["likes u32 sat ranked = true"]),
                layout("followed/r", 1, &format!("{options}\n{FOLLOWED}"), &["likes u32 sat"]),
            ]);
        Self { app: project.serve_with(&[]), servers }
    }

    fn print_row(&self, name: &str, ids: u32, value_of: fn(u32) -> u32) {
        for (kind, _) in KINDS {
            self.fill(kind, ids, value_of);
        }
        let loads = LOADS.map(|load| Load { ids, ..load });
        let (plain_rate, ratios) = self.compare(&loads);
        print!("| {name} | {plain_rate:.0} ");
        for (ratio, (_, target)) in ratios.into_iter().zip(KINDS).skip(1) {
            print!("| {ratio:.2} | {} ", verdict(ratio >= target));
        }
        let lags = self.lags_under(&loads[2]);
        let longest = lags.iter().copied().fold(0., f64::max);
        println!("| {:.0} | {longest:.0} |", median(lags));
    }

    fn fill(&self, kind: &str, ids: u32, value_of: fn(u32) -> u32) {
        let update = |rank| json!({ "id": FIRST_ID + rank, "incr": { "likes": value_of(rank) } });
        for first in (0..ids).step_by(1_000) {
            let updates = Value::from_iter((first..first + 1_000).map(update));
            self.app
                .send("POST", &format!("/{kind}/r:batchUpdate"), json!({ "updates": updates }))
                .ok();
        }
    }

    /// The milliseconds from a write's reply until a follower has read it, for write after write.
    fn lags_under(&self, load: &Load) -> Vec<f64> {
        let is_over = AtomicBool::new(false);
        let mut cursor = self.app.get("/followed/r:changes").ok()["cursor"].clone();
        let mut lags = Vec::new();
        scope(|scope| {
            scope.spawn(|| {
                (0..LAG_ROUNDS).for_each(|_| _ = self.load(load));
                is_over.store(true, Relaxed);
            });
            while !is_over.load(Relaxed) {
                let id = format!("probe{}", lags.len());
                self.app.post(&format!("/followed/{id}/r/likes:incr")).ok();
                let written_at = Instant::now();
                while !self.read_page(&mut cursor).contains(&format!("\"{id}\"")) {}
                lags.push(milliseconds(written_at));
            }
        });
        lags
    }

    /// The page is not parsed, since that would be the client's time.
    fn read_page(&self, cursor: &mut Value) -> String {
        let path =
            format!("/followed/r:changes?limit=1000&wait=5&cursor={}", cursor.as_str().unwrap());
        let reply = self.app.try_send_unparsed("GET", &path, "").unwrap().status(200);
        *cursor = reply.text.rsplit('"').nth(1).unwrap().into();
        reply.text.clone()
    }
}

fn print_bytes() {
    let site = Site::start(vec![Redis::start()], KEYED);
    let redis = &site.servers[0];
    let each = |pattern: &str| freed(redis, &[pattern]) / f64::from(MEASURED_RECORDS);
    site.fill("ranked", MEASURED_RECORDS, |_| 1);
    site.fill("followed", MEASURED_RECORDS, |_| 1);
    site.wait_until_drained();
    println!("\n| Bytes for each of {MEASURED_RECORDS} records | |\n|---|--:|");
    println!("| In the feed, with one day | {:.0} |", each("tb:followed/r:feed:*"));

    // Without this command nothing is drained.
    redis.run(&["ACL", "SETUSER", "default", "-hscan"]);
    for (kind, _) in &KINDS[1..] {
        site.fill(kind, MEASURED_RECORDS, |_| 1);
        let bytes = each(&format!("tb:{kind}/r:journal"));
        println!("| An undrained entry, {kind} | {bytes:.0} |");
    }
}
