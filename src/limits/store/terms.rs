//! An id's own terms under a policy: its plan and its override. `lua/limits/terms.lua` describes how
//! they are stored.
//!
//! Each limit follows its window's name, so that it keeps its meaning if the policy's windows change.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use redis::Value;
use serde::Serialize;
use tokio::time::Instant;

use super::keys::{KeyName, LimiterKeys};
use super::listing::{ScanPage, scan_page};
use super::replies;
use crate::deadline::Pace;
use crate::limits::policy::{Limiter, Plan, Policy, StoredPlan};
use crate::limits::window::{BillingDate, Span, Window};
use crate::redis::{
    Access, Call, CallError, Channel, Context, Result, ScanPosition, Script, Unreadable, Workload,
    isolate_damage, parse, script,
};

static LIMIT_AMEND: LazyLock<Script> = script!("limits/amend");

pub struct Terms {
    pub(super) context: Context,
}

#[derive(Default)]
pub struct OwnTerms {
    pub plan: StoredPlan,
    /// The limits in force, if the id has an override.
    pub limits: Option<Vec<u64>>,
    /// When the override ends, if it does.
    pub ends: Option<Timestamp>,
}

pub struct Override {
    pub policy: String,
    /// Under `hash_ids`, `#` and the id's hash.
    pub id: String,
    /// `None` if the key is damaged.
    pub limits: Option<Vec<u64>>,
    pub expires_at: Option<Timestamp>,
}

/// The argument of `amend.lua`.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Amendment<'a> {
    Plan { tier: Option<&'a str>, date: Option<i8> },
    Override { limits: Option<String>, ms: Option<u64> },
}

impl Terms {
    pub async fn get(&self, limiter: &Limiter, deadline: Instant) -> Result<OwnTerms> {
        let Context { redis, clock, .. } = &self.context;
        let _admission = redis.admit(Workload::Checks, 1)?;
        let calls = self.ask(&self.key(limiter), Channel::Reads).into();
        let replies = redis.run(Access::Read, calls, deadline).await;
        read(&limiter.policy, limiter.plan, &replies, clock.now())
    }

    /// A plan with neither a tier nor a date is removed.
    pub async fn set_plan(
        &self,
        limiter: &Limiter,
        plan: &StoredPlan,
        deadline: Instant,
    ) -> Result<()> {
        let date = plan.month_starts.map(BillingDate::number);
        self.amend(limiter, Amendment::Plan { tier: plan.tier.as_deref(), date }, deadline).await
    }

    /// `limits` have passed [`Policy::check_limits`]. Without any, the override is removed.
    pub async fn set_override(
        &self,
        limiter: &Limiter,
        limits: Option<&[u64]>,
        ttl_seconds: Option<u32>,
        deadline: Instant,
    ) -> Result<()> {
        let spans = limiter.policy.windows.iter().map(|window| window.span);
        let limits = limits.map(|limits| encode_limits(spans.zip(limits.iter().copied())));
        let ms = ttl_seconds.map(|seconds| u64::from(seconds) * 1_000);
        self.amend(limiter, Amendment::Override { limits, ms }, deadline).await
    }

    /// Some of the overrides that are in force under `policies`, from `start` on.
    pub async fn list_overrides(
        &self,
        policies: &[Arc<Policy>],
        start: Option<ScanPosition>,
        pace: Pace,
    ) -> Result<ScanPage<Override>> {
        let only_policy = if let [only] = policies { Some(only.name.as_str()) } else { None };
        let pattern = KeyName::pattern(&self.context.namespace, only_policy, "o");
        let read = |names, deadline| self.read_overrides(policies, names, deadline);
        scan_page(&self.context, pattern, start, pace, read).await
    }

    async fn read_overrides(
        &self,
        policies: &[Arc<Policy>],
        names: Vec<String>,
        deadline: Instant,
    ) -> Result<Vec<Override>> {
        let Context { redis, namespace, clock } = &self.context;
        let mut wanted = Vec::new();
        let mut calls = Vec::new();
        for name in &names {
            let Some(key) = KeyName::parse(namespace, name) else { continue };
            let Some(policy) = policies.iter().find(|policy| key.belongs_to(policy)) else {
                continue;
            };
            calls.extend(self.ask(name, Channel::Pool));
            wanted.push((policy, key.id));
        }

        let replies = redis.run(Access::Read, calls, deadline).await;
        let mut overrides = Vec::new();
        for ((policy, id), replies) in wanted.into_iter().zip(replies.chunks(2)) {
            let (limits, expires_at) =
                match isolate_damage(read(policy, Plan::DEFAULT, replies, clock.now()))? {
                    Ok(OwnTerms { limits: None, .. }) => continue,
                    Ok(terms) => (terms.limits, terms.ends),
                    Err(_) => (None, None),
                };
            overrides.push(Override { policy: policy.name.clone(), id, limits, expires_at });
        }
        Ok(overrides)
    }

