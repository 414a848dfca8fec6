//! The ids that were refused last: a short Sorted Set for each policy, which all instances share.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::domain::bounds::THROTTLED_PER_POLICY_MAX;
use crate::domain::id::Id;
use crate::domain::limits::{Limiter, Policy, StoredId};
use crate::redis::{Access, Call, Workload, parse};
use crate::store::context::Context;
use crate::store::error::Result;

const PAUSE: Duration = Duration::from_millis(500);
const WRITE_TIMEOUT: Duration = Duration::from_secs(1);
/// A refusal is listed this long. Ids can be personal data, and an old refusal says little.
const KEEP: Duration = Duration::from_secs(3_600);

pub struct Throttled {
    context: Context,
    /// By the name of the policy.
    unsent: Mutex<HashMap<String, Unsent>>,
}

struct Unsent {
    policy: Arc<Policy>,
    /// When each id was refused last.
    refused_at: HashMap<Id, Timestamp>,
}

pub struct Refusal {
    pub policy: String,
    /// Under `hash_ids`, `#` and the id's hash.
    pub id: String,
    pub at: Timestamp,
}

impl Throttled {
    pub(super) fn start(context: &Context) -> Arc<Self> {
        let throttled = Arc::new(Self { context: context.clone(), unsent: Mutex::default() });
        let this = Arc::clone(&throttled);
        tokio::spawn(async move {
            loop {
                sleep(PAUSE).await;
                this.send(Instant::now() + WRITE_TIMEOUT).await;
            }
        });
        throttled
    }

    /// Returns at once: the list is a lead for operators, and never delays or fails a hit.
    pub fn note(&self, Limiter { policy, id, .. }: &Limiter) {
        let now = self.context.clock.now();
        let mut by_policy = self.lock();
        let unsent = by_policy
            .entry(policy.name.clone())
            .or_insert_with(|| Unsent { policy: Arc::clone(policy), refused_at: HashMap::new() });
        // A reload may have turned `hash_ids` on.
        unsent.policy = Arc::clone(policy);
        unsent.refused_at.insert(id.clone(), now);
        if unsent.refused_at.len() > 2 * THROTTLED_PER_POLICY_MAX {
            unsent.keep_newest();
        }
    }

    /// The newest comes first.
    pub async fn latest(
        &self,
        policies: &[Arc<Policy>],
        deadline: Instant,
    ) -> Result<Vec<Refusal>> {
        let Context { redis, keys, .. } = &self.context;
        let _admission = redis.admit(Workload::BulkReads, policies.len())?;
        self.send(deadline).await;
        let calls = policies.iter().map(|policy| {
            let call =
                redis.command("ZRANGE", &keys.throttled(policy)).workload(Workload::BulkReads);
            call.arg(self.oldest_kept()).arg("+inf").arg("BYSCORE").arg("WITHSCORES")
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

    /// What Redis does not take is dropped. The metrics still count those refusals.
    pub async fn send(&self, deadline: Instant) {
        let by_policy = mem::take(&mut *self.lock());
        let calls: Vec<_> =
            by_policy.into_values().flat_map(|unsent| self.calls_for(unsent)).collect();
        // These are safe to repeat, like reads. On the reads' connection, a later listing cannot
        // overtake them.
        self.context.redis.run(Access::Read, calls, deadline).await;
    }

    fn calls_for(&self, Unsent { policy, refused_at }: Unsent) -> [Call; 4] {
        let key = self.context.keys.throttled(&policy);
        let command = |name| self.context.redis.command(name, &key).workload(Workload::BulkReads);
        let scored = refused_at
            .iter()
            .map(|(id, at)| (at.as_microsecond(), StoredId::new(&policy, id).to_string()));
        [
            command("ZADD").arg("GT").arg(scored.collect::<Vec<_>>()),
            command("EXPIRE").arg(KEEP.as_secs()),
            command("ZREMRANGEBYRANK").arg(0).arg(-1 - THROTTLED_PER_POLICY_MAX as i64),
            command("ZREMRANGEBYSCORE").arg("-inf").arg(self.oldest_kept()),
        ]
    }

    /// As a score, which is in Unix microseconds.
    fn oldest_kept(&self) -> i64 {
        (self.context.clock.now() - KEEP).as_microsecond()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Unsent>> {
        self.unsent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Unsent {
    fn keep_newest(&mut self) {
        let mut newest_first: Vec<_> = self.refused_at.drain().collect();
        newest_first.sort_unstable_by_key(|&(_, at)| Reverse(at));
        self.refused_at.extend(newest_first.into_iter().take(THROTTLED_PER_POLICY_MAX));
    }
}
