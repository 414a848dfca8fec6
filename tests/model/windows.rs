//! Random hits, refunds, overrides and clock steps, against a list of every hit.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use super::clock::{Clocked, EPOCH_MS};
use crate::support::{Reply, policy};

const BLOCK_MS: i64 = 3_000;

struct Policy {
    name: &'static str,
    /// Each is `(limit, seconds)`.
    windows: &'static [(u64, u32)],
    blocks: bool,
}

const THREE_WINDOWS: &[(u64, u32)] = &[(6, 1), (20, 7), (40, 60)];

/// Only a policy of one window has a fast path.
const POLICIES: [Policy; 5] = [
    Policy { name: "three", windows: THREE_WINDOWS, blocks: false },
    Policy { name: "three-blocking", windows: THREE_WINDOWS, blocks: true },
    Policy { name: "one", windows: &[(20, 7)], blocks: false },
    Policy { name: "one-blocking", windows: &[(20, 7)], blocks: true },
    // This one lets a cell outgrow its byte without an override, which would bar the fast path.
    Policy { name: "one-roomy", windows: &[(600, 60)], blocks: false },
];

impl Policy {
    fn config(&self) -> String {
        let block = format!("block_seconds = {}", BLOCK_MS / 1_000);
        policy(self.name, self.windows, if self.blocks { &block } else { "" })
    }
}

/// One id under one policy.
struct Limiter<'a> {
    clocked: &'a Clocked,
    policy: &'a Policy,
    id: u32,
}

impl Limiter<'_> {
    fn path(&self, route: &str) -> String {
        format!("/ratelimit/{}{route}?policy={}", self.id, self.policy.name)
    }

    fn hit_at(&self, time: i64, cost: u64) -> Reply {
        self.clocked.set(time);
        self.clocked.app.get(&format!("{}&cost={cost}", self.path("")))
    }
}

/// Checks `property` under each policy, on a new id for each case.
fn check<S: Strategy>(strategy: impl Fn(&Policy) -> S, property: impl Fn(&Limiter, S::Value)) {
    let config: String = POLICIES.iter().map(Policy::config).collect();
    let clocked = Clocked::start(&config);
    let hit_script = clocked.relay.script_run_by(|| clocked.app.get("/ratelimit/probe"));
    let last_id = Cell::new(0);
    for policy in &POLICIES {
        let config = Config {
            cases: 24,
            rng_seed: RngSeed::Fixed(61),
            failure_persistence: None,
            ..Config::default()
        };
        let result = TestRunner::new(config).run(&strategy(policy), |value| {
            last_id.update(|id| id + 1);
            property(&Limiter { clocked: &clocked, policy, id: last_id.get() }, value);
            Ok(())
        });
        result.unwrap_or_else(|error| panic!("under `{}`: {error}", policy.name));
        assert_paths_ran(policy, &clocked.relay.take_answers(&hit_script));
    }
}

/// The hit script answers a hit that took the fast path with an integer.
fn assert_paths_ran(policy: &Policy, answers: &[redis::Value]) {
    let name = policy.name;
    let is_fast = |answer| matches!(answer, &redis::Value::Int(_));
    assert!(!answers.iter().all(is_fast), "the general path never ran under `{name}`");
    if policy.windows.len() == 1 {
        assert!(answers.iter().any(is_fast), "the fast path never ran under `{name}`");
    }
}

fn pause() -> impl Strategy<Value = i64> {
    prop_oneof![4 => 0..40_i64, 3 => 0..1_500_i64, 1 => 0..30_000_i64]
}

#[test]
fn no_span_admits_more_than_the_limit_and_the_advertised_wait_is_exact() {
    let hits = |_: &Policy| prop::collection::vec((pause(), 1..=6_u64), 1..80);
    check(hits, |limiter, hits| {
        let mut now = 0;
        let mut admitted = Vec::new();
        for (pause, cost) in hits {
            now += pause;
            let reply = limiter.hit_at(now, cost);
            if let Some(wait) = reply.json["retry_after_ms"].as_i64() {
                now += wait;
                assert_no_shorter_wait(limiter, &admitted, cost, wait, now - 1);
                limiter.hit_at(now, cost).ok();
            } else {
                reply.ok();
            }
            admitted.push((now, cost));
            for &(limit, seconds) in limiter.policy.windows {
                assert!(spent_since(&admitted, now - i64::from(seconds) * 1_000) <= limit);
            }
        }
    });
}

