//! A funnel whose steps have to happen in order of day.

use jiff::Timestamp;

use super::days::Calendar;
use super::error::InvalidQuery;
use super::event::EventDay;
use super::expression::Expression;
use super::query::{Actors, Query, check_read_count};
use crate::domain::bounds::ORDERED_STEPS_MAX;

/// An actor reaches a step on the first day on which they are marked for it and have reached the
/// step before. Marks have no time of day, so several steps can be reached on one day.
pub struct OrderedFunnel {
    /// In order of day, and within a day, of step.
    reads: Vec<EventDay>,
    /// The step of each read.
    steps: Vec<usize>,
    next_read: usize,
    /// For this chunk: everyone, and then those who have reached each step so far.
    reached: Vec<Actors>,
    counts: Vec<u64>,
}

impl OrderedFunnel {
    pub fn new(
        steps: &[Expression],
        calendar: &Calendar,
        now: Timestamp,
    ) -> Result<Self, InvalidQuery> {
        if steps.len() > ORDERED_STEPS_MAX {
            let cause = format!("an ordered funnel has at most {ORDERED_STEPS_MAX} steps");
            return Err(InvalidQuery::Invalid(cause));
        }
        let mut plan = Vec::new();
        for (step, expression) in steps.iter().enumerate() {
            let Expression::Marked { event, from, to } = expression else {
                return Err(InvalidQuery::Invalid(format!(
                    "`steps[{step}]` has an operator, and each step of an ordered funnel is a \
                     plain event"
                )));
            };
            let (from, to) = calendar.range(*from, *to, calendar.zone.day_of(now), now)?;
            plan.extend(from.through(to).map(|day| (EventDay { event: event.clone(), day }, step)));
            check_read_count(plan.len())?;
        }
        plan.sort_by_key(|(read, step)| (read.day, *step));

        let counts = vec![0; steps.len()];
        let (reads, steps) = plan.into_iter().unzip();
        Ok(Self { reads, steps, next_read: 0, reached: Vec::new(), counts })
    }

    /// For each step, how many have reached it, over all chunks so far.
    pub fn counts(&self) -> &[u64] {
        &self.counts
    }
}

impl Query for OrderedFunnel {
    fn reads(&self) -> &[EventDay] {
        &self.reads
    }

    fn begin(&mut self, everyone: Actors) {
        self.next_read = 0;
        self.reached = vec![everyone];
        self.reached.resize(1 + self.counts.len(), Actors::new());
    }

    fn feed(&mut self, mut newcomers: Actors) {
        let step = self.steps[self.next_read];
        newcomers.intersect_with(&self.reached[step]);
        let reached = &mut self.reached[step + 1];
        newcomers.difference_with(reached);
        reached.union_with(&newcomers);
        self.counts[step] += newcomers.count_ones(..) as u64;
        self.next_read += 1;
    }
}
