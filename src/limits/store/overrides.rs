//! An id's own limits, stored in a form such as `,60:500,month:9000`.
//!
//! Each limit follows its window's name, so that it keeps its meaning if the policy's windows change.
//! `lua/limits/limiter.lua` reads this form too.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use redis::Value;
use tokio::time::Instant;

use super::keys::{LimiterKeys, OverrideKey};
use crate::deadline::Pace;
use crate::limits::policy::{Limiter, Plan, Policy};
use crate::limits::window::Span;
use crate::redis::{
    Access, Call, Channel, Context, Result, Scan, ScanPosition, Unreadable, Workload,
    isolate_damage, parse,
};

/// A page ends once it has this many overrides, or after this many steps of the scan.
const PAGE_OVERRIDES: usize = 100;
const SCAN_STEPS_MAX: usize = 64;

pub struct Overrides {
    pub(super) context: Context,
}

pub struct Override {
    pub policy: String,
    /// Under `hash_ids`, `#` and the id's hash.
    pub id: String,
    /// `None` if the key is damaged.
    pub limits: Option<Vec<u64>>,
    pub expires_at: Option<Timestamp>,
}

pub struct OverridePage {
    pub overrides: Vec<Override>,
    /// `None` after the last page.
    pub next: Option<ScanPosition>,
}

impl Overrides {
    /// The limits in force, if the id has an override.
    pub async fn get(&self, limiter: &Limiter, deadline: Instant) -> Result<Option<Vec<u64>>> {
        let reply = self.send(Access::Read, self.command("GET", limiter), deadline).await?;
        match parse::<Option<String>>(reply)? {
            Some(text) => Ok(Some(decode(&limiter.policy, limiter.plan, &text)?)),
            None => Ok(None),
        }
    }

    /// `limits` have passed [`Policy::check_limits`].
    pub async fn set(
        &self,
        limiter: &Limiter,
        limits: &[u64],
        ttl_seconds: Option<u32>,
        deadline: Instant,
    ) -> Result<()> {
        let mut call = self.command("SET", limiter).arg(encode(&limiter.policy, limits));
        if let Some(ttl_seconds) = ttl_seconds {
            call = call.arg("EX").arg(ttl_seconds);
        }
        self.send(Access::Write, call, deadline).await.map(drop)
    }

    pub async fn clear(&self, limiter: &Limiter, deadline: Instant) -> Result<()> {
        self.send(Access::Write, self.command("UNLINK", limiter), deadline).await.map(drop)
    }

    /// Some of the overrides that are in force under `policies`, from `start` on.
    pub async fn list(
        &self,
        policies: &[Arc<Policy>],
        start: Option<ScanPosition>,
        pace: Pace,
    ) -> Result<OverridePage> {
        let Context { redis, namespace, .. } = &self.context;
        let only_policy = if let [only] = policies { Some(only.name.as_str()) } else { None };
        let mut scan =
            Scan::start(redis, OverrideKey::pattern(namespace, only_policy), pace.next_deadline())
                .await?;
        if let Some(start) = start {
            scan.resume(&start);
        }
        let mut overrides = Vec::new();
        for _ in 0..SCAN_STEPS_MAX {
            if overrides.len() >= PAGE_OVERRIDES && !scan.is_at_end() {
                break;
            }
            let Some(found) = scan.next(pace.next_deadline()).await? else {
                return Ok(OverridePage { overrides, next: None });
            };
            overrides.extend(self.read_keys(policies, &found, pace.next_deadline()).await?);
        }
        Ok(OverridePage { overrides, next: Some(scan.position()) })
    }

    async fn read_keys(
        &self,
        policies: &[Arc<Policy>],
        names: &[Vec<u8>],
        deadline: Instant,
    ) -> Result<Vec<Override>> {
        let Context { redis, namespace, .. } = &self.context;
        let mut wanted = Vec::new();
        let mut calls = Vec::new();
        for name in names.iter().filter_map(|name| str::from_utf8(name).ok()) {
            let Some(key) = OverrideKey::parse(namespace, name) else { continue };
            let applies = |policy: &&Arc<Policy>| {
                policy.name == key.policy && policy.hash_ids == key.is_hashed
            };
            let Some(policy) = policies.iter().find(applies) else { continue };
            let ask = |command| redis.command(command, name).channel(Channel::Pool);
            calls.extend(["GET", "PEXPIRETIME"].map(ask));
            wanted.push((policy, key.id));
        }

        let replies = redis.run(Access::Read, calls, deadline).await;
        let mut overrides = Vec::new();
        for ((policy, id), [stored, expiry]) in wanted.into_iter().zip(replies.as_chunks().0) {
            let limits = match isolate_damage(stored.clone())? {
                Ok(Value::Nil) => continue,
                Ok(stored) => parse::<String>(stored)
                    .ok()
                    .and_then(|text| decode(policy, Plan::DEFAULT, &text).ok()),
                Err(_) => None,
            };
            // It is negative for a key that never expires.
            let expiry_ms: i64 = parse(expiry.clone()?)?;
            let expires_at = Timestamp::from_millisecond(expiry_ms).ok().filter(|_| expiry_ms > 0);
            overrides.push(Override { policy: policy.name.clone(), id, limits, expires_at });
        }
        Ok(overrides)
    }

    fn command(&self, name: &'static str, limiter: &Limiter) -> Call {
        self.context
            .redis
            .command(name, &LimiterKeys::new(&self.context.namespace, limiter).limits())
    }

    async fn send(&self, access: Access, call: Call, deadline: Instant) -> Result<Value> {
        let redis = &self.context.redis;
        let _admission = redis.admit(Workload::Checks, 1)?;
        let channel = if access == Access::Write { Channel::CheckWrites } else { Channel::Reads };
        Ok(redis.call(access, call.channel(channel), deadline).await?)
    }
}

fn encode(policy: &Policy, limits: &[u64]) -> String {
    let windows = policy.windows.iter().zip(limits);
    windows.map(|(window, limit)| format!(",{}:{limit}", window.span.stored_name())).collect()
}

/// The limit in force for each window, and for the slots only if the text names them. Any other
/// window that it does not name keeps the plan's limit.
fn decode(policy: &Policy, plan: Plan, text: &str) -> Result<Vec<u64>, Unreadable> {
    let entries = text.strip_prefix(',').ok_or(Unreadable::Malformed)?.split(',');
    let stored: Option<HashMap<_, _>> = entries.map(decode_entry).collect();
    let stored = stored.ok_or(Unreadable::Malformed)?;
    let limits = plan.windows(policy).filter_map(|window| {
        let own = stored.get(window.span.stored_name().as_str()).copied();
        own.or((window.span != Span::Concurrent).then_some(window.limit))
    });
    Ok(limits.collect())
}

fn decode_entry(entry: &str) -> Option<(&str, u64)> {
    let (name, limit) = entry.split_once(':')?;
    Some((name, limit.parse().ok()?))
}