    async fn amend(
        &self,
        limiter: &Limiter,
        amendment: Amendment<'_>,
        deadline: Instant,
    ) -> Result<()> {
        let redis = &self.context.redis;
        let _admission = redis.admit(Workload::Checks, 1)?;
        let call = redis.script(&LIMIT_AMEND, &[self.key(limiter)]).packed(&amendment);
        replies::done(
            redis.call(Access::Write, call.channel(Channel::CheckWrites), deadline).await?,
        )
    }

    /// [`read`] reads the replies.
    fn ask(&self, key: &str, channel: Channel) -> [Call; 2] {
        ["GET", "PEXPIRETIME"].map(|name| self.context.redis.command(name, key).channel(channel))
    }

    fn key(&self, limiter: &Limiter) -> String {
        LimiterKeys::new(&self.context.namespace, limiter).terms()
    }
}

/// Such as `,60:500,month:9000`.
pub fn encode_limits(windows: impl Iterator<Item = (Span, u64)>) -> String {
    windows.map(|(span, limit)| format!(",{}:{limit}", span.stored_name())).collect()
}

pub fn decode_limits(text: &str) -> Option<Vec<Window>> {
    let mut entries = text.split(',');
    entries.next().filter(|before_the_first| before_the_first.is_empty())?;
    let window = |entry: &str| {
        let (name, limit) = entry.split_once(':')?;
        Some(Window::new(limit.parse().ok()?, Span::named(name)?))
    };
    entries.map(window).collect()
}

/// An override without a plan ends when its key expires.
fn read(
    policy: &Policy,
    requested: Plan,
    replies: &[Result<Value, CallError>],
    now: Timestamp,
) -> Result<OwnTerms> {
    let Some(stored) = parse::<Option<Vec<u8>>>(replies[0].clone()?)? else {
        return Ok(OwnTerms::default());
    };
    let terms = str::from_utf8(&stored).ok().and_then(|text| decode(policy, requested, text, now));
    let terms = terms.ok_or(Unreadable::Malformed)?;
    let ends = terms.ends.or(time(parse(replies[1].clone()?)?)).filter(|_| terms.limits.is_some());
    Ok(OwnTerms { ends, ..terms })
}

/// `requested` is what a request says of the id's plan. Returns `None` if the text is damaged.
fn decode(policy: &Policy, requested: Plan, text: &str, now: Timestamp) -> Option<OwnTerms> {
    let (plan, limits) = text.split_at(text.find(',').unwrap_or(text.len()));
    let (plan, ends) = match plan.split(' ').collect::<Vec<_>>()[..] {
        [tier, date, ends] => {
            let tier = (tier != "-").then(|| tier.to_owned());
            let month_starts = date.parse::<i64>().ok()?.try_into().ok();
            (StoredPlan { tier, month_starts }, time(ends.parse().ok()?))
        }
        [""] if !limits.is_empty() => (StoredPlan::default(), None),
        _ => return None,
    };
    let own = decode_limits(limits)?;
    let has_override = !own.is_empty() && ends.is_none_or(|ends| ends > now);

    // A window that the override does not name keeps its limit, and the slots are then left out.
    let tier = requested.tier.or_else(|| policy.tier_position(plan.tier.as_ref()?));
    let limits = Plan { tier, ..requested }.windows(policy).filter_map(|window| {
        let named = own.iter().find(|own| own.span == window.span).map(|own| own.limit);
        named.or((window.span != Span::Concurrent).then_some(window.limit))
    });
    Some(OwnTerms { limits: has_override.then(|| limits.collect()), plan, ends })
}

/// A time that is 0 or less stands for never.
fn time(unix_ms: i64) -> Option<Timestamp> {
    Timestamp::from_millisecond(unix_ms).ok().filter(|_| unix_ms > 0)
}
