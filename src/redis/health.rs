//! What the primaries say about themselves.

use std::collections::HashMap;

use futures_util::future::join_all;
use redis::{InfoDict, cmd};
use tokio::time::Instant;

use super::client::Redis;
use super::error::{Cause, Result};
use super::node::Node;

/// The first to let a script declare its flags, and so to refuse it whole when memory is full.
const MAJOR_VERSION_MIN: u32 = 7;

#[derive(Default)]
pub struct Health {
    /// Why a primary gave no answer, if one did not. The other members are about those that did.
    pub outage: Option<Cause>,
    /// Why a primary refuses every write, if its disk is the cause. It still answers reads.
    pub disk_failure: Option<Cause>,
    /// The version of a primary that is too old.
    pub unsupported_version: Option<String>,
    /// Any policy but `noeviction`, which would silently zero counters and limits.
    pub eviction_policy: Option<String>,
    pub hides_eviction_policy: bool,
    /// On the fullest primary that shows it, and 0 without a limit.
    pub memory_used_ratio: Option<f64>,
    /// For each primary that shows a limit, the bytes that it has left.
    pub memory_left: Vec<u64>,
}

/// What one primary shows. A host may forbid `INFO`, or leave lines out of it.
struct PrimaryStatus {
    disk_failure: Option<Cause>,
    version: Option<String>,
    eviction_policy: Option<String>,
    memory_used_ratio: Option<f64>,
    memory_left: Option<u64>,
}

/// Fails only if no primary answers, since the shards that live can be served without the others.
pub async fn check(redis: &Redis, deadline: Instant) -> Result<Health> {
    let primaries = redis.primaries(deadline).await?;
    let questions = primaries.iter().map(|primary| PrimaryStatus::of(primary, deadline));
    let statuses = join_all(questions).await;
    let has_answer = statuses.iter().any(Result::is_ok);

    let mut health = Health::default();
    for status in statuses {
        match status {
            Ok(status) => health.include(status),
            Err(cause) if has_answer => health.outage = Some(cause),
            Err(cause) => return Err(cause.into()),
        }
    }
    Ok(health)
}

impl Health {
    /// Whether any primary may evict keys, or `None` if that cannot be told.
    pub fn is_evicting(&self) -> Option<bool> {
        if self.eviction_policy.is_some() {
            Some(true)
        } else if self.hides_eviction_policy || self.outage.is_some() {
            None
        } else {
            Some(false)
        }
    }

    fn include(&mut self, status: PrimaryStatus) {
        self.disk_failure = self.disk_failure.take().or(status.disk_failure);
        if let Some(version) = status.version
            && is_too_old(&version)
        {
            self.unsupported_version = Some(version);
        }
        match status.eviction_policy {
            Some(policy) if policy == "noeviction" => {}
            Some(policy) => self.eviction_policy = Some(policy),
            None => self.hides_eviction_policy = true,
        }
        self.memory_left.extend(status.memory_left);
        if status.memory_used_ratio > self.memory_used_ratio {
            self.memory_used_ratio = status.memory_used_ratio;
        }
    }
}

impl PrimaryStatus {
    async fn of(primary: &Node, deadline: Instant) -> Result<Self, Cause> {
        let info = primary.info(deadline).await?.unwrap_or_else(|| InfoDict::new(""));
        if info.get::<String>("role").is_some_and(|role| role == "slave") {
            return Err(Cause::Demoted);
        }
        let eviction_policy = match info.get("maxmemory_policy") {
            Some(policy) => Some(policy),
            None => configured_policy(primary, deadline).await?,
        };
        // Redis refuses `PING` for as long as its disk makes it refuse writes.
        let ping = primary.ask::<String>(&cmd("PING"), deadline).await;
        Ok(Self {
            disk_failure: ping.err().filter(|cause| matches!(cause, Cause::CannotSave(_))),
            version: info.get("redis_version"),
            eviction_policy,
            memory_used_ratio: memory_used_ratio(&info),
            memory_left: memory_left(&info),
        })
    }
}

async fn configured_policy(primary: &Node, deadline: Instant) -> Result<Option<String>, Cause> {
    const SETTING: &str = "maxmemory-policy";

    let question = cmd("CONFIG").arg("GET").arg(SETTING).clone();
    match primary.ask::<HashMap<String, String>>(&question, deadline).await {
        Ok(mut settings) => Ok(settings.remove(SETTING)),
        // Hosts word their refusals in many ways, and any of them shows that the server is up.
        Err(Cause::Refused(..) | Cause::UnexpectedReply) => Ok(None),
        Err(cause) => Err(cause),
    }
}

fn memory_used_ratio(info: &InfoDict) -> Option<f64> {
    let used: f64 = info.get("used_memory")?;
    let limit: f64 = info.get("maxmemory")?;
    Some(if limit > 0. { used / limit } else { 0. })
}

fn memory_left(info: &InfoDict) -> Option<u64> {
    let limit = info.get::<u64>("maxmemory").filter(|&limit| limit > 0)?;
    Some(limit.saturating_sub(info.get("used_memory")?))
}

fn is_too_old(version: &str) -> bool {
    let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
    major.is_some_and(|major| major < MAJOR_VERSION_MIN)
}

/// Why a primary refuses `WAIT`, if writes need that and one does.
pub async fn wait_refusal(redis: &Redis, deadline: Instant) -> Option<Cause> {
    if !redis.waits_for_replicas() {
        return None;
    }
    let primaries = redis.primaries(deadline).await.ok()?;
    // A wait for no replicas returns at once.
    let wait = cmd("WAIT").arg(0).arg(1).clone();
    let questions = primaries.iter().map(|primary| primary.ask::<i64>(&wait, deadline));
    let mut failures = join_all(questions).await.into_iter().filter_map(Result::err);
    failures.find(Cause::is_forbidden)
}
