//! Seeded writes through two instances, one of which gets killed, against a follower's copy.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Cursor, adding, project, update};
use crate::support::{Client, PLACEMENTS, Redis, day};

const RECORDS: u32 = 30;
const STEPS: usize = 300;

/// A record's `n`, and its `n` on each day that is not 0.
type Mirror = BTreeMap<String, (Value, BTreeMap<String, Value>)>;

/// Reads one page, and fetches only the days that it names. Returns whether it had any change.
fn follow(client: &Client, cursor: &mut Cursor, limit: usize, copy: &mut Mirror) -> bool {
    let page = cursor.page(client, &format!("limit={limit}"));
    for change in &page {
        let id = change["id"].as_str().unwrap();
        let named = change["days"].as_array().unwrap().iter();
        let named: BTreeSet<_> = named.map(|day| day.as_str().unwrap()).collect();
        let (total, days) = copy.entry(id.to_owned()).or_default();
        *total = change["values"]["n"].clone();
        days.retain(|day, _| !named.contains(&**day));
        days.extend(history(client, id).into_iter().filter(|(day, _)| named.contains(&**day)));
    }
    !page.is_empty()
}

fn history(client: &Client, id: &str) -> BTreeMap<String, Value> {
    let history = client.get(&format!("/t/{id}/r:history?from={}", day(-8))).ok();
    let days = history["days"].as_array().unwrap().iter();
    let busy = days.filter(|day| day["values"]["n"] != 0);
    busy.map(|day| (day["day"].as_str().unwrap().to_owned(), day["values"]["n"].clone())).collect()
}

#[test]
fn a_follower_who_reads_short_pages_and_only_the_named_days_ends_with_every_value() {
    for (seed, placement) in (1..).zip(PLACEMENTS) {
        let redis = Redis::start();
        let project = project(&redis.url(), placement);
        let (reader, mut writer) = (project.serve(), project.serve());
        let mut rng = Rng::with_seed(seed);
        let mut cursor = Cursor::now(&reader);
        let mut copy = Mirror::new();
        for step in 1..=STEPS {
            let client: &Client = if rng.bool() { &reader } else { &writer };
            let id = rng.u32(..RECORDS);
            match rng.u8(..10) {
                0 => drop(client.call("DELETE", &format!("/t/{id}/r")).ok()),
                1 => update(client, [json!({ "id": id, "set": { "n": rng.i8(..) } })]),
                2 | 3 => _ = follow(&reader, &mut cursor, rng.usize(1..4), &mut copy),
                _ => update(client, [adding(id, rng.i64(-3..9), -rng.i64(0..8))]),
            }
            if step % 100 == 0 {
                writer.process.kill();
                writer = project.serve();
            }
        }
        sleep(Duration::from_secs(2));
        while follow(&reader, &mut cursor, 3, &mut copy) {}

        for id in (0..RECORDS).map(|id| id.to_string()) {
            let total = reader.get(&format!("/t/{id}/r/n")).ok()["value"].clone();
            let copied = copy.remove(&id).unwrap_or((0.into(), BTreeMap::new()));
            assert_eq!(copied, (total, history(&reader, &id)), "seed {seed}, record {id}");
        }
    }
}
