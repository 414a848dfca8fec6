//! Checks the top list and the feed all through a soak, on records that are written once.
//!
//! So few exist at a time that a complete list holds them all. One that a read has shown over two
//! seconds ago, and that still exists, must be on every complete list, and in the follower's copy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::instances::{FOLLOWED, Instances};
use crate::faults::rig::in_background;
use crate::support::{Client, Follower, layout, until};

const LAYOUT: &str = "clips/stats";
const LAG: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(100);
/// A clip is deleted once this many later ones have been written.
const LIVE_CLIPS: u64 = 60;
const TOP_RECORDS: usize = 100;
/// Enough that some are on each shard.
const LATE_CLIPS: u64 = 12;

pub fn clips_layout(storage: &str) -> String {
    layout(LAYOUT, 1, &format!("{storage}\n{FOLLOWED}"), &["plays u32 sat ranked = true"])
}

pub struct Clips {
    /// A clip's id is also its value.
    last_id: AtomicU64,
    last_deleted: AtomicU64,
    pub notes: Mutex<Notes>,
}

pub struct Notes {
    /// When each clip that exists was first read.
    seen_at: BTreeMap<u64, Instant>,
    /// Of the clips, and perhaps of the busy counters.
    pub followers: Vec<Follower>,
    pub complete_lists: u64,
    pub incomplete_lists: u64,
    pub violations: Vec<String>,
}

impl Clips {
    pub fn new(follows_posts: bool) -> Self {
        let layouts = [LAYOUT].into_iter().chain(follows_posts.then_some("posts/stats"));
        let notes = Notes {
            seen_at: BTreeMap::new(),
            followers: layouts.map(Follower::new).collect(),
            complete_lists: 0,
            incomplete_lists: 0,
            violations: Vec::new(),
        };
        Self { last_id: AtomicU64::new(0), last_deleted: AtomicU64::new(0), notes: notes.into() }
    }

    /// Writes through the instance that gets killed, and checks through the others.
    pub fn under_load(&self, instances: &Instances, events: impl FnOnce()) {
        let clients = instances.clients();
        let write = |client: &Client, _: &mut _| {
            self.write(&instances.victim(), 1);
            self.delete_old(client);
            sleep(PAUSE);
        };
        let check = |client: &Client, _: &mut _| {
            self.check(client);
            sleep(PAUSE);
        };
        in_background(1, &clients[..1], write, || in_background(1, &clients[1..], check, events));
    }

    /// Returns the ids of the writes whose outcome is unknown.
    pub fn write(&self, client: &Client, count: u64) -> Vec<u64> {
        let first = self.last_id.fetch_add(count, SeqCst) + 1;
        let ids = first..first + count;
        let update = |id| json!({ "id": id, "incr": { "plays": id } });
        let body = json!({ "updates": Value::from_iter(ids.clone().map(update)) });
        let reply = client.try_send("POST", &format!("/{LAYOUT}:batchUpdate"), body);
        let results = reply.map(|reply| reply.json["results"].clone()).unwrap_or_default();
        ids.filter(|id| results[(id - first) as usize]["status"] == 504).collect()
    }

    /// Repeats `stall` until a write in it has got a 504, and has been applied after that.
    pub fn write_late(&self, client: &Client, mut stall: impl FnMut(&mut dyn FnMut())) {
        until("a write lands late", || {
            let mut unknown = Vec::new();
            stall(&mut || unknown = self.write(client, LATE_CLIPS));
            sleep(PAUSE);
            existing(client, unknown).is_some_and(|landed| !landed.is_empty())
        });
    }

    /// Returns whether the list was complete, and the followers caught up.
    pub fn check(&self, client: &Client) -> bool {
        let notes = &mut *self.notes.lock().unwrap();
        let asked_at = Instant::now();
        let top = client.get(&format!("/{LAYOUT}:top?field=plays&limit={TOP_RECORDS}"));
        let is_complete = top.status == 200 && top.json["complete"] == true;
        notes.complete_lists += u64::from(is_complete);
        notes.incomplete_lists += u64::from(top.json["complete"] == false);
        let caught_up: Vec<_> = notes
            .followers
            .iter_mut()
            .map(|follower| follower.catch_up(client).is_some())
            .collect();

        let last_id = self.last_id.load(SeqCst);
        let recent = last_id.saturating_sub(2 * LIVE_CLIPS)..=last_id;
        let Some(live) = existing(client, recent) else { return false };
        notes.seen_at.retain(|id, _| live.contains(id));
        for &id in &live {
            let seen_at = *notes.seen_at.entry(id).or_insert_with(Instant::now);
            if seen_at + LAG > asked_at {
                continue;
            }
            if is_complete && is_missing(&top.json["records"], id) {
                notes.violations.push(format!("a complete list lacks clip {id}: {}", top.text));
            }
            if caught_up[0] && !notes.followers[0].copy.contains_key(&id.to_string()) {
                notes.violations.push(format!("the feed has not listed clip {id}"));
            }
        }
        is_complete && !caught_up.contains(&false)
    }

    /// For when the writes have stopped. The list must heal, and each copy must equal an export.
    pub fn check_at_rest(&self, instances: &Instances) {
        let [client, _] = instances.clients();
        until("the list is complete", || self.check(client));
        sleep(LAG);
        until("the followers have caught up", || self.check(client));
        let notes = &mut *self.notes.lock().unwrap();
        for follower in &notes.followers {
            let export = follower.export(instances.project());
            if export.is_empty() || follower.copy != export {
                notes.violations.push(format!("the copy {:?} is not {export:?}", follower.copy));
            }
        }
    }

    fn delete_old(&self, client: &Client) {
        for id in
            self.last_deleted.load(SeqCst) + 1..self.last_id.load(SeqCst).saturating_sub(LIVE_CLIPS)
        {
            if client.call("DELETE", &format!("/clips/{id}/stats")).status != 204 {
                return;
            }
            self.last_deleted.store(id, SeqCst);
        }
    }
}

/// `None` if they cannot be read.
fn existing(client: &Client, ids: impl IntoIterator<Item = u64>) -> Option<BTreeSet<u64>> {
    let body = json!({ "ids": Value::from_iter(ids) });
    let reply = client.send("POST", &format!("/{LAYOUT}:batchGet"), body);
    let records = reply.json["records"].as_array()?.iter();
    let live = records.filter(|record| record["exists"] == true);
    Some(live.map(|record| record["values"]["plays"].as_u64().unwrap()).collect())
}

fn is_missing(records: &Value, id: u64) -> bool {
    let values = records.as_array().unwrap().iter().map(|record| record["value"].as_u64().unwrap());
    let values: Vec<_> = values.collect();
    id > values.get(TOP_RECORDS - 1).copied().unwrap_or(0) && !values.contains(&id)
}
