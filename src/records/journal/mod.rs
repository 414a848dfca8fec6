//! Carries each write to the rankings and the feed, whatever becomes of the process that made it.
//!
//! The script that changes a record also puts an entry into a Hash of the same slot, its journal. Any
//! process drains those: it seals a batch, stores the batch's effects, and only then removes it. An
//! effect can therefore be stored twice, and is never lost.
//!
//! | File | Job |
//! |---|---|
//! | `entry` | What a write leaves in a journal |
//! | `agenda` | Which journals this process has added to |
//! | `drainer` | The rounds in which one layout is drained |
//! | `batches` | Finds journals, and takes their entries |
//! | `healer` | Rebuilds the rankings after a failover |
//! | `state` | The epoch, the last sweep and the leases, which all processes share |

pub mod agenda;
pub mod batches;
mod drainer;
pub mod entry;
mod healer;
mod state;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use metrics::gauge;
use tokio::time::{Instant, sleep, timeout_at};

use self::drainer::{Drainer, Progress};
pub use self::state::State;
use super::rankings::Rankings;
use super::rankings::rebuild::RebuildObserver;
use super::store::Records;
use crate::bounds::JOURNAL_LAG_MAX;
use crate::deadline::Pace;
use crate::layouts::lineage::Lineage;
use crate::layouts::registry::LAYOUT_GONE;
use crate::redis::Result;

const CATALOG_POLL: Duration = Duration::from_millis(100);
const EXIT_WAIT: Duration = Duration::from_secs(2);
/// A small layout is rebuilt at once, so top queries wait for a rebuild in its first moments.
const REBUILD_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Process {
    /// It drains every layout, and rebuilds the rankings after a failover.
    Service,
    /// It drains only the layouts that it writes to.
    Command,
}

/// What a reader needs drained, beside all that is older than the lag allowed.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Nothing,
    /// All that this process has written so far.
    OwnWrites,
    /// As `OwnWrites`, and the rankings rebuilt if that may be quick.
    Rankings,
}

pub struct Journal {
    pub rankings: Arc<Rankings>,
    records: Arc<Records>,
    process: Process,
    /// By the name of their layout.
    drainers: Mutex<HashMap<String, Arc<Drainer>>>,
}

impl Journal {
    /// Each ranking keeps `candidates` records.
    pub fn start(records: &Arc<Records>, candidates: usize, process: Process) -> Arc<Self> {
        let journal = Arc::new(Self {
            rankings: Rankings::start(records, candidates),
            records: Arc::clone(records),
            process,
            drainers: Mutex::default(),
        });
        tokio::spawn(Arc::clone(&journal).keep_starting_drainers());
        journal
    }

    /// Waits until `deadline` for what a reader needs. It fails unless all that is older than the lag
    /// allowed is drained by then. The state holds for a read only if [`Self::confirm`] follows that.
    pub async fn catch_up(&self, layout: &str, need: Need, deadline: Instant) -> Result<State> {
        let asked_at = Instant::now();
        let is_current = |state: &State| {
            state.swept_until.is_some_and(|until| until + JOURNAL_LAG_MAX >= asked_at)
        };
        let is_enough = |state: &State| {
            is_current(state) && (need == Need::Nothing || self.has_drained_own(layout, asked_at))
        };
        let drainer = self.drainer(layout);
        drainer.note_reader();
        let is_done = |progress: &Progress| progress.state.as_ref().is_some_and(is_enough);
        hurry(&drainer, is_done, deadline).await;
        drainer.lineage().ok_or(LAYOUT_GONE)?;

        let mut progress = drainer.progress.subscribe();
        if need == Need::Rankings {
            let is_done = |progress: &Progress| {
                progress.unrebuilt_since.is_none_or(|since| since.elapsed() > REBUILD_WAIT)
            };
            let _ = timeout_at(deadline, progress.wait_for(is_done)).await;
        }
        let progress = progress.borrow();
        progress.state.clone().filter(is_current).ok_or_else(|| progress.cause_of_lag())
    }