/// Asserts that `cost` is rightly refused at `last_moment`, the last millisecond of its wait.
fn assert_no_shorter_wait(
    limiter: &Limiter,
    admitted: &[(i64, u64)],
    cost: u64,
    wait: i64,
    last_moment: i64,
) {
    let policy = limiter.policy;
    // Once its block has ended, another refusal would start the next one.
    let would_block_again = policy.blocks && wait > BLOCK_MS;
    if !would_block_again {
        limiter.hit_at(last_moment, cost).problem(429, "rate_limited");
    }

    let is_blocked = policy.blocks && wait == BLOCK_MS;
    // A hit may be released up to one bucket late.
    let is_too_full = policy.windows.iter().any(|&(limit, seconds)| {
        let span = i64::from(seconds) * 1_000;
        spent_since(admitted, last_moment - span - span / 60 - 1) + cost > limit
    });
    assert!(is_blocked || is_too_full);
}

fn spent_since(admitted: &[(i64, u64)], start: i64) -> u64 {
    admitted.iter().filter(|(time, _)| *time >= start).map(|(_, cost)| cost).sum()
}

#[derive(Clone, Debug)]
enum Step {
    Wait(i64),
    Hit(u64),
    Refund(u64),
    Override(Option<Vec<u64>>),
    Reset,
}

fn step(window_count: usize) -> impl Strategy<Value = Step> {
    // The large ones need cells of two and of four bytes.
    let cost = || prop_oneof![8 => 0..7_u64, 2 => 200..300_u64, 1 => 65_000..66_000_u64, 1 => Just(u32::MAX.into())];
    let limit = || prop_oneof![1 => 0..12_u64, 1 => 250..600_u64, 4 => 66_000..200_000_u64, 1 => Just(u32::MAX.into())];
    // An override bars the fast path, so an id that has such a path must often be without one.
    let share_of_sets = if window_count == 1 { 0.4 } else { 0.8 };
    let limits =
        prop::option::weighted(share_of_sets, prop::collection::vec(limit(), window_count));
    prop_oneof![
        6 => pause().prop_map(Step::Wait),
        1 => (-9_000..0_i64).prop_map(Step::Wait),
        12 => cost().prop_map(Step::Hit),
        2 => cost().prop_map(Step::Refund),
        2 => limits.prop_map(Step::Override),
        1 => Just(Step::Reset),
    ]
}

/// One window, as a list of (bucket, cost).
struct Window {
    span: i64,
    limit: u64,
    hits: Vec<(i64, u64)>,
}

impl Window {
    fn bucket(&self, now: i64) -> i64 {
        let newest = self.hits.last().map_or(0, |hit| hit.0);
        ((EPOCH_MS + now) * 60 / self.span).max(newest)
    }

    fn live(&self, now: i64) -> Vec<(i64, u64)> {
        self.hits.iter().copied().filter(|hit| hit.0 > self.bucket(now) - 61).collect()
    }

    fn used(&self, now: i64) -> u64 {
        self.live(now).iter().map(|hit| hit.1).sum()
    }

    fn refund(&mut self, mut cost: u64, now: i64) {
        self.hits = self.live(now);
        for hit in self.hits.iter_mut().rev() {
            let taken = cost.min(hit.1);
            hit.1 -= taken;
            cost -= taken;
        }
        self.hits.retain(|hit| hit.1 > 0);
    }

    fn describe(&self, now: i64) -> Value {
        let in_bucket =
            |bucket| self.hits.iter().filter(|hit| hit.0 == bucket).map(|hit| hit.1).sum::<u64>();
        let buckets: Vec<_> = (self.bucket(now) - 60..=self.bucket(now)).map(in_bucket).collect();
        let (used, limit) = (self.used(now), self.limit);
        let mut window = json!({ "seconds": self.span / 1_000, "limit": limit, "used": used, "remaining": limit.saturating_sub(used), "buckets": buckets });
        if used >= limit && limit > 0 {
            let leaves_at = |hit: &(i64, u64)| ((hit.0 + 61) * self.span + 59) / 60 - EPOCH_MS;
            let frees_at =
                self.hits.iter().map(leaves_at).find(|&time| time > now && self.used(time) < limit);
            window["retry_after_ms"] = (frees_at.unwrap() - now).into();
        }
        window
    }
}

