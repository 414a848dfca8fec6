//! What this process has written: to which journals, since when those wait, and by which versions.
//!
//! Knowing the journals only makes the drain prompt. If the process is lost, a sweep finds them.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use crate::layouts::layout::Layout;
use crate::redis::{Context, Slot};

/// Writes are slowed down once an entry has waited this long, which is most of the lag allowed.
const LAG_BEFORE_SLOWING: Duration = Duration::from_millis(1_500);
/// That is time for the drain to clear several thousand entries.
const WRITE_DELAY: Duration = Duration::from_millis(100);

pub struct Agendas {
    context: Context,
    by_layout: Mutex<BTreeMap<String, Agenda>>,
}

#[derive(Default)]
struct Agenda {
    /// The journals' hash tags.
    tags: Tags,
    /// No undrained entry that this process knows of is older. It covers a round in progress too.
    since: Option<Instant>,
    is_failing: bool,
    last_writes: LastWrites,
}

/// When this process last wrote by each version of a layout.
pub type LastWrites = BTreeMap<u32, Timestamp>;

pub type Tags = BTreeSet<Option<u32>>;

impl Agendas {
    pub fn new(context: &Context) -> Self {
        Self { context: context.clone(), by_layout: Mutex::default() }
    }

    /// Comes after each call that may have written to the layout.
    pub fn note(&self, layout: &Layout, slot: Slot, may_have_entries: bool) {
        let Context { redis, clock, .. } = &self.context;
        self.edit(layout.name(), |agenda| {
            agenda.last_writes.insert(layout.definition.version, clock.now());
            if may_have_entries {
                agenda.tags.insert(redis.tag(slot));
                agenda.since.get_or_insert_with(Instant::now);
            }
        });
    }

    /// Comes before a write. A flood of writes could keep the drain from ever catching up, so each
    /// waits a little while it is behind. A drain that fails holds up nobody.
    pub async fn let_drain_catch_up(&self, layout: &Layout, deadline: Instant) {
        let is_behind = |agenda: &mut Agenda| {
            !agenda.is_failing && agenda.since.is_some_and(|at| at.elapsed() > LAG_BEFORE_SLOWING)
        };
        if layout.has_journal() && self.edit(layout.name(), is_behind) {
            let now = Instant::now();
            let delay = WRITE_DELAY.min(deadline.saturating_duration_since(now) / 4);
            // Boxed, so that this rare step does not enlarge the future of every write.
            Box::pin(sleep_until(now + delay)).await;
        }
    }

    /// When the oldest entry that is known to be undrained was made, at the earliest.
    pub(super) fn oldest(&self, layout: &str) -> Option<Instant> {
        self.lock().get(layout)?.since
    }

    /// The layouts that have such an entry.
    pub(super) fn waiting_layouts(&self) -> Vec<String> {
        let agendas = self.lock();
        let waiting = agendas.iter().filter(|(_, agenda)| agenda.since.is_some());
        waiting.map(|(layout, _)| layout.clone()).collect()
    }

    pub(super) fn has_written(&self) -> bool {
        self.lock().values().any(|agenda| !agenda.last_writes.is_empty())
    }

    /// The last writes by the versions before `latest`, if there are any.
    pub(super) fn writes_before(&self, latest: &Layout) -> Option<LastWrites> {
        let agendas = self.lock();
        let writes = agendas.get(latest.name())?.last_writes.range(..latest.definition.version);
        let writes: LastWrites = writes.map(|(&version, &time)| (version, time)).collect();
        (!writes.is_empty()).then_some(writes)
    }

    /// A later write by one of their versions stays.
    pub(super) fn forget_writes(&self, layout: &Layout, writes: &LastWrites) {
        self.edit(layout.name(), |agenda| {
            agenda.last_writes.retain(|version, time| writes.get(version) != Some(time));
        });
    }

    /// The journals to drain. [`Self::end_round`] must follow.
    pub(super) fn begin_round(&self, layout: &str) -> Tags {
        self.edit(layout, |agenda| mem::take(&mut agenda.tags))
    }

    /// Takes back the journals that are `left`. All entries from before `drained_until` are drained.
    pub(super) fn end_round(
        &self,
        layout: &str,
        left: Tags,
        drained_until: Option<Instant>,
        has_failed: bool,
    ) {
        self.edit(layout, |agenda| {
            agenda.tags.extend(left);
            let since = agenda.since.max(drained_until).unwrap_or_else(Instant::now);
            agenda.since = (!agenda.tags.is_empty()).then_some(since);
            agenda.is_failing = has_failed;
        });
    }

    fn edit<T>(&self, layout: &str, change: impl FnOnce(&mut Agenda) -> T) -> T {
        let mut agendas = self.lock();
        // The name is copied only once, since this is on every write's path.
        match agendas.get_mut(layout) {
            Some(agenda) => change(agenda),
            None => change(agendas.entry(layout.to_owned()).or_default()),
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Agenda>> {
        self.by_layout.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