    /// Whether no primary has been replaced since the check-in that gave `state`.
    pub async fn confirm(&self, layout: &str, state: &State, deadline: Instant) -> Result<bool> {
        let primaries = self.records.context.redis.identify_primaries(deadline).await?;
        let holds = state.primaries.all_remain_in(&primaries);
        if !holds {
            // The next reader waits for a new check-in.
            self.drainer(layout).progress.send_modify(|progress| {
                progress.state.take_if(|known| known.epoch == state.epoch);
            });
        }
        Ok(holds)
    }

    /// Whether the layout is still in `epoch`.
    pub async fn is_in_epoch(&self, layout: &str, epoch: &str, pace: Pace) -> Result<bool> {
        let drainer = self.drainer(layout);
        drainer.note_reader();
        let known = drainer.progress.borrow().state.clone();
        if let Some(known) = known.filter(|known| known.epoch == epoch && known.is_recent())
            && self.confirm(layout, &known, pace.next_deadline()).await?
        {
            return Ok(true);
        }
        Ok(State::check_in(&self.records.context, layout, pace).await?.epoch == epoch)
    }

    /// Returns once the feed has grown past `position`, or it or the epoch of `state` has ended.
    pub async fn feed_grows(&self, layout: &str, state: &State, position: u64) {
        let drainer = self.drainer(layout);
        let has_news = |progress: &Progress| {
            drainer.note_reader();
            let is_same_epoch = |known: &State| known.epoch == state.epoch;
            progress.feed_end > position
                || !progress.state.as_ref().is_some_and(is_same_epoch)
                || drainer.lineage().is_none()
        };
        let _ = drainer.progress.subscribe().wait_for(has_news).await;
    }

    /// Drains what this process has written. What it cannot drain by `deadline` stays for another, and
    /// the error says why.
    pub async fn flush(&self, deadline: Instant) -> Result<()> {
        let asked_at = Instant::now();
        if self.process == Process::Command && self.records.agendas.has_written() {
            // A command does not follow the registry. If Redis fails, so does the drain below.
            let _ = self.records.registry.refresh(deadline).await;
        }
        self.end_outdated_epochs(deadline).await?;
        let flushes = self.records.agendas.waiting_layouts().into_iter().map(async |layout| {
            let drainer = self.drainer(&layout);
            let is_done = || self.has_drained_own(&layout, asked_at);
            hurry(&drainer, |_| is_done(), deadline).await;
            if is_done() { Ok(()) } else { Err(drainer.progress.borrow().cause_of_lag()) }
        });
        join_all(flushes).await.into_iter().collect()
    }

    /// As [`Self::flush`], for a process that is about to end, and cannot wait long for Redis.
    pub async fn flush_before_exit(&self) -> Result<()> {
        self.flush(Instant::now() + EXIT_WAIT).await
    }

    /// Rebuilds the rankings from every record, whether or not they need it.
    pub async fn rebuild(
        &self,
        lineage: &Arc<Lineage>,
        observer: &impl RebuildObserver,
        pace: Pace,
    ) -> Result<()> {
        let context = &self.records.context;
        let mut state = State::check_in(context, lineage.latest().name(), pace).await?;
        self.rankings.rebuild(lineage, observer, pace).await?;
        state.note_rebuild(context, pace).await
    }

    /// Rebuilds the rankings unless that has been done in this epoch, or another process is at it.
    pub async fn heal(&self, lineage: &Arc<Lineage>, pace: Pace) -> Result<()> {
        healer::heal(&self.rankings, lineage, pace).await
    }

