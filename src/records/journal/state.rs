//! What the processes that drain a layout share: its epoch, its last sweep, and the leases.
//!
//! An epoch lasts for as long as no primary is replaced. A failover or a restart can lose entries,
//! their effects, or writes that a follower has seen, and nothing shows which. So a new epoch ends
//! every cursor, and the rankings are not complete until they have been rebuilt in it.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::random_name;
use crate::bounds::JOURNAL_LAG_MAX;
use crate::deadline::Pace;
use crate::records::store::keys::LayoutKeys;
use crate::redis::{Access, Call, Channel, Context, Primaries, Result, Script, script};

static JOURNAL_CHECK_IN: LazyLock<Script> = script!("journal/check_in");
static JOURNAL_LEASE: LazyLock<Script> = script!("journal/lease");

/// The work of a killed process waits this long, and another must finish it within the lag allowed.
const LEASE: Duration = Duration::from_millis(750);
const RENEWAL_PAUSE: Duration = Duration::from_millis(250);

/// The state, as one check-in found it.
#[derive(Clone)]
pub struct State {
    pub epoch: String,
    /// Those of the epoch.
    pub primaries: Arc<Primaries>,
    /// Every entry from before this time has had its effects stored.
    pub swept_until: Option<Instant>,
    /// Whether the rankings have been rebuilt in this epoch.
    pub is_rebuilt: bool,
    key: String,
    /// When the check-in ran: at the earliest, and in Unix milliseconds by Redis's clock.
    asked_at: Instant,
    redis_time: u64,
}

/// Work that one process at a time does for a layout.
#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    /// Draining the journals that the process has added to.
    Drain,
    /// Draining all of the journals.
    Sweep,
    Rebuild,
}

impl State {
    pub async fn exists(context: &Context, layout: &str, pace: Pace) -> Result<bool> {
        let Context { redis, namespace, .. } = context;
        let call = redis.command("EXISTS", &LayoutKeys::new(namespace, layout).drain_state());
        Ok(redis.query(Access::Read, call, pace.next_deadline()).await?)
    }

    /// The next check-in begins a new epoch.
    pub async fn end_epoch(context: &Context, layout: &str, deadline: Instant) -> Result<()> {
        let Context { redis, namespace, .. } = context;
        let call = redis.command("UNLINK", &LayoutKeys::new(namespace, layout).drain_state());
        redis.call(Access::RepeatableWrite, call, deadline).await?;
        Ok(())
    }

    pub async fn check_in(context: &Context, layout: &str, pace: Pace) -> Result<Self> {
        let Context { redis, namespace, .. } = context;
        let primaries = redis.identify_primaries(pace.next_deadline()).await?;
        let key = LayoutKeys::new(namespace, layout).drain_state();
        let call = redis.script(&JOURNAL_CHECK_IN, &[&key]).channel(Channel::BackgroundWrites);
        let call = call.arg(random_name()).arg(primaries.kind).arg(&primaries.names);
        let asked_at = Instant::now();
        let (epoch, redis_time, swept_at, is_rebuilt): (_, u64, Option<u64>, _) =
            redis.query(Access::RepeatableWrite, call, pace.next_deadline()).await?;

        // A time that lies ahead, since Redis's clock has stepped back, counts as long ago.
        let age = swept_at.and_then(|swept_at| redis_time.checked_sub(swept_at));
        Ok(Self {
            swept_until: age.and_then(|age| asked_at.checked_sub(Duration::from_millis(age))),
            is_rebuilt,
            epoch,
            primaries,
            key,
            asked_at,
            redis_time,
        })
    }

    /// Another process can begin an epoch too, so an older state is not relied on.
    pub fn is_recent(&self) -> bool {
        self.asked_at.elapsed() < JOURNAL_LAG_MAX
    }

    /// Runs `work` under the duty's lease, and notes in Redis that it is done. Returns false, without
    /// running it, if another process has the lease.
    pub async fn perform(
        &mut self,
        context: &Context,
        duty: Duty,
        work: impl Future<Output = Result<()>>,
        pace: Pace,
    ) -> Result<bool> {
        let holder = random_name();
        let lease = |duration| self.lease_call(context, duty, &holder, duration);
        if !send(context, lease(LEASE), pace).await? {
            return Ok(false);
        }
        let renewing = async {
            loop {
                sleep(RENEWAL_PAUSE).await;
                // A lease that is lost costs only work that is done twice.
                let _ = send(context, lease(LEASE), pace).await;
            }
        };
        let worked = tokio::select! {
            worked = work => worked,
            never = renewing => never,
        };
        if let Err(error) = worked {
            // The lease runs out by itself if this fails too.
            let _ = send(context, lease(Duration::ZERO), pace).await;
            return Err(error);
        }
        self.finish(context, duty, &holder, pace).await?;
        Ok(true)
    }

    /// For a rebuild that began after the check-in, and took no lease.
    pub async fn note_rebuild(&mut self, context: &Context, pace: Pace) -> Result<()> {
        self.finish(context, Duty::Rebuild, &random_name(), pace).await
    }

    async fn finish(
        &mut self,
        context: &Context,
        duty: Duty,
        holder: &str,
        pace: Pace,
    ) -> Result<()> {
        let mut call = self.lease_call(context, duty, holder, Duration::ZERO);
        match duty {
            Duty::Drain => {}
            Duty::Sweep => {
                call = call.arg("swept_at").arg(self.redis_time);
                self.swept_until = Some(self.asked_at);
            }
            Duty::Rebuild => call = call.arg("rebuilt").arg(1),
        }
        send(context, call, pace).await.map(drop)
    }

    fn lease_call(&self, context: &Context, duty: Duty, holder: &str, duration: Duration) -> Call {
        let field = if duty == Duty::Rebuild { "rebuild_lease" } else { "drain_lease" };
        let call = context.redis.script(&JOURNAL_LEASE, &[&self.key]).arg(&self.epoch);
        call.arg(field).arg(holder).arg(duration.as_millis()).channel(Channel::BackgroundWrites)
    }
}

async fn send(context: &Context, call: Call, pace: Pace) -> Result<bool> {
    context
        .redis
        .query(Access::RepeatableWrite, call, pace.next_deadline())
        .await
        .map_err(Into::into)
}
