//! Finds the records with the highest values.

use std::sync::Arc;

use super::Rankings;
use super::lists::{OTHERS, record_of};
use super::shortlist::{Shortlist, Standing, Top, TopSelection};
use crate::calendar::Day;
use crate::deadline::Pace;
use crate::layouts::cells::Element;
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::{Lineage, Ranking, Retention};
use crate::layouts::parents::ParentId;
use crate::records::store::grid::Grid;
use crate::records::store::report;
use crate::redis::{Result, isolate_damage};

/// Where values are so even that the upper bounds rule out few candidates, a query stops after this many
/// totals or slices, and is not complete.
const READS_MAX: usize = 8_192;

pub struct TopQuery {
    pub within: Option<Arc<ParentId>>,
    pub element: Element,
    /// The days to add up, or one `None` for the totals.
    pub days: Vec<Option<Day>>,
    pub limit: usize,
}

impl TopQuery {
    fn ranking(&self, day: Option<Day>) -> Ranking {
        Ranking { within: self.within.clone(), element: self.element, day }
    }
}

/// Nothing is known of this day any more.
pub struct NotKept(pub Day);

impl Rankings {
    /// It is complete as far as the lists go. Whether those cover every write, the journal knows.
    pub async fn top(
        &self,
        lineage: &Arc<Lineage>,
        query: &TopQuery,
        pace: Pace,
    ) -> Result<Result<Top, NotKept>> {
        let grid = self.records.primary_grid(lineage, pace);
        Search { lists: self, lineage, query, grid, pace, shortlists: Vec::new() }.run().await
    }
}

struct Search<'a> {
    lists: &'a Rankings,
    lineage: &'a Arc<Lineage>,
    query: &'a TopQuery,
    grid: Grid<'a>,
    pace: Pace,
    /// One for each of the query's days.
    shortlists: Vec<Shortlist>,
}

impl<'a> Search<'a> {
    async fn run(mut self) -> Result<Result<Top, NotKept>> {
        // Ask before reading the lists, or a `migrate` that ends in between would make a partial list
        // look complete.
        let has_ranked_all = self.has_ranked_all().await? && !self.may_lack_a_child().await?;
        self.read_shortlists().await?;
        if let Err(not_kept) = self.check_days() {
            return Ok(Err(not_kept));
        }

        let mut selection = TopSelection::new(&self.shortlists, self.query.limit);
        let candidates_max = READS_MAX / self.query.days.len();
        let mut candidates_read = 0;
        loop {
            let count = self.query.limit.max(candidates_read).min(candidates_max - candidates_read);
            let candidates = selection.next_candidates(count);
            if candidates.is_empty() {
                break;
            }
            candidates_read += candidates.len();
            let sums = self.read_sums(&candidates).await?;
            for (candidate, sum) in candidates.into_iter().zip(sums) {
                selection.record_value(candidate, sum);
            }
        }

        let mut top = selection.finish();
        top.complete &= has_ranked_all;
        Ok(self.check_days().map(|()| top))
    }

    fn rankings(&self) -> impl Iterator<Item = Ranking> + use<'a> {
        let query = self.query;
        query.days.iter().map(|&day| query.ranking(day))
    }

    /// Before it says no, it asks the registry, in case `migrate` has just ended.
    async fn has_ranked_all(&self) -> Result<bool> {
        let holds_in = |lineage: &Lineage| self.rankings().all(|of| lineage.has_ranked_all(&of));
        if holds_in(self.lineage) {
            return Ok(true);
        }
        let renewed =
            self.lists.records.registry.renew(self.lineage, self.pace.next_deadline()).await?;
        Ok(holds_in(&renewed))
    }

    /// A rebuild cannot tell whose child a damaged record is, and marks only the lists of all records.
    async fn may_lack_a_child(&self) -> Result<bool> {
        if self.query.within.is_none() {
            return Ok(false);
        }
        let of_all = Ranking::of_all(self.query.element, self.query.days[0]);
        let list = self.lists.list(self.lineage.latest(), &of_all);
        Ok(isolate_damage(list.has_unknown_value(self.pace.next_deadline()).await)?.unwrap_or(true))
    }

    /// One list at a time, so that Redis serves others in between.
    async fn read_shortlists(&mut self) -> Result<()> {
        let layout = self.lineage.latest();
        let mut slots = Vec::new();
        for ranking in self.rankings() {
            let list = self.lists.list(layout, &ranking);
            let mut shortlist = Shortlist::default();
            let members = isolate_damage(list.members(self.pace.next_deadline()).await)?;
            let members = members.inspect_err(|cause| {
                report::unreadable_key(self.lineage, list.key(), cause);
            })?;
            for member in members {
                if member.subject() == OTHERS {
                    shortlist.skip(member.upper_bound);
                } else if let Some(record) = record_of(layout, member.subject()) {
                    shortlist.raise(&record.id, member.upper_bound);
                }
            }
            self.shortlists.push(shortlist);
            slots.extend(ranking.day.map(|_| list.slot()));
        }
        self.grid.ask_time_at(&slots).await
    }

    /// Each candidate's sum over the days. A damaged record has none, and another parent's child has 0.
    async fn read_sums(&mut self, candidates: &[Standing]) -> Result<Vec<Option<i128>>> {
        let TopQuery { ref within, element, ref days, .. } = *self.query;
        let records: Vec<_> =
            candidates.iter().map(|candidate| RecordId { id: candidate.id.clone() }).collect();
        if days[0].is_some() {
            self.grid.ask_time(&records).await?;
        }
        let belong =
            self.lists.belong(self.lineage, within.as_deref(), &records, self.pace).await?;
        let mut sums = vec![Some(0); records.len()];
        let reading = self.grid.read(&records, days, |cell| {
            let value = belong[cell.record]
                .and_then(|belongs| if belongs { cell.get(element) } else { Some(0) });
            let sum = &mut sums[cell.record];
            *sum = sum.zip(value).map(|(sum, value)| sum + i128::from(value));

            let upper_bound = self.shortlists[cell.day].upper_bound_of(&records[cell.record].id);
            if value.is_some() && value < upper_bound {
                let ranking = self.query.ranking(days[cell.day]);
                self.lists.request_review(self.lineage.latest(), ranking);
            }
        });
        reading.await?;
        Ok(sums)
    }

    fn check_days(&self) -> Result<(), NotKept> {
        let mut days = self.query.days.iter().flatten();
        match days.find(|&&day| self.grid.retention(day) != Retention::Kept) {
            Some(&day) => Err(NotKept(day)),
            None => Ok(()),
        }
    }
}
