//! Carries each write to the rankings, the feed and the parents, whatever becomes of the process that made it.
//!
//! The script that changes a record also puts an entry into a Hash of the same slot, its journal. Any
//! process drains those: it seals a batch, stores the batch's effects, and only then removes it. An
//! effect is therefore never lost. Storing it twice does no harm, or is prevented by a receipt.
//!
//! | File | Job |
//! |---|---|
//! | `entry`, `share` | What a write leaves in a journal |
//! | `agenda` | Which journals this process has added to |
//! | `drainers` | Starts a drainer for each layout that needs one |
//! | `drainer` | The rounds in which one layout is drained |
//! | `batches` | Finds journals, and takes their entries |
//! | `healer` | Rebuilds the rankings after a failover |
//! | `outdated` | Ends the epoch after a write by a version that left no entry |
//! | `state` | The epoch, the last sweep and the leases, which all processes share |

pub mod agenda;
pub mod batches;
mod drainer;
mod drainers;
pub mod entry;
pub mod healer;
mod outdated;
pub mod share;
mod state;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use metrics::gauge;
use tokio::time::{Instant, timeout_at};

use self::drainer::Progress;
use self::drainers::Drainers;
pub use self::drainers::Process;
use self::outdated::end_outdated_epochs;
pub use self::state::State;
use super::rankings::Rankings;
use super::store::Records;
use crate::bounds::JOURNAL_LAG_MAX;
use crate::deadline::Pace;
use crate::layouts::cells::Element;
use crate::layouts::layout::Layout;
use crate::layouts::lineage::Lineage;
use crate::layouts::registry::LAYOUT_GONE;
use crate::redis::{Result, StoreError};

const EXIT_WAIT: Duration = Duration::from_secs(2);
/// A small layout is rebuilt at once, so top queries wait for a rebuild in its first moments.
const REBUILD_WAIT: Duration = Duration::from_secs(2);

/// What a reader needs drained, beside all that is older than the lag allowed.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Nothing,
    /// All that this process has written so far.
    OwnWrites,
    /// As `OwnWrites`, and the rankings rebuilt if that may be quick.
    Rankings,
    /// All that any process has written so far.
    AllWrites,
}

pub struct Journal {
    pub rankings: Arc<Rankings>,
    records: Arc<Records>,
    drainers: Arc<Drainers>,
}

impl Journal {
    /// Each ranking keeps `candidates` records.
    pub fn start(records: &Arc<Records>, candidates: usize, process: Process) -> Arc<Self> {
        let rankings = Rankings::start(records, candidates);
        let drainers = Drainers::start(&rankings, process);
        Arc::new(Self { rankings, records: Arc::clone(records), drainers })
    }

    /// Waits until `deadline` for what a reader needs. It fails unless all that is older than the lag
    /// allowed is drained by then. The state holds for a read only if [`Self::confirm`] follows that.
    pub async fn catch_up(&self, layout: &str, need: Need, deadline: Instant) -> Result<State> {
        let asked_at = Instant::now();
        let lag = if need == Need::AllWrites { Duration::ZERO } else { JOURNAL_LAG_MAX };
        let is_current =
            |state: &State| state.swept_until.is_some_and(|until| until + lag >= asked_at);
        let is_enough = |state: &State| {
            is_current(state) && (need == Need::Nothing || self.has_drained_own(layout, asked_at))
        };
        let drainer = self.drainers.of(layout);
        drainer.note_reader();
        if need == Need::AllWrites {
            drainer.request_sweep();
        }
        let is_done = |progress: &Progress| progress.state.as_ref().is_some_and(is_enough);
        drainer.hurry(is_done, deadline).await;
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

    /// Returns once `parent` has had all that its children have written so far, to the values that
    /// `is_wanted` accepts. A share that came after a set or a delete would be added on top of it.
    pub async fn catch_up_parent(
        &self,
        parent: &Layout,
        is_wanted: impl Fn(Element) -> bool,
        deadline: Instant,
    ) -> Result<()> {
        let catalog = self.records.registry.catalog()?;
        let children = catalog.lineages().filter(|child| child.adds_to(parent).any(&is_wanted));
        let catch_up = |child: &'_ Arc<Lineage>| {
            let name = child.latest().name().to_owned();
            async move { self.catch_up(&name, Need::AllWrites, deadline).await }
        };
        let waits: Vec<_> = children.map(catch_up).collect();
        try_join_all(waits).await.map(drop).map_err(StoreError::into_not_applied)
    }

    /// Whether no primary has been replaced since the check-in that gave `state`.
    pub async fn confirm(&self, layout: &str, state: &State, deadline: Instant) -> Result<bool> {
        let primaries = self.records.context.redis.identify_primaries(deadline).await?;
        let holds = state.primaries.all_remain_in(&primaries);
        if !holds {
            // The next reader waits for a new check-in.
            self.drainers.of(layout).progress.send_modify(|progress| {
                progress.state.take_if(|known| known.epoch == state.epoch);
            });
        }
        Ok(holds)
    }

    /// Whether the layout is still in `epoch`.
    pub async fn is_in_epoch(&self, layout: &str, epoch: &str, pace: Pace) -> Result<bool> {
        let drainer = self.drainers.of(layout);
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
        let drainer = self.drainers.of(layout);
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
        if self.drainers.process == Process::Command && self.records.agendas.has_written() {
            // A command does not follow the registry. If Redis fails, so does the drain below.
            let _ = self.records.registry.refresh(deadline).await;
        }
        end_outdated_epochs(&self.records, deadline).await?;
        self.drain_own(deadline).await?;
        // That may have written to parents, which have journals too, but no parents.
        self.drain_own(deadline).await
    }

    async fn drain_own(&self, deadline: Instant) -> Result<()> {
        let asked_at = Instant::now();
        let flushes = self.records.agendas.waiting_layouts().into_iter().map(async |layout| {
            let drainer = self.drainers.of(&layout);
            let is_done = || self.has_drained_own(&layout, asked_at);
            drainer.hurry(|_| is_done(), deadline).await;
            if is_done() { Ok(()) } else { Err(drainer.progress.borrow().cause_of_lag()) }
        });
        join_all(flushes).await.into_iter().collect()
    }

    /// As [`Self::flush`], for a process that is about to end, and cannot wait long for Redis.
    pub async fn flush_before_exit(&self) -> Result<()> {
        self.flush(Instant::now() + EXIT_WAIT).await
    }

    /// Brings the gauges of the oldest entries' ages up to date.
    pub fn publish_ages(&self) {
        // A layout that has lost its journal keeps its series, at 0.
        for layout in self.drainers.layouts() {
            let oldest = self.records.agendas.oldest(&layout);
            gauge!(
                description: "The age of the oldest journal entry that this instance knows to be undrained",
                "tallybit_journal_oldest_entry_seconds",
                "layout" => layout,
            )
            .set(oldest.map_or(Duration::ZERO, |oldest| oldest.elapsed()));
        }
    }

    fn has_drained_own(&self, layout: &str, until: Instant) -> bool {
        self.records.agendas.oldest(layout).is_none_or(|oldest| oldest > until)
    }
}

/// For a batch, an epoch or the holder of a lease. It has 16 hex digits.
fn random_name() -> String {
    format!("{:016x}", getrandom::u64().expect("the system has random numbers"))
}
