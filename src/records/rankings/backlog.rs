//! What this process has yet to tell Redis about rankings. Writes add to it, and never wait.

use std::collections::{BTreeMap, HashSet};
use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::shortlist::Shortlist;
use crate::id::Id;
use crate::layouts::layout::Layout;
use crate::layouts::lineage::Ranking;

/// More records than this can wait to be read only in a long outage. The ranking then gives up on
/// being complete, until `migrate` runs.
const LOOKUPS_MAX: usize = 100_000;

/// A query may miss a write for two seconds, and the rest of that time is for the delivery.
const LOOKUP_DELAY_MAX: Duration = Duration::from_secs(1);

pub struct Backlog {
    /// How many candidates a ranking keeps.
    pub capacity: usize,
    by_layout: Mutex<BTreeMap<String, BTreeMap<Ranking, Pending>>>,
}

/// One ranking's part of the backlog.
#[derive(Default)]
struct Pending {
    unsent: Shortlist,
    /// Sent to Redis, and not yet confirmed.
    sent: Shortlist,
    /// A lower value would not get onto the list, so it is skipped. A stale minimum is safe, because
    /// we also report the highest value that we skipped.
    minimum: i64,
    /// The records whose values have to be read before they can become candidates.
    lookups: HashSet<Id>,
    /// Since when some of those have waited, including any that are being read.
    lookups_since: Option<Instant>,
    needs_review: bool,
}

/// Something to be done for one ranking.
pub struct Task<T> {
    pub layout: String,
    pub ranking: Ranking,
    pub work: T,
}

impl Backlog {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, by_layout: Mutex::default() }
    }

    /// Notes that a record's value has gone from `previous` to `value`. It must be stored already.
    pub fn add_candidate(
        &self,
        layout: &Layout,
        ranking: Ranking,
        id: &Id,
        value: i64,
        previous: i64,
    ) {
        // Totals that expire do so unseen.
        let may_have_expired = layout.definition.ttl_seconds.is_some() && ranking.day.is_none();
        self.edit(layout.name(), ranking, |pending| {
            let has_fallen_on_list = previous > value.max(0) && previous >= pending.minimum;
            pending.needs_review |= has_fallen_on_list || may_have_expired;
            if value < pending.minimum {
                pending.unsent.skip(value);
                return;
            }
            pending.unsent.raise(id, value);
            if pending.unsent.candidates().len() > 2 * self.capacity {
                pending.unsent.trim(self.capacity);
                pending.minimum = pending.minimum.max(pending.unsent.others());
            }
        });
    }

    /// Has a record's value read, and then added as a candidate.
    pub fn look_up(&self, layout: &Layout, ranking: Ranking, id: &Id) {
        self.edit(layout.name(), ranking, |pending| {
            pending.lookups_since.get_or_insert_with(Instant::now);
            pending.add_lookup(id.clone());
        });
    }

    pub fn request_review(&self, layout: &Layout, ranking: Ranking) {
        self.edit(layout.name(), ranking, |pending| pending.needs_review = true);
    }

    /// The upper bounds that Redis may not have yet.
    pub fn undelivered(&self, layout: &Layout, ranking: Ranking) -> Shortlist {
        let mut upper_bounds = Shortlist::default();
        if let Some(pending) = self.lock().get(layout.name()).and_then(|all| all.get(&ranking)) {
            upper_bounds.merge(&pending.unsent);
            upper_bounds.merge(&pending.sent);
            if pending.lookups_since.is_some_and(|since| since.elapsed() > LOOKUP_DELAY_MAX) {
                upper_bounds.skip(i64::MAX);
            }
        }
        upper_bounds
    }

    /// The candidates to send. They are given out again until [`Self::end_delivery`].
    pub fn begin_delivery(&self) -> Vec<Task<Shortlist>> {
        self.take(|pending| {
            pending.sent.merge(&mem::take(&mut pending.unsent));
            if pending.sent.is_empty() {
                // Only a delivery renews the minimum, and the list may lose members meanwhile.
                pending.minimum = 0;
                return None;
            }
            pending.sent.trim(self.capacity);
            Some(pending.sent.clone())
        })
    }

    pub fn end_delivery<T>(&self, task: &Task<T>, minimum: i64) {
        self.edit(&task.layout, task.ranking, |pending| {
            pending.sent = Shortlist::default();
            pending.minimum = minimum;
        });
    }

    /// The records to read. Each task must go to [`Self::end_lookups`] or [`Self::retry_lookups`].
    pub fn begin_lookups(&self) -> Vec<Task<HashSet<Id>>> {
        self.take(|pending| Some(mem::take(&mut pending.lookups)).filter(|ids| !ids.is_empty()))
    }

    pub fn end_lookups<T>(&self, task: &Task<T>, began_at: Instant) {
        self.edit(&task.layout, task.ranking, |pending| {
            pending.lookups_since = (!pending.lookups.is_empty()).then_some(began_at);
        });
    }

    pub fn retry_lookups(&self, task: Task<HashSet<Id>>) {
        self.edit(&task.layout, task.ranking, |pending| {
            task.work.into_iter().for_each(|id| pending.add_lookup(id));
        });
    }

    pub fn take_reviews(&self) -> Vec<Task<()>> {
        self.take(|pending| mem::take(&mut pending.needs_review).then_some(()))
    }

    fn edit(&self, layout: &str, ranking: Ranking, change: impl FnOnce(&mut Pending)) {
        let mut by_layout = self.lock();
        // The name is copied only for a layout's first write, since this is on every write's path.
        let rankings = match by_layout.get_mut(layout) {
            Some(rankings) => rankings,
            None => by_layout.entry(layout.to_owned()).or_default(),
        };
        change(rankings.entry(ranking).or_default());
    }

    /// Collects each ranking's work, and forgets the rankings that have nothing left.
    fn take<T>(&self, mut work_of: impl FnMut(&mut Pending) -> Option<T>) -> Vec<Task<T>> {
        let mut tasks = Vec::new();
        for (layout, rankings) in self.lock().iter_mut() {
            rankings.retain(|&ranking, pending| {
                if let Some(work) = work_of(pending) {
                    tasks.push(Task { layout: layout.clone(), ranking, work });
                }
                !pending.is_idle()
            });
        }
        tasks
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, BTreeMap<Ranking, Pending>>> {
        self.by_layout.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pending {
    fn add_lookup(&mut self, id: Id) {
        if self.lookups.len() < LOOKUPS_MAX {
            self.lookups.insert(id);
        } else {
            self.unsent.skip(i64::MAX);
        }
    }

    fn is_idle(&self) -> bool {
        self.unsent.is_empty()
            && self.sent.is_empty()
            && self.minimum == 0
            && self.lookups_since.is_none()
            && !self.needs_review
    }
}
