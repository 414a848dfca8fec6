//! A community site with a million posts: a vote's cost, a community's top list, and the bytes.

use std::fmt::Write;
use std::time::Instant;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::draining::{ROUNDS, Site};
use crate::speed::loads::{FIRST_ID, IDS, LIKE, Load};
use crate::support::{Project, Redis, day, layout};
use crate::{freed, median, milliseconds, slow_log, verdict};

const POSTS: u32 = 1_000_000;
const AUTHORS: u32 = 90_000;
const COMMUNITIES: u32 = 10_000;
const DAYS: i64 = 7;
/// One post in this many has had votes on one of those days.
const RARITY: u32 = 3;
/// The import has to end within the patience of the test support.
const POSTS_PER_FILE: u32 = 100_000;
const VIEWS: u32 = 100_000;

const DAILY: &str = "daily = { zone = \"UTC\", keep_days = 30 }";
const VOTES: &str = r#"fields = [
  { name = "up", type = "u32", overflow = "sat", choice = "vote" },
  { name = "down", type = "u32", overflow = "sat", choice = "vote" },
  { name = "score", sum = { up = 1, down = -1 }, ranked = true },
  { name = "views", type = "u40", overflow = "sat", once = 1800 },
]
parents.author = { layout = "users/karma", adds = { karma = "score" } }
parents.community = { layout = "communities/totals", adds = { score = "score" }, ranked = true }"#;

const PLAIN_LIKE: Load = Load { method: "PUT", path: "/plain/ID/r/VOTE/actors/ACTOR", ..LIKE };
const VOTE: Load = Load { path: "/posts/ID/votes/VOTE/actors/ACTOR", ..PLAIN_LIKE };

pub fn run() {
    let redis = Redis::start();
    let packed = |records| format!("{DAILY}\nstorage = \"packed\"\nexpected_records = {records}");
    let project = Project::new(&redis.url()).layouts(&[
        format!("layout = \"posts/votes\"\nversion = 1\n{}\n{VOTES}", packed(POSTS)),
        layout("plain/r", 1, &packed(POSTS), &["up u32 sat", "down u32 sat"]),
        layout("users/karma", 1, &packed(AUTHORS), &["karma i48 sat"]),
        layout("communities/totals", 1, &packed(COMMUNITIES), &["score i48 sat"]),
    ]);
    slow_log::start(&redis);
    fill(&project);
    let site = Site { app: project.serve_with(&[]), servers: vec![redis] };
    let redis = &site.servers[0];
    let slowest_of_import = slow_log::slowest_named(redis);
    println!("Ratios are the median of {ROUNDS} interleaved rounds.\n");
    println!("| | Measured | Target | |\n|---|--:|---|---|");
    print_top(&site, "largest", 0);
    print_top(&site, "median", COMMUNITIES / 2);
    for ids in [IDS, POSTS] {
        let (rate, [_, ratio]) = site.compare(&[PLAIN_LIKE, VOTE].map(|load| Load { ids, ..load }));
        println!("| Plain likes a second, over {ids} posts | {rate:.0} | | |");
        println!(
            "| Votes with two parents to those | {ratio:.2} | at least 0.5 | {} |",
            verdict(ratio >= 0.5)
        );
    }
    for (during, (slowest, command)) in
        [("the import", slowest_of_import), ("the rest", slow_log::slowest_named(redis))]
    {
        println!(
            "| Redis's slowest command in {during}, ms | {slowest:.1}, {command} | at most 5 | {} |",
            verdict(slowest <= 5.)
        );
    }
    print_bytes(&site);
}

/// Community 0 has about one post in twenty, and the median one has about 50.
fn fill(project: &Project) {
    let mut rng = Rng::with_seed(1);
    for first in (FIRST_ID..FIRST_ID + POSTS).step_by(POSTS_PER_FILE as usize) {
        let (mut plain, mut linked) = (String::new(), String::new());
        for id in first..first + POSTS_PER_FILE {
            let values = json!({ "up": (1. / rng.f64()).min(1e6) as u32 });
            let mut post = json!({ "id": id, "values": values });
            if id % RARITY == 0 {
                post["days"] = json!({ day(-rng.i64(0..DAYS)): values });
            }
            writeln!(plain, "{post}").unwrap();
            let community = (rng.f64().powi(3) * f64::from(COMMUNITIES)) as u32;
            post["parents"] = json!({ "author": FIRST_ID + rng.u32(..AUTHORS), "community": format!("c{community}") });
            writeln!(linked, "{post}").unwrap();
        }
        for (layout, rows) in [("plain/r", plain), ("posts/votes", linked)] {
            project.write("rows.ndjson", rows);
            project.run(&["import", layout, "rows.ndjson"]).ok();
        }
    }
}

fn print_top(site: &Site, size: &str, community: u32) {
    let path = format!(
        "/posts/votes:top?field=score&limit=100&parent=community:c{community}&from={}",
        day(1 - DAYS)
    );
    let time = median((0..ROUNDS).map(|_| {
        let start = Instant::now();
        site.app.get(&path).status(200).has(json!({ "complete": true }));
        milliseconds(start)
    }));
    println!(
        "| Top 100 of seven days in the {size} community, ms | {time:.1} | under 50 | {} |",
        verdict(time < 50.)
    );
}

fn print_bytes(site: &Site) {
    let redis = &site.servers[0];
    println!("\n| | Bytes |\n|---|--:|");
    for viewers in [1, 10, 100, 1_000, VIEWS] {
        let view = |n| json!({ "id": FIRST_ID + n / viewers, "actor": n, "incr": { "views": 1 } });
        for first in (0..VIEWS).step_by(1_000) {
            let updates = Value::from_iter((first..first + 1_000).map(view));
            site.app.send("POST", "/posts/votes:batchUpdate", json!({ "updates": updates })).ok();
        }
        site.wait_until_drained();
        let each = freed(redis, &["tb:posts/votes:*:v:*"]) / f64::from(VIEWS);
        println!("| A counted viewer, with {viewers} on a post | {each:.0} |");
    }
    let link = freed(redis, &["tb:posts/votes:*:p"]) / f64::from(POSTS);
    println!("| A post's link to two parents | {link:.1} |");
    let full = freed(redis, &["tb:posts/votes:top:*{community=c0}"]);
    println!("| A community's ranking of totals, or of a day, when it is full | {full:.0} |");
    let rankings = freed(redis, &["tb:posts/votes:top:*{*"]) / f64::from(COMMUNITIES);
    println!("| The rankings of an average community, with seven days | {rankings:.0} |");
}
