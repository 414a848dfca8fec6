//! Sends the backlog's candidates, and reads the values that no reply has shown.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::backlog::{Backlog, Task};
use super::lists::{List, read_minimum};
use crate::deadline::Pace;
use crate::id::Id;
use crate::layouts::lineage::Lineage;
use crate::layouts::registry::Registry;
use crate::records::store::grid::Grid;
use crate::records::store::report;
use crate::redis::{Access, Context, Result, isolate_damage};

/// The calls of a step share one deadline, and a backlog can be of a thousand days.
const CALLS_PER_STEP: usize = 64;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct CandidateSender {
    pub context: Context,
    pub registry: Arc<Registry>,
    pub backlog: Arc<Backlog>,
    /// The backlog knows of one delivery and one round of look-ups at a time.
    sending: Mutex<()>,
    looking_up: Mutex<()>,
}

impl CandidateSender {
    pub fn new(context: &Context, registry: &Arc<Registry>, backlog: Arc<Backlog>) -> Self {
        Self {
            context: context.clone(),
            registry: Arc::clone(registry),
            backlog,
            sending: Mutex::default(),
            looking_up: Mutex::default(),
        }
    }

    /// Looks up and sends all that is in the backlog, trying until `deadline`.
    pub async fn flush(&self, deadline: Instant) -> Result<()> {
        let pace = Pace::until(deadline);
        loop {
            let looked_up = self.look_up(pace).await;
            let flushed = looked_up.and(self.send_candidates(pace).await);
            if flushed.is_ok() || Instant::now() + RETRY_PAUSE >= deadline {
                return flushed;
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Candidates that fail stay in the backlog, and hold up no other ranking's.
    pub async fn send_candidates(&self, pace: Pace) -> Result<()> {
        let _turn = self.sending.lock().await;
        let mut calls = Vec::new();
        let mut sent = Vec::new();
        for task in self.backlog.begin_delivery() {
            let Some(lineage) = self.lineage_for(&task) else {
                self.backlog.end_delivery(&task, 0);
                continue;
            };
            let list =
                List::new(&self.context, lineage.latest(), task.ranking, self.backlog.capacity);
            let raise_calls = list.raise_calls(&task.work);
            sent.push((task, lineage, list, raise_calls.len()));
            calls.extend(raise_calls);
        }

        let mut replies = Vec::with_capacity(calls.len());
        let mut calls = calls.into_iter();
        while calls.len() > 0 {
            let step = calls.by_ref().take(CALLS_PER_STEP).collect();
            replies.extend(self.context.redis.run(Access::Write, step, pace.next_deadline()).await);
        }
        let mut replies = replies.into_iter();
        let mut result = Ok(());
        for (task, lineage, list, call_count) in sent {
            match isolate_damage(read_minimum(replies.by_ref().take(call_count).collect())) {
                Ok(Ok(minimum)) => self.backlog.end_delivery(&task, minimum),
                Ok(Err(cause)) => {
                    report::unreadable_key(&lineage, list.key(), &cause);
                    self.backlog.end_delivery(&task, 0);
                }
                Err(error) => result = Err(error),
            }
        }
        result
    }

    /// Turns the backlog's look-ups into candidates. Those that fail stay in it.
    pub async fn look_up(&self, pace: Pace) -> Result<()> {
        let _turn = self.looking_up.lock().await;
        let began_at = Instant::now();
        let mut result = Ok(());
        for task in self.backlog.begin_lookups() {
            match self.read_candidates(&task, pace).await {
                Ok(()) => self.backlog.end_lookups(&task, began_at),
                Err(error) => {
                    self.backlog.retry_lookups(task);
                    result = Err(error);
                }
            }
        }
        result
    }

    /// `None` if the task's field is no longer ranked.
    pub fn lineage_for<T>(&self, task: &Task<T>) -> Option<Arc<Lineage>> {
        let catalog = self.registry.catalog().ok()?;
        let lineage = catalog.get(&task.layout)?;
        lineage.latest().is_ranked(task.ranking.element).then(|| Arc::clone(lineage))
    }

    /// The primaries answer it, since an upper bound must cover the latest write.
    pub fn grid(&self, lineage: &Arc<Lineage>, pace: Pace) -> Grid<'_> {
        Grid::new(&self.context, &self.registry, lineage, Access::Read, pace)
    }

    async fn read_candidates(&self, task: &Task<HashSet<Id>>, pace: Pace) -> Result<()> {
        let Some(lineage) = self.lineage_for(task) else { return Ok(()) };
        let layout = lineage.latest();
        let ranking = task.ranking;
        let records: Vec<_> =
            task.work.iter().filter_map(|id| layout.record_id(id.clone()).ok()).collect();
        let values =
            self.grid(&lineage, pace).column(&records, ranking.element, ranking.day).await?;
        for (record, value) in records.iter().zip(values) {
            if let Some(value) = value {
                self.backlog.add_candidate(layout, ranking, &record.id, value, value);
            }
        }
        Ok(())
    }
}
