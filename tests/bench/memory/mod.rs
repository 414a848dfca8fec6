//! What a post and a limited id cost Redis, by its own `used_memory`.

mod community;
pub mod likers;
mod limits;
pub mod moving;
mod stores;

use serde_json::json;

use self::community::{FIELDS, Ids, POSTS, Traffic, posts};
use self::stores::Filled;
use crate::support::{KEYED, PAGED, Redis};
use crate::{slow_log, verdict};

/// Each workload, and the share of plain Hashes that packed storage is to stay within.
const WORKLOADS: [(&str, Ids, Traffic, Option<f64>); 4] = [
    ("7-digit ids", Ids::SevenDigits, Traffic::LongTailed, Some(1. / 6.)),
    ("18-digit ids", Ids::EighteenDigits, Traffic::LongTailed, Some(1. / 5.)),
    ("UUIDs", Ids::Uuids, Traffic::LongTailed, Some(2. / 5.)),
    ("7-digit ids, eight large values, no days", Ids::SevenDigits, Traffic::EightLargeValues, None),
];

pub fn run() {
    let limiter = std::thread::spawn(limits::measure);
    println!("Bytes a post, of {POSTS}, on {}.\n", server_name());
    println!("| Posts | Plain Hashes | Keys | Dense ids | Packed | Packed to Hashes | Target | |");
    println!("|---|--:|--:|--:|--:|--:|---|---|");
    let keyed = WORKLOADS.map(print_workload);
    limits::print(limiter.join().unwrap());
    print_wrong_guesses(keyed[0]);
}

fn server_name() -> String {
    let info: redis::InfoDict = Redis::start().get(&["INFO"]);
    match info.get::<String>("valkey_version") {
        Some(version) => format!("Valkey {version}"),
        None => format!("Redis {}", info.get::<String>("redis_version").unwrap()),
    }
}

fn packed(expected_records: usize) -> String {
    format!("storage = \"packed\"\nexpected_records = {expected_records}")
}

/// Returns the figure for keyed storage.
fn print_workload((name, ids, traffic, share_max): (&str, Ids, Traffic, Option<f64>)) -> f64 {
    let measure = |options: &str| stores::tallybit(options, posts(ids, traffic)).bytes_a_post;
    let hashes = stores::plain_hashes(posts(ids, traffic));
    let keyed = measure(KEYED);
    let dense = match ids {
        Ids::SevenDigits => format!("{:.0}", measure(PAGED)),
        _ => String::new(),
    };
    let packed = measure(&packed(POSTS));
    let share = packed / hashes;
    let target = match share_max {
        Some(share_max) => format!("at most {share_max:.3} | {}", verdict(share <= share_max)),
        None => "|".to_owned(),
    };
    println!(
        "| {name} | {hashes:.0} | {keyed:.0} | {dense} | {packed:.0} | {share:.3} | {target} |"
    );
    keyed
}

fn print_wrong_guesses(keyed: f64) {
    println!(
        "\n| 7-digit ids, packed | Bytes a post | At most keys' | Slowest command, ms | At most 5 |"
    );
    println!("|---|--:|---|--:|---|");
    let guesses = [("Ten times `expected_records`", POSTS / 10), ("A tenth of it", POSTS * 10)];
    for (name, expected_records) in guesses {
        let options = packed(expected_records);
        let filled = stores::tallybit(&options, posts(Ids::SevenDigits, Traffic::LongTailed));
        let bytes = filled.bytes_a_post;
        let slowest = slowest_command(&filled, &options);
        let verdicts = [bytes <= keyed, slowest <= 5.].map(verdict);
        println!("| {name} | {bytes:.0} | {} | {slowest:.1} | {} |", verdicts[0], verdicts[1]);
    }
}

/// Over batches of increments and of reads, history, deletes, an import, an export, and a sweep
/// that drops a field.
fn slowest_command(Filled { redis, project, .. }: &Filled, options: &str) -> f64 {
    slow_log::start(redis);
    let app = project.serve();
    let ids: Vec<_> =
        posts(Ids::SevenDigits, Traffic::LongTailed).take(20_000).map(|post| post.id).collect();
    for ids in ids.chunks(1_000) {
        let updates: Vec<_> =
            ids.iter().map(|id| json!({ "id": id, "incr": { "views": 1 } })).collect();
        app.send("POST", "/posts/stats:batchUpdate", json!({ "updates": updates })).ok();
        app.send("POST", "/posts/stats:batchGet", json!({ "ids": ids })).ok();
        app.get(&format!("/posts/{}/stats:history", ids[0])).ok();
        app.call("DELETE", &format!("/posts/{}/stats", ids[0])).ok();
    }
    drop(app);
    project.write("some", format!("id,views\n{},7\n", ids.join(",7\n")));
    stores::run_long(project, &["import", "posts/stats", "some"]);
    stores::run_long(project, &["export", "posts/stats"]);
    let dropping = format!("{options}\ndropped = [\"views\"]");
    project.write("migrations/2.toml", stores::layout_file(2, &dropping, &FIELDS[1..]));
    stores::run_long(project, &["migrate", "--allow-drop"]);
    slow_log::slowest(redis)
}
