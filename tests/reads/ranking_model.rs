//! Random writes through two instances and `import`, against a full sort. The lists are tiny, so most
//! records are turned away.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::thread::sleep;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{RANKED, RANKING_LAG, adding, days, project, update};
use crate::support::{Client, Cluster, KEYED, PACKED, PAGED, Project, Redis, day};

const CANDIDATES: &str = "20";
const RECORDS: u64 = 400;
const OLDEST: i64 = -3;
const ROUNDS: usize = 6;
const LIMITS: [usize; 4] = [1, 2, 3, 5];

#[derive(Clone, Copy)]
enum Traffic {
    /// The record of rank n gets 1/n of what the first does, and a few writes are corrections.
    LongTailed,
    /// All records get about as much, and the leaders are knocked down again and again.
    Hostile,
}

struct Model {
    rng: Rng,
    traffic: Traffic,
    /// By record, and then by day or none for the total.
    values: BTreeMap<u64, BTreeMap<Option<i64>, i64>>,
}

#[derive(Default)]
struct Tally {
    complete: usize,
    incomplete: usize,
}

impl Model {
    fn pick(&mut self) -> u64 {
        match self.traffic {
            Traffic::LongTailed => (RECORDS as f64).powf(self.rng.f64()) as u64,
            Traffic::Hostile => self.rng.u64(1..RECORDS),
        }
    }

    fn pick_to_correct(&mut self) -> u64 {
        let leaders = self.sorted(&[None]);
        match self.traffic {
            Traffic::LongTailed => self.rng.u64(1..RECORDS / 4),
            Traffic::Hostile => leaders[self.rng.usize(..3)].0.parse().unwrap(),
        }
    }

    fn value(&mut self, id: u64, day: Option<i64>) -> &mut i64 {
        self.values.entry(id).or_default().entry(day).or_default()
    }

    fn add(&mut self, id: u64, amount: i64, day: i64) -> Value {
        *self.value(id, None) += amount;
        *self.value(id, Some(day)) += amount;
        adding(id, amount, day)
    }

    fn write(&mut self, app: &Client) {
        let mut updates = Vec::new();
        for _ in 0..150 {
            let id = self.pick();
            let amount = if self.rng.u8(..10) == 0 { -1 } else { self.rng.i64(1..=3) };
            let day = self.rng.i64(OLDEST..=0);
            updates.push(self.add(id, amount, day));
        }
        update(app, updates);

        let id = self.pick_to_correct();
        match self.rng.u8(..3) {
            0 => {
                app.call("DELETE", &format!("/t/{id}/r")).ok();
                self.values.remove(&id);
            }
            1 => {
                let value = self.rng.i64(0..40);
                app.send("PUT", &format!("/t/{id}/r/n"), json!({ "value": value })).ok();
                *self.value(id, None) = value;
            }
            _ => {
                let amount = self.rng.i64(1..40);
                app.post(&format!("/t/{id}/r/n:decr?by={amount}")).ok();
                self.add(id, -amount, 0);
            }
        }
    }

    /// Sets a few totals, or a few slices of one day.
    fn import(&mut self, project: &Project) {
        let offset = self.rng.bool().then(|| self.rng.i64(OLDEST..=0));
        let mut file = String::from(if offset.is_some() { "day,id,n\n" } else { "id,n\n" });
        let first = self.pick_to_correct();
        for id in first..first + 3 {
            let value = self.rng.i64(0..60);
            *self.value(id, offset) = value;
            let day_cell = offset.map(|offset| format!("{},", day(offset))).unwrap_or_default();
            file.push_str(&format!("{day_cell}{id},{value}\n"));
        }
        project.write("rows.csv", file);
        project.run(&["import", "t/r", "rows.csv"]).ok();
    }

    /// Every record with a positive sum over `parts`, highest first and ties by id.
    fn sorted(&self, parts: &[Option<i64>]) -> Vec<(String, i64)> {
        let sum =
            |values: &BTreeMap<_, i64>| parts.iter().filter_map(|part| values.get(part)).sum();
        let sums = self.values.iter().map(|(id, values)| (id.to_string(), sum(values)));
        let mut sorted: Vec<_> = sums.filter(|&(_, sum)| sum > 0).collect();
        sorted.sort_by_key(|(id, sum)| (Reverse(*sum), id.clone()));
        sorted
    }

    fn check(&self, app: &Client, tally: &mut Tally) {
        let mut ranges = vec![(String::new(), vec![None])];
        for from in OLDEST..=0 {
            ranges.extend((from..=0).map(|to| (days(from, to), (from..=to).map(Some).collect())));
        }
        for (range, parts) in ranges {
            let sorted = self.sorted(&parts);
            for limit in LIMITS {
                let query = format!("/t/r:top?field=n&limit={limit}&{range}");
                let reply = app.get(&query).ok();
                let listed: Vec<(String, i64)> = reply["records"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|record| {
                        (record["id"].as_str().unwrap().into(), record["value"].as_i64().unwrap())
                    })
                    .collect();
                let in_true_order: Vec<_> =
                    sorted.iter().filter(|record| listed.contains(record)).cloned().collect();
                assert_eq!(listed, in_true_order, "{query}");
                if reply["complete"] == true {
                    let values = |records: &[(String, i64)]| {
                        Vec::from_iter(records.iter().take(limit).map(|record| record.1))
                    };
                    assert_eq!(values(&listed), values(&sorted), "{query}");
                    tally.complete += 1;
                } else {
                    tally.incomplete += 1;
                }
            }
        }
    }
}

fn run(url: &str, placement: &str, traffic: Traffic, seed: u64) -> Tally {
    let project = project(url, placement, &[RANKED]).flags(&["--ranking-candidates", CANDIDATES]);
    let instances = [project.serve(), project.serve()];
    let mut model = Model { rng: Rng::with_seed(seed), traffic, values: BTreeMap::new() };
    let mut tally = Tally::default();
    for round in 0..ROUNDS {
        for turn in 0..16 {
            model.write(&instances[turn % 2]);
        }
        model.import(&project);
        sleep(RANKING_LAG);
        model.check(&instances[round % 2], &mut tally);
    }
    println!("{} of {} complete", tally.complete, tally.complete + tally.incomplete);
    tally
}

#[track_caller]
fn assert_nearly_always_complete(tally: Tally) {
    assert!(tally.incomplete * 20 <= tally.complete, "{} are incomplete", tally.incomplete);
}

/// Otherwise the traffic would not put `complete` to the test.
#[track_caller]
fn assert_both_answers_occur(tally: Tally) {
    assert!(tally.complete.min(tally.incomplete) >= 20);
}

#[test]
fn long_tailed_traffic_is_nearly_always_complete_with_keys() {
    assert_nearly_always_complete(run(&Redis::start().url(), KEYED, Traffic::LongTailed, 1));
}

#[test]
fn long_tailed_traffic_is_nearly_always_complete_when_packed_on_a_cluster() {
    assert_nearly_always_complete(run(&Cluster::start().url(), PACKED, Traffic::LongTailed, 2));
}

#[test]
fn hostile_traffic_gets_no_false_promise_with_pages() {
    assert_both_answers_occur(run(&Redis::start().url(), PAGED, Traffic::Hostile, 3));
}

#[test]
fn hostile_traffic_gets_no_false_promise_when_packed() {
    assert_both_answers_occur(run(&Redis::start().url(), PACKED, Traffic::Hostile, 4));
}
