//! The periods of every id under a policy. `lua/limits/period.lua` describes how they are stored.

use std::sync::Arc;

use jiff::Timestamp;
use redis::Value;
use tokio::time::Instant;

use super::arguments::Attempt;
use super::keys::KeyName;
use super::listing::{ScanPage, scan_page};
use super::target::Target;
use super::{calls, replies};
use crate::deadline::Pace;
use crate::limits::policy::{Policy, StoredId};
use crate::limits::window::{Period, PeriodUsage, Span, Window};
use crate::redis::{
    Access, Channel, Context, Result, ScanPosition, ServerTime, call_on_its_day, isolate_damage,
    parse,
};

/// Matches the end of each period's key, and of no other.
const PERIOD_KINDS: &str = "[dwm]*";

pub struct UsageRow {
    /// Under `hash_ids`, `#` and the id's hash.
    pub id: String,
    pub period: Period,
    /// `None` if the key is damaged.
    pub usage: Option<PeriodUsage>,
}

/// The open and the kept periods of some ids, from `start` on.
pub async fn list(
    context: &Context,
    policy: &Policy,
    start: Option<ScanPosition>,
    pace: Pace,
) -> Result<ScanPage<UsageRow>> {
    if !policy.has_periods() {
        return Ok(ScanPage { rows: Vec::new(), next: None });
    }
    let pattern = KeyName::pattern(&context.namespace, Some(&policy.name), PERIOD_KINDS);
    let read = |names, deadline| read_keys(context, policy, names, deadline);
    scan_page(context, pattern, start, pace, read).await
}

/// Has an id's open periods kept for as long as `policy` now says. `id` is as [`list`] gives it.
pub async fn keep(
    context: &Context,
    policy: &Arc<Policy>,
    id: &str,
    deadline: Instant,
) -> Result<()> {
    let Some(id) = StoredId::listed(policy, id) else { return Ok(()) };
    let target = Target::of_stored(&context.namespace, Arc::clone(policy), &id);
    let prepare = |now| calls::keep(context, &target, Attempt { now, every_date: true });
    let (reply, _) = call_on_its_day(context, Access::Write, prepare, deadline).await?;
    replies::done(reply)
}

async fn read_keys(
    Context { redis, namespace, .. }: &Context,
    policy: &Policy,
    names: Vec<String>,
    deadline: Instant,
) -> Result<Vec<UsageRow>> {
    let mut wanted = Vec::new();
    let mut calls = Vec::new();
    let mut slots = Vec::new();
    for name in &names {
        let key = KeyName::parse(namespace, name).filter(|key| key.belongs_to(policy));
        let Some(KeyName { id, kind, .. }) = key else { continue };
        // Format 2 puts a month's billing date after its name.
        let Some(period) = Period::named(kind.trim_end_matches(char::is_numeric)) else { continue };
        let window = policy.windows.iter().find(|window| window.span == Span::Calendar(period));
        let Some(window) = window else { continue };
        calls.push(redis.command("GET", name).channel(Channel::Pool));
        slots.push(redis.slot(name));
        wanted.push((id, period, *window));
    }

    let replies = redis.run(Access::Read, calls, deadline).await;
    let clocks = ServerTime::of_each(redis, &slots, Access::Read, deadline).await?;
    let mut rows = Vec::new();
    for (((id, period, window), reply), clock) in wanted.into_iter().zip(replies).zip(clocks) {
        let stored = match isolate_damage(reply)? {
            Ok(Value::Nil) => continue,
            stored => stored.ok().and_then(|value| parse::<String>(value).ok()),
        };
        let row = |usage| UsageRow { id: id.clone(), period, usage };
        match stored.and_then(|text| decode(&text, window, clock.time)) {
            Some(periods) => rows.extend(periods.into_iter().map(Some).map(row)),
            None => rows.push(row(None)),
        }
    }
    Ok(rows)
}

/// The periods with hits that are open at `now`, and the finished ones that `window` keeps.
fn decode(text: &str, window: Window, now: Timestamp) -> Option<Vec<PeriodUsage>> {
    let mut periods: Vec<_> = text.split(',').map(decode_period).collect::<Option<_>>()?;
    periods.retain(|period| period.used > 0);
    let open = periods.iter().filter(|period| period.to > now).count();
    let recent =
        periods[open..].iter().filter(|period| period.to + window.keep_time() > now).count();
    periods.truncate(open + recent.clamp(window.keep_periods.into(), window.most_kept().into()));
    Some(periods)
}

fn decode_period(text: &str) -> Option<PeriodUsage> {
    let mut numbers = text.split(' ');
    let (from, to, used) = (numbers.next()?, numbers.next()?, numbers.next()?);
    PeriodUsage::from_milliseconds(from.parse().ok()?, to.parse().ok()?, used.parse().ok()?)
}
