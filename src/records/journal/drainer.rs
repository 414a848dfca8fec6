//! Drains one layout's journals in rounds, and publishes how far that has come.
//!
//! A round takes the journals that this process has added to. Now and then it is a sweep, and takes
//! all that exist. Only a sweep proves that nothing is left, by a killed process or by a write that
//! landed late. On shards a sweep asks every slot, so it is frequent only while someone reads,
//! or if the layout has parents, whose readers do not come here.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout_at};

use super::agenda::Tags;
use super::batches::{self, Batches};
use super::state::{Duty, State};
use crate::deadline::Pace;
use crate::layouts::lineage::Lineage;
use crate::records::deliveries::Deliveries;
use crate::records::feed::Feed;
use crate::records::rankings::Rankings;
use crate::records::rankings::candidates::Candidates;
use crate::records::store::Records;
use crate::redis::{Primaries, Result, StoreError};
use crate::telemetry::Throttle;

pub const STEP_TIMEOUT: Duration = Duration::from_secs(1);

/// After a round for this process's own writes, the next starts this many of its durations later.
/// Under load, more writes to a record then share an entry.
const ROUND_SPACING: u32 = 25;
const ROUND_INTERVAL_MIN: Duration = Duration::from_millis(100);
/// A round starts sooner if that is needed for it to end this long after the start of the one before.
const LAG_AIM: Duration = Duration::from_millis(1_200);
/// For a round that finds the lease taken.
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// This leaves the sweep itself, or a dead process's lease, the rest of the lag allowed.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const UNREAD_SHARDS_SWEEP_INTERVAL: Duration = Duration::from_secs(10);
/// A layout counts as being read for this long after a request.
const READ_LATELY: Duration = Duration::from_secs(3);

pub struct Drainer {
    layout: String,
    records: Arc<Records>,
    rankings: Arc<Rankings>,
    last_read_at: Mutex<Option<Instant>>,
    /// A sweep is due unless one has begun since.
    sweep_requested_at: Mutex<Option<Instant>>,
    round_requested: Notify,
    pub progress: watch::Sender<Progress>,
}

#[derive(Clone, Default)]
pub struct Progress {
    /// As the last round that succeeded left it.
    pub state: Option<State>,
    /// Since when this process has known that the rankings wait for a rebuild.
    pub unrebuilt_since: Option<Instant>,
    /// The feed's last position, as far as this process has seen.
    pub feed_end: u64,
    /// When the last round began, and why it failed, if it did.
    pub failure: Option<(Instant, StoreError)>,
}

impl Progress {
    pub fn cause_of_lag(&self) -> StoreError {
        const BEHIND: &str = "the latest changes have not been drained from the journal yet";
        self.failure.clone().map_or(StoreError::Unavailable(BEHIND), |(_, error)| error)
    }
}

impl Drainer {
    pub fn new(layout: &str, rankings: &Arc<Rankings>) -> Self {
        Self {
            layout: layout.to_owned(),
            records: Arc::clone(&rankings.records),
            rankings: Arc::clone(rankings),
            last_read_at: Mutex::default(),
            sweep_requested_at: Mutex::default(),
            round_requested: Notify::new(),
            progress: watch::Sender::default(),
        }
    }

    /// Keeps the progress current for a while.
    pub fn note_reader(&self) {
        *lock(&self.last_read_at) = Some(Instant::now());
    }

    pub fn request_sweep(&self) {
        *lock(&self.sweep_requested_at) = Some(Instant::now());
    }

    pub fn request_round(&self) {
        self.round_requested.notify_one();
    }

    /// Asks for one round after another, until `is_done`, a failure or `deadline`.
    pub async fn hurry(&self, is_done: impl Fn(&Progress) -> bool, deadline: Instant) {
        let asked_at = Instant::now();
        let is_over = |progress: &Progress| {
            let has_failed = progress.failure.as_ref().is_some_and(|(at, _)| *at >= asked_at);
            let is_over = has_failed || is_done(progress) || self.lineage().is_none();
            if !is_over {
                self.request_round();
            }
            is_over
        };
        let _ = timeout_at(deadline, self.progress.subscribe().wait_for(is_over)).await;
    }

    /// `None` while the layout is unknown, or has no journal.
    pub fn lineage(&self) -> Option<Arc<Lineage>> {
        let catalog = self.records.registry.catalog().ok()?;
        catalog.get(&self.layout).filter(|lineage| lineage.latest().has_journal()).cloned()
    }

    pub async fn keep_draining(self: Arc<Self>) {
        let agendas = &self.records.agendas;
        let mut idle_round_due = Instant::now();
        loop {
            let began_at = Instant::now();
            let mut tags = agendas.begin_round(&self.layout);
            let has_own_entries = !tags.is_empty();
            let is_due = has_own_entries || self.is_read() || began_at >= idle_round_due;
            let result = match self.lineage() {
                Some(lineage) if is_due => {
                    idle_round_due = began_at + self.sweep_interval();
                    self.round(&lineage, &mut tags).await
                }
                _ => Ok(None).inspect(|_| tags.clear()),
            };
            let is_waiting_for_lease = result.is_ok() && !tags.is_empty();
            self.publish(began_at, tags, result);

            if is_waiting_for_lease {
                sleep(RETRY_PAUSE).await;
                continue;
            }
            let took = began_at.elapsed();
            let interval = if has_own_entries { took * ROUND_SPACING } else { Duration::ZERO };
            let interval = interval.min(LAG_AIM.saturating_sub(took));
            let next_round = began_at + interval.max(ROUND_INTERVAL_MIN);
            let _ = timeout_at(next_round, self.round_requested.notified()).await;
        }
    }

