//! The ids that were refused last: a short Sorted Set for each policy, which all instances share.
//!
//! A member is an id, its tier and the limits that it exceeded, with tabs between. No id has a tab. A
//! fourth part marks a limit that one of Envoy's descriptors brought with it.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::keys;
use super::terms::{decode_limits, encode_limits};
use crate::bounds::THROTTLED_PER_POLICY_MAX;
use crate::clock::Clock;
use crate::limits::policy::{Limiter, Policy};
use crate::limits::window::{Span, Window};
use crate::redis::{
    Access, Channel, Context, LatestMembers, Notes, Outbox, Result, Workload, parse,
};

/// A refusal is listed this long. Ids can be personal data, and an old refusal says little.
const KEEP: Duration = Duration::from_secs(3_600);

/// An id has a member for each way in which it was refused.
const MEMBERS_MAX: usize = 2 * THROTTLED_PER_POLICY_MAX;

pub struct Throttled(Arc<Outbox<UnsentRefusals>>);

/// Scores are Unix microseconds.
#[derive(Default)]
struct UnsentRefusals(LatestMembers<MEMBERS_MAX>);

pub struct Refusal {
    pub policy: String,
    /// Under `hash_ids`, `#` and the id's hash.
    pub id: String,
    pub at: Timestamp,
    pub tier: Option<String>,
    /// The windows that had no room, each with the limit that was in force.
    pub exceeded: Vec<Window>,
    /// Whether that limit came with one of Envoy's descriptors, and not from a rule.
    pub is_own_limit: bool,
}

impl Throttled {
    pub(super) fn start(context: &Context) -> Self {
        Self(Outbox::start(context))
    }

    pub fn note(
        &self,
        limiter: &Limiter,
        tier: Option<&str>,
        exceeded: impl Iterator<Item = (Span, u64)>,
    ) {
        self.add(limiter, &[tier.unwrap_or_default(), &encode_limits(exceeded)]);
    }

    /// For one of Envoy's descriptors, whose policy has the one window that refused it.
    pub fn note_descriptor(&self, limiter: &Limiter, is_own_limit: bool) {
        let windows = limiter.policy.windows.iter().map(|window| (window.span, window.limit));
        let limits = encode_limits(windows);
        if is_own_limit {
            self.add(limiter, &["", &limits, "own"]);
        } else {
            self.add(limiter, &["", &limits]);
        }
    }

    fn add(&self, limiter: &Limiter, details: &[&str]) {
        let Context { namespace, clock, .. } = &self.0.context;
        let key = keys::throttled(namespace, &limiter.policy);
        let member = format!("{}\t{}", limiter.stored_id(), details.join("\t"));
        self.0.note(|UnsentRefusals(unsent)| unsent.add(key, member, clock.now().as_microsecond()));
    }

    pub async fn flush(&self, deadline: Instant) {
        self.0.flush(deadline).await;
    }

    /// The newest comes first.
    pub async fn latest(
        &self,
        policies: &[Arc<Policy>],
        deadline: Instant,
    ) -> Result<Vec<Refusal>> {
        let Context { redis, namespace, clock } = &self.0.context;
        let _admission = redis.admit(Workload::BulkReads, policies.len())?;
        self.flush(deadline).await;

        let calls = policies.iter().map(|policy| {
            let call = redis
                .command("ZRANGE", &keys::throttled(namespace, policy))
                .channel(Channel::BulkReads);
            call.arg(oldest_kept(clock)).arg("+inf").arg("BYSCORE").arg("WITHSCORES")
        });
        let replies = redis.run(Access::Read, calls.collect(), deadline).await;

        let mut refusals = Vec::new();
        for (policy, reply) in policies.iter().zip(replies) {
            let members = parse::<Vec<(String, f64)>>(reply?)?;
            let latest_first = members.iter().rev().map(|member| Refusal::decode(policy, member));
            let mut ids = HashSet::new();
            let latest_of_each = latest_first.filter(|refusal| ids.insert(refusal.id.clone()));
            refusals.extend(latest_of_each.take(THROTTLED_PER_POLICY_MAX));
        }
        refusals.sort_by_key(|refusal| Reverse(refusal.at));
        Ok(refusals)
    }
}

impl Refusal {
    /// A member of format 2 is an id alone.
    fn decode(policy: &Policy, (member, microseconds): &(String, f64)) -> Self {
        let mut parts = member.split('\t');
        Self {
            policy: policy.name.clone(),
            id: parts.next().unwrap_or_default().to_owned(),
            at: Timestamp::from_microsecond(*microseconds as i64).unwrap_or_default(),
            tier: parts.next().filter(|tier| !tier.is_empty()).map(str::to_owned),
            exceeded: parts.next().and_then(decode_limits).unwrap_or_default(),
            is_own_limit: parts.next().is_some(),
        }
    }
}

impl Notes for UnsentRefusals {
    const PAUSE: Duration = Duration::from_millis(500);

    async fn send(self, Outbox { context, .. }: &Outbox<Self>, deadline: Instant) {
        self.0.send(&context.redis, KEEP, Some(oldest_kept(&context.clock)), deadline).await;
    }
}

/// As a score.
fn oldest_kept(clock: &Clock) -> i64 {
    (clock.now() - KEEP).as_microsecond()
}