    /// Brings the gauges of the oldest entries' ages up to date.
    pub fn publish_ages(&self) {
        // A layout that has lost its journal keeps its series, at 0.
        let mut layouts = self.journaled_layouts();
        layouts.extend(self.lock_drainers().keys().cloned());
        for layout in layouts {
            let oldest = self.records.agendas.oldest(&layout);
            gauge!(
                description: "The age of the oldest journal entry that this instance knows to be undrained",
                "tallybit_journal_oldest_entry_seconds",
                "layout" => layout,
            )
            .set(oldest.map_or(Duration::ZERO, |oldest| oldest.elapsed()));
        }
    }

    /// A process that was stalled can write by a version without a feed or a ranking, long after others
    /// rely on that. Such writes have no entries, so the epoch must end.
    async fn end_outdated_epochs(&self, deadline: Instant) -> Result<()> {
        let Records { context, registry, agendas, .. } = &*self.records;
        let Ok(catalog) = registry.catalog() else { return Ok(()) };
        for lineage in catalog.lineages() {
            let layout = lineage.latest();
            let Some(writes) = agendas.writes_before(layout) else { continue };
            if writes.iter().any(|(&version, &time)| lineage.has_missed_write(version, time)) {
                State::end_epoch(context, layout.name(), deadline).await?;
                tracing::warn!(
                    layout = layout.name(),
                    "a write by an old version has ended the epoch"
                );
            }
            agendas.forget_writes(layout, &writes);
        }
        Ok(())
    }

    fn journaled_layouts(&self) -> Vec<String> {
        let Ok(catalog) = self.records.registry.catalog() else { return Vec::new() };
        let journaled = catalog.layouts().filter(|layout| layout.has_journal());
        journaled.map(|layout| layout.name().to_owned()).collect()
    }

    fn lock_drainers(&self) -> MutexGuard<'_, HashMap<String, Arc<Drainer>>> {
        self.drainers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn has_drained_own(&self, layout: &str, until: Instant) -> bool {
        self.records.agendas.oldest(layout).is_none_or(|oldest| oldest > until)
    }

    /// The layout's drainer, which starts when it is first asked for.
    fn drainer(&self, layout: &str) -> Arc<Drainer> {
        let mut drainers = self.lock_drainers();
        let drainer = drainers.entry(layout.to_owned()).or_insert_with(|| {
            let drainer = Arc::new(Drainer::new(layout, &self.records, &self.rankings));
            tokio::spawn(Arc::clone(&drainer).keep_draining());
            if self.process == Process::Service {
                tokio::spawn(healer::keep_healing(
                    Arc::clone(&self.rankings),
                    Arc::clone(&drainer),
                ));
            }
            drainer
        });
        Arc::clone(drainer)
    }

    async fn keep_starting_drainers(self: Arc<Self>) {
        loop {
            sleep(CATALOG_POLL).await;
            let layouts = match self.process {
                Process::Service => self.journaled_layouts(),
                Process::Command => self.records.agendas.waiting_layouts(),
            };
            for layout in layouts {
                self.drainer(&layout);
            }
            // The Redis client logs and counts a failure, and the next turn tries again.
            let _ = self.end_outdated_epochs(Instant::now() + EXIT_WAIT).await;
        }
    }
}

/// Asks for one round after another, until `is_done`, a failure or `deadline`.
async fn hurry(drainer: &Drainer, is_done: impl Fn(&Progress) -> bool, deadline: Instant) {
    let asked_at = Instant::now();
    let is_over = |progress: &Progress| {
        let has_failed = progress.failure.as_ref().is_some_and(|(at, _)| *at >= asked_at);
        let is_over = has_failed || is_done(progress) || drainer.lineage().is_none();
        if !is_over {
            drainer.request_round();
        }
        is_over
    };
    let _ = timeout_at(deadline, drainer.progress.subscribe().wait_for(is_over)).await;
}

/// For a batch, an epoch or the holder of a lease. It has 16 hex digits.
fn random_name() -> String {
    format!("{:016x}", getrandom::u64().expect("the system has random numbers"))
}
