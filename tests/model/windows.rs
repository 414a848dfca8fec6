//! Random hits, refunds, overrides and clock steps, against a list of every hit.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use super::clock::{Clocked, EPOCH_MS};
use crate::support::policy;

const WINDOWS: [(u64, u32); 3] = [(6, 1), (20, 7), (40, 60)];
const BLOCK_MS: i64 = 3_000;

fn check<S: Strategy>(strategy: S, case: impl Fn(&Clocked, &str, S::Value)) {
    let config = policy("plain", &WINDOWS, "") + &policy("blocking", &WINDOWS, "block_seconds = 3");
    let (clocked, cases) = (Clocked::start(&config), Cell::new(0));
    let config = Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(61),
        failure_persistence: None,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&strategy, |value| {
        case(&clocked, &format!("/ratelimit/{}", cases.replace(cases.get() + 1)), value);
        Ok(())
    });
    result.unwrap();
}

fn pause() -> impl Strategy<Value = i64> {
    prop_oneof![4 => 0..40_i64, 3 => 0..1_500_i64, 1 => 0..30_000_i64]
}

#[test]
fn no_span_admits_more_than_the_limit_and_the_advertised_wait_is_exact() {
    check(prop::collection::vec((pause(), 1..=6_u64), 1..80), |clocked, path, steps| {
        let (mut now, mut admitted) = (0, Vec::new());
        for (pause, cost) in steps {
            let hit_at = |time| {
                clocked.set(time);
                clocked.app.get(&format!("{path}?policy=plain&cost={cost}"))
            };
            now += pause;
            if let Some(wait) = hit_at(now).json["retry_after_ms"].as_i64() {
                now += wait;
                hit_at(now - 1).problem(429, "rate_limited");
                hit_at(now).ok();
                // Some window was still too full of hits that were at most one bucket overdue.
                assert!(WINDOWS.iter().any(|&(limit, seconds)| {
                    let span = i64::from(seconds) * 1_000;
                    spent_since(&admitted, now - 1 - span - span / 60 - 1) + cost > limit
                }));
            }
            admitted.push((now, cost));
            for (limit, seconds) in WINDOWS {
                assert!(spent_since(&admitted, now - i64::from(seconds) * 1_000) <= limit);
            }
        }
    });
}

fn spent_since(admitted: &[(i64, u64)], start: i64) -> u64 {
    admitted.iter().filter(|(time, _)| *time >= start).map(|(_, cost)| cost).sum()
}

#[derive(Clone, Debug)]
enum Step {
    Wait(i64),
    Hit(u64),
    Refund(u64),
    Override(Option<[u64; 3]>),
    Reset,
}

fn step() -> impl Strategy<Value = Step> {
    // The large ones need cells of two and of four bytes.
    let cost = || prop_oneof![8 => 0..7_u64, 2 => 200..300_u64, 1 => 65_000..66_000_u64, 1 => Just(u32::MAX.into())];
    let limit = || prop_oneof![1 => 0..12_u64, 1 => 250..600_u64, 4 => 66_000..200_000_u64, 1 => Just(u32::MAX.into())];
    prop_oneof![
        6 => pause().prop_map(Step::Wait),
        1 => (-9_000..0_i64).prop_map(Step::Wait),
        12 => cost().prop_map(Step::Hit),
        2 => cost().prop_map(Step::Refund),
        2 => prop::option::weighted(0.8, [limit(), limit(), limit()]).prop_map(Step::Override),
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
            (hit.1, cost) = (hit.1 - taken, cost - taken);
        }
        self.hits.retain(|hit| hit.1 > 0);
    }

    fn describe(&self, now: i64) -> Value {
        let in_bucket =
            |bucket| self.hits.iter().filter(|hit| hit.0 == bucket).map(|hit| hit.1).sum::<u64>();
        let buckets: Vec<_> = (self.bucket(now) - 60..=self.bucket(now)).map(in_bucket).collect();
        let (used, limit) = (self.used(now), self.limit);
        json!({ "seconds": self.span / 1_000, "limit": limit, "used": used, "remaining": limit.saturating_sub(used), "buckets": buckets })
    }
}

struct Model {
    windows: Vec<Window>,
    blocks: bool,
    blocked_until: i64,
}

impl Model {
    fn fits(&self, cost: u64, time: i64) -> bool {
        time >= self.blocked_until
            && self.windows.iter().all(|window| window.used(time) + cost <= window.limit)
    }

    /// The members that the reply must have.
    fn hit(&mut self, cost: u64, now: i64) -> Value {
        let judged = cost.max(1);
        if self.windows.iter().any(|window| judged > window.limit) {
            return json!({ "allowed": false, "code": "cost_exceeds_limit" });
        }
        if self.fits(judged, now) {
            for window in self.windows.iter_mut().filter(|_| cost > 0) {
                window.hits = [window.live(now), vec![(window.bucket(now), cost)]].concat();
            }
            let remaining = self.windows.iter().map(|window| window.limit - window.used(now)).min();
            return json!({ "allowed": true, "remaining": remaining });
        }
        if self.blocks && cost > 0 && now >= self.blocked_until {
            self.blocked_until = now + BLOCK_MS;
        }
        let (mut too_soon, mut enough) = (0, 1 << 24);
        while enough - too_soon > 1 {
            let middle = (too_soon + enough) / 2;
            *(if self.fits(judged, now + middle) { &mut enough } else { &mut too_soon }) = middle;
        }
        json!({ "allowed": false, "code": "rate_limited", "retry_after_ms": enough })
    }
}

#[test]
fn refunds_overrides_blocks_wide_cells_and_a_stepping_clock_match_the_model() {
    check(
        (any::<bool>(), prop::collection::vec(step(), 1..120)),
        |clocked, path, (blocks, steps)| {
            let (app, query) =
                (&clocked.app, if blocks { "policy=blocking" } else { "policy=plain" });
            let windows = WINDOWS.map(|(limit, seconds)| Window {
                span: i64::from(seconds) * 1_000,
                limit,
                hits: Vec::new(),
            });
            let (mut model, mut now) =
                (Model { windows: windows.into(), blocks, blocked_until: i64::MIN }, 0);
            clocked.set(now);
            for step in steps {
                match step {
                    Step::Wait(pause) => {
                        now += pause;
                        clocked.set(now);
                    }
                    Step::Hit(cost) => drop(
                        app.get(&format!("{path}?{query}&cost={cost}")).has(model.hit(cost, now)),
                    ),
                    Step::Refund(cost) => {
                        model.windows.iter_mut().for_each(|window| window.refund(cost, now));
                        app.post(&format!("{path}/refund?{query}&cost={cost}")).ok();
                    }
                    Step::Override(limits) => {
                        let in_force = limits.unwrap_or(WINDOWS.map(|window| window.0));
                        model
                            .windows
                            .iter_mut()
                            .zip(in_force)
                            .for_each(|(window, limit)| window.limit = limit);
                        let (method, body) = limits.map_or(("DELETE", json!({})), |limits| {
                            ("PUT", json!({ "limits": limits }))
                        });
                        app.send(method, &format!("{path}/override?{query}"), body)
                            .has(json!({ "limits": limits }));
                    }
                    Step::Reset => {
                        model.windows.iter_mut().for_each(|window| window.hits.clear());
                        model.blocked_until = i64::MIN;
                        app.call("DELETE", &format!("{path}?{query}")).ok();
                    }
                }
                let windows: Vec<_> =
                    model.windows.iter().map(|window| window.describe(now)).collect();
                app.get(&format!("{path}/window?{query}")).has(json!({ "windows": windows }));
            }
        },
    );
}
