//! What the audience operations take and return.

use super::cursor::ListCursor;
use crate::domain::audiences::{Cohort, Event};
use crate::domain::calendar::Day;

pub struct StepCount {
    /// Those in this step and in every step before.
    pub count: u64,
    /// `None` if the step before has nobody. The first step is its own base.
    pub share_of_previous: Option<f64>,
    /// `None` if the first step has nobody.
    pub share_of_first: Option<f64>,
}

impl StepCount {
    pub(super) fn all(counts: &[u64]) -> Vec<Self> {
        (0..counts.len()).map(|step| Self::at(step, counts)).collect()
    }

    fn at(step: usize, counts: &[u64]) -> Self {
        let count = counts[step];
        let share_of = |base: u64| (base > 0).then(|| count as f64 / base as f64);
        Self {
            count,
            share_of_previous: share_of(counts[step.saturating_sub(1)]),
            share_of_first: share_of(counts[0]),
        }
    }
}

pub struct ActorPage {
    pub actors: Vec<String>,
    /// `None` on the last page.
    pub next: Option<ListCursor>,
}

pub struct RetentionRequest {
    /// The event that puts an actor in a day's cohort.
    pub cohort: Event,
    /// The event that counts as coming back.
    pub returned: Event,
    /// The first cohort's day. By default, `to`.
    pub from: Option<Day>,
    /// The last cohort's day. By default, today.
    pub to: Option<Day>,
    /// For how many days to follow each cohort.
    pub days: i64,
}

pub struct RetentionTable {
    /// Oldest first.
    pub cohorts: Vec<Cohort>,
    /// For how many days each cohort is followed. Its counts stop at days that have not begun.
    pub days: u16,
}
