//! For callers who retry with keys, each id's periods add up to exactly what was settled and charged,
//! while replies are lost, instances are killed and months end.

use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::scope;

use fastrand::Rng;
use serde_json::{Value, json};

use super::usage;
use crate::faults::rig::Proxy;
use crate::support::{Client, Cluster, Held, Project, Redis, WallClock, eventually, until};

const CONFIG: &str = r#"
[policies.default]
windows = [{ limit = 4_000_000_000, seconds = 60 }, { limit = 9_000_000_000, period = "month" }]
keep_periods = 36

[policies.streams]
concurrent = 100_000
"#;
const START: &str = "2030-01-27T13:00:00Z";
const CALLERS: u64 = 6;
const KILLS: usize = 6;
/// The clock passes one midnight after each kill. Each of these dates begins a month on one of them.
const DATES: [u64; 6] = [28, 29, 30, 31, 1, 2];
/// Every caller also charges this id, which on a Cluster is in another slot.
const SITE: &str = "site";
const RESERVED: u64 = 100;

struct Run {
    instances: [Mutex<Client>; 2],
    clock: WallClock,
    requests: AtomicU64,
    /// Tries that got a 504 or no reply.
    unknown: AtomicU64,
    /// How many operations each caller has finished.
    progress: [AtomicU64; CALLERS as usize],
    is_over: AtomicBool,
}

impl Run {
    /// Sends a request under a new key, to either instance, until it is answered.
    fn post(&self, random: &mut Rng, path: &str, body: &Value) -> Value {
        let key = self.requests.fetch_add(1, SeqCst).to_string();
        eventually("the request is answered", || {
            let instance = self.instances[random.usize(..2)].lock().unwrap().clone();
            let keyed =
                instance.with("idempotency-key", &key).with("idempotency-seconds", "2678400");
            match keyed.try_send("POST", path, body) {
                Ok(reply) if reply.status == 503 => None,
                Ok(reply) if reply.status != 504 => Some(reply.ok()),
                _ => {
                    self.unknown.fetch_add(1, SeqCst);
                    None
                }
            }
        })
    }

    /// Returns what the caller's own id and the site have been charged.
    fn call_until_over(&self, id: u64) -> (u64, u64) {
        let mut random = Rng::with_seed(id);
        let (mut own, mut site) = (0, 0);
        let date = DATES[id as usize];
        while !self.is_over.load(SeqCst) {
            let cost = random.u64(1..3 * RESERVED);
            let checks = |cost| {
                vec![
                    json!({ "id": id, "cost": cost, "month_starts": date }),
                    json!({ "id": SITE, "cost": cost }),
                ]
            };
            let query = format!("cost={cost}&month_starts={date}");
            match random.u8(..4) {
                0 => drop(self.post(&mut random, &format!("/ratelimit/{id}?{query}"), &json!({}))),
                1 => drop(self.post(
                    &mut random,
                    &format!("/ratelimit/{id}/charge?{query}"),
                    &json!({}),
                )),
                2 => {
                    self.post(&mut random, "/ratelimit", &json!({ "checks": checks(cost) }));
                    site += cost;
                }
                _ => {
                    let mut checks = checks(RESERVED);
                    checks.push(json!({ "id": id, "policy": "streams" }));
                    let body = json!({ "checks": checks, "ttl_seconds": 86_400 });
                    let reply = self.post(&mut random, "/_/reservations", &body);
                    let held = Held(reply["reservation"].as_str().unwrap().to_owned());
                    self.post(
                        &mut random,
                        &held.path("settle"),
                        &json!({ "costs": [cost, cost, 0] }),
                    );
                    site += cost;
                }
            }
            own += cost;
            self.progress[id as usize].fetch_add(1, SeqCst);
        }
        (own, site)
    }

    fn let_each_caller_finish(&self, operations: u64) {
        for progress in &self.progress {
            let wanted = progress.load(SeqCst) + operations;
            until("each caller goes on", || progress.load(SeqCst) >= wanted);
        }
    }

    /// In two steps, so that no reservation's day is over before it is settled.
    fn pass_a_day(&self) {
        for _ in 0..2 {
            self.clock.advance(jiff::SignedDuration::from_hours(12));
            self.let_each_caller_finish(4);
        }
    }
}

/// `lose_replies` starts or stops that fault, where there is a way to.
fn audit(redis_url: &str, clock: WallClock, lose_replies: impl Fn(bool)) -> u64 {
    let project = Project::new(redis_url).config(CONFIG);
    let mut services = [project.serve(), project.serve()];
    let run = Run {
        instances: services.each_ref().map(|service| Mutex::new(Client::clone(service))),
        clock,
        requests: AtomicU64::new(0),
        unknown: AtomicU64::new(0),
        progress: Default::default(),
        is_over: AtomicBool::new(false),
    };

    let charged: Vec<(u64, u64)> = scope(|scope| {
        let run = &run;
        let callers: Vec<_> =
            (0..CALLERS).map(|id| scope.spawn(move || run.call_until_over(id))).collect();
        run.let_each_caller_finish(4);
        lose_replies(true);
        for kill in 0..KILLS {
            let victim = kill % 2;
            services[victim].process.kill();
            services[victim] = project.spawn(&[]);
            *run.instances[victim].lock().unwrap() = Client::clone(&services[victim]);
            run.pass_a_day();
        }
        lose_replies(false);
        run.is_over.store(true, SeqCst);
        callers.into_iter().map(|caller| caller.join().unwrap()).collect()
    });

    let reader = project.serve();
    let rows = usage(&reader, "default");
    let expected = (0..CALLERS).map(|id| (id.to_string(), charged[id as usize].0));
    let site = (SITE.to_owned(), charged.iter().map(|&(_, site)| site).sum());
    for (id, expected) in expected.chain([site]) {
        let periods: Vec<_> = rows.iter().filter(|row| row["id"] == id).collect();
        let [before, after] = periods[..] else { panic!("{id} has {periods:?}") };
        assert_eq!(before["to"], after["from"]);
        assert_eq!(
            before["used"].as_u64().unwrap() + after["used"].as_u64().unwrap(),
            expected,
            "{id}"
        );
    }
    let (requests, unknown) = (run.requests.load(SeqCst), run.unknown.load(SeqCst));
    println!("{requests} requests, with {unknown} tries of unknown outcome");
    unknown
}

#[test]
fn the_periods_add_up_though_one_reply_in_ten_is_lost() {
    let clock = WallClock::at(START);
    let redis = Redis::on_clock(&clock);
    let proxy = Proxy::before(&redis);
    audit(&proxy.url(), clock, |is_on| proxy.lose_every(if is_on { 10 } else { 0 }));
    assert!(proxy.lost() >= 20);
}

#[test]
fn the_periods_add_up_across_the_slots_of_a_cluster() {
    let clock = WallClock::at(START);
    let cluster = Cluster::on_clocks([&clock; 3]);
    // The clock's steps would otherwise look like nodes that have not answered for hours.
    for node in &cluster.nodes {
        node.run(&["CONFIG", "SET", "cluster-node-timeout", "900000000"]);
    }
    assert!(audit(&cluster.url(), clock, |_| {}) > 0);
}
