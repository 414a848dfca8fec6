//! Reservations, periods, plans, idempotency keys, exemptions, and what an operator sees.

#[cfg(target_os = "linux")]
mod audit;
mod exemptions;
mod faults;
#[cfg(target_os = "linux")]
mod keys;
mod many_open;
mod operators;
#[cfg(target_os = "linux")]
mod periods;
#[cfg(target_os = "linux")]
mod plans;
mod refusals;
mod reservations;

use std::ops::Deref;

use serde_json::{Value, json};

use crate::support::{Client, Project, Redis, Service, WallClock};

/// What one chat request uses. The windows are long, so that no hit leaves on a slow machine.
const CHAT: &str = r#"
[policies.default]
windows = [{ limit = 1000, seconds = 3600 }]

[policies.tokens]
windows = [{ limit = 1000, seconds = 3600 }, { limit = 5_000_000_000, period = "month" }]
tiers = { pro = [20_000, 90_000_000_000] }

[policies.streams]
concurrent = 2
tiers = { pro = [3] }
"#;

struct Site {
    app: Service,
    redis: Redis,
    project: Project,
}

impl Site {
    fn with(config: &str) -> Self {
        // No test is to straddle the end of a period.
        crate::support::day(0);
        let redis = Redis::start();
        let project = Project::new(&redis.url()).config(config);
        Self { app: project.serve(), redis, project }
    }

    /// With Redis on a clock that the test sets.
    fn at(time: &str, config: &str) -> (Self, WallClock) {
        let clock = WallClock::at(time);
        let redis = Redis::on_clock(&clock);
        let project = Project::new(&redis.url()).config(config);
        (Self { app: project.serve(), redis, project }, clock)
    }

    /// The keys that belong to an id.
    fn keys(&self) -> Vec<String> {
        self.redis.keys("*{*")
    }
}

impl Deref for Site {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.app
    }
}

/// A check of the id `k`.
fn check(policy: &str, cost: u64) -> Value {
    json!({ "id": "k", "policy": policy, "cost": cost })
}

/// What each window of the id `k` has used.
fn used(client: &Client, policy: &str) -> Vec<u64> {
    let reply = client.get(&format!("/ratelimit/k/window?policy={policy}")).ok();
    let windows = reply["windows"].as_array().unwrap().iter().chain(reply.get("concurrent"));
    windows.map(|window| window["used"].as_u64().unwrap()).collect()
}

/// Every row of `/_/usage`, by id and then by time.
pub fn usage(client: &Client, policy: &str) -> Vec<Value> {
    let mut rows = Vec::new();
    let mut cursor = String::new();
    loop {
        let page = client.get(&format!("/_/usage?policy={policy}{cursor}")).ok();
        rows.extend(page["usage"].as_array().unwrap().iter().cloned());
        let Some(next) = page["cursor"].as_str() else { break };
        cursor = format!("&cursor={next}");
    }
    rows.sort_by_key(|row| ["id", "period", "from"].map(|member| row[member].to_string()));
    rows.dedup();
    rows
}
