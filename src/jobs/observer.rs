//! How a running job tells of its progress, and of what goes wrong on the way.

use std::cell::Cell;
use std::fmt::Display;

use crate::domain::codec::Unreadable;

/// Watches a job, which goes through one task at a time.
pub trait Observer {
    fn task_started(&self, task: &str, extent: Extent);

    fn task_advanced(&self, amount: u64);

    fn task_ended(&self);

    fn warn(&self, warning: Warning);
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
    /// A line above a CSV file's header is not imported.
    SkippedTitle { line: u64, quoted_text: &'a str },
    /// With `--map`, these columns match no field.
    SkippedColumns { quoted_titles: &'a str },
    /// An imported row was not applied in full. A row from a source Redis has no line.
    LostWrite { line: Option<u64>, row: &'a str, cause: &'a str },
    /// Something stored is left out of an export or a ranking.
    Unreadable { what: &'a dyn Display, cause: &'a Unreadable },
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