struct Model {
    windows: Vec<Window>,
    blocks: bool,
    blocked_until: i64,
}

impl Model {
    fn new(policy: &Policy) -> Self {
        let windows = policy.windows.iter().map(|&(limit, seconds)| Window {
            span: i64::from(seconds) * 1_000,
            limit,
            hits: Vec::new(),
        });
        Self { windows: windows.collect(), blocks: policy.blocks, blocked_until: i64::MIN }
    }

    fn set_limits(&mut self, limits: impl IntoIterator<Item = u64>) {
        for (window, limit) in self.windows.iter_mut().zip(limits) {
            window.limit = limit;
        }
    }

    fn refund(&mut self, cost: u64, now: i64) {
        for window in &mut self.windows {
            window.refund(cost, now);
        }
    }

    fn reset(&mut self) {
        for window in &mut self.windows {
            window.hits.clear();
        }
        self.blocked_until = i64::MIN;
    }

    fn fits(&self, cost: u64, time: i64) -> bool {
        time >= self.blocked_until
            && self.windows.iter().all(|window| window.used(time) + cost <= window.limit)
    }

    /// The status and the members that the reply must have.
    fn hit(&mut self, cost: u64, now: i64) -> (u16, Value) {
        let needed = cost.max(1);
        if self.windows.iter().any(|window| needed > window.limit) {
            return (429, json!({ "allowed": false, "code": "cost_exceeds_limit" }));
        }
        if self.fits(needed, now) {
            for window in self.windows.iter_mut().filter(|_| cost > 0) {
                window.hits = [window.live(now), vec![(window.bucket(now), cost)]].concat();
            }
            let remaining = self.windows.iter().map(|window| window.limit - window.used(now)).min();
            return (200, json!({ "allowed": true, "remaining": remaining }));
        }
        if self.blocks && cost > 0 && now >= self.blocked_until {
            self.blocked_until = now + BLOCK_MS;
        }
        let mut too_soon = 0;
        let mut enough = 1 << 24;
        while enough - too_soon > 1 {
            let middle = (too_soon + enough) / 2;
            if self.fits(needed, now + middle) {
                enough = middle;
            } else {
                too_soon = middle;
            }
        }
        (429, json!({ "allowed": false, "code": "rate_limited", "retry_after_ms": enough }))
    }
}

#[test]
fn refunds_overrides_blocks_wide_cells_and_a_stepping_clock_match_the_model() {
    let steps = |policy: &Policy| prop::collection::vec(step(policy.windows.len()), 1..120);
    check(steps, |limiter, steps| {
        let app = &limiter.clocked.app;
        let mut model = Model::new(limiter.policy);
        let mut now = 0;
        limiter.clocked.set(now);
        for step in steps {
            match step {
                Step::Wait(pause) => {
                    now += pause;
                    limiter.clocked.set(now);
                }
                Step::Hit(cost) => {
                    let (status, members) = model.hit(cost, now);
                    limiter.hit_at(now, cost).status(status).has(members);
                }
                Step::Refund(cost) => {
                    model.refund(cost, now);
                    app.post(&format!("{}&cost={cost}", limiter.path("/refund"))).ok();
                }
                Step::Override(Some(limits)) => {
                    let body = json!({ "limits": limits });
                    model.set_limits(limits);
                    app.send("PUT", &limiter.path("/override"), &body).status(200).has(body);
                }
                Step::Override(None) => {
                    model.set_limits(limiter.policy.windows.iter().map(|&(limit, _)| limit));
                    app.call("DELETE", &limiter.path("/override"))
                        .status(200)
                        .has(json!({ "limits": null }));
                }
                Step::Reset => {
                    model.reset();
                    app.call("DELETE", &limiter.path("")).ok();
                }
            }
            let windows: Vec<_> = model.windows.iter().map(|window| window.describe(now)).collect();
            app.get(&limiter.path("/window")).status(200).has(json!({ "windows": windows }));
        }
    });
}
