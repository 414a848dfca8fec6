//! What the jobs share: deadlines, steps on the registry, and how they tell of their progress.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt::{Arguments, Display};
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;
use tokio::time::Instant;

use super::store::Store;
use crate::bounds::REGISTRY_LAG_MAX;
use crate::clock::Clock;
use crate::deadline::Pace;
use crate::layouts::lineage::Lineage;
use crate::redis::Unreadable;

/// A step takes milliseconds, so this only ends a wait on a Redis that has hung.
const STEP_TIMEOUT: Duration = Duration::from_secs(30);
/// A list of what is skipped ends after this many, so that the rest of the output stays in sight.
pub const LISTED_MAX: usize = 20;

/// What a walk over a layout has brought into line, or in a dry run would.
#[derive(Default)]
pub struct Mended {
    pub count: u64,
    /// The observer was warned of each.
    pub unreadable: u64,
}

/// Warns once of each thing that cannot be read, and counts them.
pub struct Damage<'a> {
    observer: &'a dyn Observer,
    noted: RefCell<BTreeSet<String>>,
}

impl<'a> Damage<'a> {
    pub fn new(observer: &'a dyn Observer) -> Self {
        Self { observer, noted: RefCell::default() }
    }

    pub fn note(&self, what: &str, cause: &Unreadable) {
        if self.noted.borrow_mut().insert(what.to_owned()) {
            self.observer.warn(Warning::Unreadable { what: &what, cause });
        }
    }

    pub fn count(&self) -> u64 {
        self.noted.borrow().len() as u64
    }
}

/// The deadline of a step that starts now.
pub fn deadline() -> Instant {
    Instant::now() + STEP_TIMEOUT
}

/// For work of many steps, each of which has such a deadline.
pub fn pace() -> Pace {
    Pace::endless(STEP_TIMEOUT)
}

/// Under `--wait-replicas`, waits until the replicas have all that Redis now holds. A job skips what
/// an earlier run has done, and that run may have ended without their confirmation.
pub async fn confirm_replicated(store: &Store) -> anyhow::Result<()> {
    Ok(store.context.redis.confirm_all_replicated(deadline()).await?)
}

/// The layout as Redis has it now.
pub async fn registered(store: &Store, layout: &str) -> anyhow::Result<Arc<Lineage>> {
    let catalog = store.registry.refresh(deadline()).await?;
    if let Some(lineage) = catalog.get(layout) {
        return Ok(Arc::clone(lineage));
    }
    let names: Vec<_> = catalog.layouts().map(|layout| layout.name()).collect();
    let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    bail!(
        "{layout} is not registered in this Redis, which has {known}; `serve` and `migrate` \
         register layouts"
    )
}

/// Waits until every running instance knows of a change that was made to the registry at `changed`.
pub async fn let_instances_learn(clock: &Clock, changed: Timestamp) {
    clock.wait_until(changed + REGISTRY_LAG_MAX, REGISTRY_LAG_MAX).await;
}

/// Watches a job, which goes through one task at a time.
pub trait Observer {
    fn task_started(&self, task: &str, extent: Extent);

    fn task_advanced(&self, amount: u64);

    fn task_ended(&self);

    fn warn(&self, warning: Warning);

    fn note(&self, text: Arguments) {
        self.warn(Warning::Note(text));
    }
}

/// How much work a task has before it.
#[derive(Clone, Copy)]
pub enum Extent {
    Known(u64),
    /// There is no telling how many of `unit`, such as keys, there are.
    Unknown {
        unit: &'static str,
    },
}

/// A problem that does not stop the job. There can be one for every record, so warnings are passed
/// on as they arise, and a report only counts them.
pub enum Warning<'a> {
    /// Something in an import's source is skipped, or is likely to be a mistake.
    Note(Arguments<'a>),
    /// An imported row was not applied in full. A row from a source Redis has no line.
    LostWrite { line: Option<u64>, row: &'a str, cause: &'a str },
    /// Something stored is left out of an export or a ranking.
    Unreadable { what: &'a dyn Display, cause: &'a Unreadable },
}

/// Warnings of one kind, of which only the first are passed on.
pub struct ShortList<'a> {
    observer: &'a dyn Observer,
    /// What follows the count in the last warning, such as "bad rows are skipped".
    summary: &'static str,
    count: usize,
}

impl<'a> ShortList<'a> {
    pub fn new(observer: &'a dyn Observer, summary: &'static str) -> Self {
        Self { observer, summary, count: 0 }
    }

    pub fn add(&mut self, text: Arguments) {
        self.count += 1;
        if self.count <= LISTED_MAX {
            self.observer.note(text);
        }
    }

    /// Says how many there were, if some were left out, and returns that count.
    pub fn finish(self) -> usize {
        let Self { observer, summary, count } = self;
        if count > LISTED_MAX {
            observer
                .note(format_args!("and {} more: in all, {count} {summary}", count - LISTED_MAX));
        }
        count
    }
}

/// The first of `names` with commas between, or `None` if there are none.
pub fn short_list(mut names: impl Iterator<Item = String>) -> Option<String> {
    let listed = names.by_ref().take(LISTED_MAX).reduce(|list, name| list + ", " + &name)?;
    Some(match names.count() {
        0 => listed,
        more => format!("{listed} and {more} more"),
    })
}

/// A task under way, which ends when this is dropped.
pub struct Progress<'a> {
    observer: &'a dyn Observer,
    done: Cell<u64>,
}

/// Starts a task that counts `unit`s, without knowing how many there are.
pub fn progress<'a>(observer: &'a dyn Observer, task: &str, unit: &'static str) -> Progress<'a> {
    Progress::start(observer, task, Extent::Unknown { unit })
}

impl<'a> Progress<'a> {
    pub fn start(observer: &'a dyn Observer, task: &str, extent: Extent) -> Self {
        observer.task_started(task, extent);
        Self { observer, done: Cell::new(0) }
    }

    pub fn advance(&self, amount: u64) {
        self.done.set(self.done.get() + amount);
        self.observer.task_advanced(amount);
    }

    pub fn done(&self) -> u64 {
        self.done.get()
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.observer.task_ended();
    }
}