    fn is_read(&self) -> bool {
        lock(&self.last_read_at).is_some_and(|at| at.elapsed() < READ_LATELY)
    }

    fn sweep_interval(&self) -> Duration {
        let has_parents = self.lineage().is_some_and(|lineage| lineage.latest().has_links());
        if self.records.context.redis.is_sharded() && !self.is_read() && !has_parents {
            UNREAD_SHARDS_SWEEP_INTERVAL
        } else {
            SWEEP_INTERVAL
        }
    }

    /// Leaves in `tags` the journals that are known to have entries still. It returns no state if
    /// there was nothing to do.
    async fn round(&self, lineage: &Arc<Lineage>, tags: &mut Tags) -> Result<Option<State>> {
        let context = &self.records.context;
        let pace = Pace::endless(STEP_TIMEOUT);
        let has_one_journal = !context.redis.is_sharded();
        if tags.is_empty() && !self.is_read() {
            // An idle layout then costs one read. On shards, so does one that has never been used.
            let may_have_entries = if has_one_journal {
                *tags = batches::sweep(context, &self.layout, pace).await?;
                !tags.is_empty()
            } else {
                lineage.latest().has_links() || State::exists(context, &self.layout, pace).await?
            };
            if !may_have_entries {
                return Ok(None);
            }
        }

        let mut state = State::check_in(context, &self.layout, pace).await?;
        let is_sweep_due = state.swept_until < *lock(&self.sweep_requested_at)
            || state.swept_until.is_none_or(|at| at.elapsed() >= self.sweep_interval());
        let primaries = Arc::clone(&state.primaries);
        if is_sweep_due || !tags.is_empty() {
            let duty = if is_sweep_due || has_one_journal { Duty::Sweep } else { Duty::Drain };
            let draining = async {
                if duty == Duty::Sweep {
                    tags.extend(batches::sweep(context, &self.layout, pace).await?);
                }
                self.drain(lineage, tags, &primaries, pace).await.inspect(|()| tags.clear())
            };
            if !state.perform(context, duty, draining, pace).await? && tags.is_empty() {
                // Readers who wait for another's sweep ask for round after round.
                sleep(RETRY_PAUSE).await;
            }
        }
        let feed_end = Feed::new(context, lineage).append_expired(pace).await?;
        self.progress.send_modify(|progress| progress.feed_end = feed_end);
        Ok(Some(state))
    }

    async fn drain(
        &self,
        lineage: &Arc<Lineage>,
        tags: &Tags,
        primaries: &Primaries,
        pace: Pace,
    ) -> Result<()> {
        let Records { context, registry, .. } = &*self.records;
        let mut batches = Batches::of_journals(context, lineage, tags, pace);
        let mut candidates = Candidates::new(&self.rankings, pace);
        let mut deliveries = Deliveries::new(&self.records, primaries, pace);
        loop {
            let catalog = registry.catalog()?;
            let Some(step) = batches.next_step().await? else { return Ok(()) };
            deliveries.release_receipts().await?;
            if step.entries.is_empty() && step.shares.is_empty() {
                continue;
            }
            // An entry may be of a version that has added a feed or a ranked field.
            let lineage = registry.renew(lineage, pace.next_deadline()).await?;
            let feed = Feed::new(context, &lineage);
            let shares: Vec<_> = step.shares.iter().map(|share| share.read(&lineage)).collect();
            let (feed_end, ranked, delivered) = tokio::join!(
                feed.append(&step.entries, pace.next_deadline()),
                candidates.apply(&lineage, &step, &shares),
                deliveries.deliver(&lineage, &shares, step.taken_at, &catalog),
            );
            let feed_end = feed_end?;
            self.progress.send_modify(|progress| progress.feed_end = feed_end);
            ranked.and(delivered)?;
        }
    }

    fn publish(&self, began_at: Instant, left: Tags, result: Result<Option<State>>) {
        static THROTTLE: Throttle = Throttle::new(1);

        let mut progress = self.progress.borrow().clone();
        match result {
            Ok(state) => {
                progress.state = state.or(progress.state);
                let is_unrebuilt = progress.state.as_ref().is_some_and(|state| !state.is_rebuilt);
                let since = progress.unrebuilt_since.unwrap_or_else(Instant::now);
                progress.unrebuilt_since = is_unrebuilt.then_some(since);
                progress.failure = None;
            }
            Err(error) => {
                if !left.is_empty() && THROTTLE.admit().is_some() {
                    let (layout, cause) = (&self.layout, error.in_full());
                    tracing::warn!(layout, cause, "the journal cannot be drained, and waits");
                }
                progress.failure = Some((began_at, error));
            }
        }
        let swept_until = progress.state.as_ref().and_then(|state| state.swept_until);
        let drained_until = if left.is_empty() { Some(began_at) } else { swept_until };
        let agendas = &self.records.agendas;
        agendas.end_round(&self.layout, left, drained_until, progress.failure.is_some());
        self.progress.send_replace(progress);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
