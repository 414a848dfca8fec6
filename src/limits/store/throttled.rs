//! The ids that were refused last: a short Sorted Set for each policy, which all instances share.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::keys;
use crate::bounds::THROTTLED_PER_POLICY_MAX;
use crate::clock::Clock;
use crate::limits::policy::{Limiter, Policy};
use crate::redis::{
    Access, Channel, Context, LatestMembers, Notes, Outbox, Result, Workload, parse,
};

/// A refusal is listed this long. Ids can be personal data, and an old refusal says little.
const KEEP: Duration = Duration::from_secs(3_600);

pub struct Throttled(Arc<Outbox<UnsentRefusals>>);

/// Scores are Unix microseconds.
#[derive(Default)]
struct UnsentRefusals(LatestMembers<THROTTLED_PER_POLICY_MAX>);

pub struct Refusal {
    pub policy: String,
    /// Under `hash_ids`, `#` and the id's hash.
    pub id: String,
    pub at: Timestamp,
}

impl Throttled {
    pub(super) fn start(context: &Context) -> Self {
        Self(Outbox::start(context))
    }

    pub fn note(&self, limiter: &Limiter) {
        let Context { namespace, clock, .. } = &self.0.context;
        let key = keys::throttled(namespace, &limiter.policy);
        let id = limiter.stored_id().to_string();
        self.0.note(|UnsentRefusals(unsent)| unsent.add(key, id, clock.now().as_microsecond()));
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
            for (id, microseconds) in parse::<Vec<(String, f64)>>(reply?)? {
                let at = Timestamp::from_microsecond(microseconds as i64).unwrap_or_default();
                refusals.push(Refusal { policy: policy.name.clone(), id, at });
            }
        }
        refusals.sort_by_key(|refusal| Reverse(refusal.at));
        Ok(refusals)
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
