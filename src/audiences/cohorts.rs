//! Retention: of those who did one thing on a day, how many did another on each day after.

use super::event::{Event, EventDay};
use super::query::{Actors, Query};
use crate::calendar::Day;

pub struct Cohort {
    pub day: Day,
    pub size: u64,
    /// How many came back on each later day, starting with the next. Days that have not begun are
    /// left out.
    pub returned: Vec<u64>,
}

pub struct Cohorts {
    cohorts: Vec<Cohort>,
    /// In order of day, so that a cohort's members can be dropped once its last day has been read.
    reads: Vec<EventDay>,
    /// The purpose of each read. Its event cannot tell, because both events may be the same.
    purposes: Vec<Purpose>,
    next_read: usize,
    everyone: Actors,
    /// The cohorts that still have days to be read in this chunk.
    followed: Vec<FollowedCohort>,
}

/// A day's returns are read before its own cohort is formed, since they count for earlier ones only.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Purpose {
    CountReturns,
    FormCohort,
}

struct FollowedCohort {
    index: usize,
    members: Actors,
}

impl Cohorts {
    /// Follows the cohort of each day from `from` to `to` for `days`, but not beyond `today`.
    pub fn new(
        cohort_event: &Event,
        return_event: &Event,
        (from, to): (Day, Day),
        days: u16,
        today: Day,
    ) -> Self {
        let mut cohorts = Vec::new();
        let mut plan = Vec::new();
        for day in from.through(to) {
            let days_followed = (day + 1).through(today.min(day + days)).count();
            cohorts.push(Cohort { day, size: 0, returned: vec![0; days_followed] });
            plan.push((EventDay { event: cohort_event.clone(), day }, Purpose::FormCohort));
        }
        for day in (from + 1).through(today.min(to + days)) {
            plan.push((EventDay { event: return_event.clone(), day }, Purpose::CountReturns));
        }
        plan.sort_by_key(|(read, purpose)| (read.day, *purpose));
        let (reads, purposes) = plan.into_iter().unzip();
        Self {
            cohorts,
            reads,
            purposes,
            next_read: 0,
            everyone: Actors::new(),
            followed: Vec::new(),
        }
    }

    pub fn into_cohorts(self) -> Vec<Cohort> {
        self.cohorts
    }

    fn form_cohort(&mut self, day: Day, mut members: Actors) {
        let index = days_between(self.cohorts[0].day, day);
        members.intersect_with(&self.everyone);
        self.cohorts[index].size += members.count_ones(..) as u64;
        self.followed.push(FollowedCohort { index, members });
    }

    fn count_returns(&mut self, day: Day, returners: &Actors) {
        for followed in &self.followed {
            let cohort = &mut self.cohorts[followed.index];
            let days_later = days_between(cohort.day, day);
            let count = followed.members.intersection_count(returners);
            cohort.returned[days_later - 1] += count as u64;
        }
        self.followed.retain(|followed| {
            let cohort = &self.cohorts[followed.index];
            days_between(cohort.day, day) < cohort.returned.len()
        });
    }
}

impl Query for Cohorts {
    fn reads(&self) -> &[EventDay] {
        &self.reads
    }

    fn begin(&mut self, everyone: Actors) {
        self.next_read = 0;
        self.everyone = everyone;
        self.followed.clear();
    }

    fn feed(&mut self, actors: Actors) {
        let day = self.reads[self.next_read].day;
        match self.purposes[self.next_read] {
            Purpose::FormCohort => self.form_cohort(day, actors),
            Purpose::CountReturns => self.count_returns(day, &actors),
        }
        self.next_read += 1;
    }
}

fn days_between(earlier: Day, later: Day) -> usize {
    later.number().abs_diff(earlier.number()) as usize
}
