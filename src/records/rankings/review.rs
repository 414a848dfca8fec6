//! Lowers the upper bounds of values that have fallen, while other instances go on raising bounds.
//!
//! A bound cannot just be set to a value that was read, since a write may have come in between. So a
//! review has three steps:
//!
//! 1. It renames the candidate. The old bound still counts under that name.
//! 2. It reads the record's value.
//! 3. It adds that value as a candidate, and removes the renamed one.
//!
//! A write that step 2 has missed adds its own candidate after step 1, and step 3 leaves that alone.

use std::sync::Arc;

use super::delivery::CandidateSender;
use super::lists::{List, MEMBERS_PER_CALL, Member, OTHERS, ReviewId, score_of};
use crate::calendar::Day;
use crate::deadline::Pace;
use crate::id::Id;
use crate::layouts::cells::Part;
use crate::layouts::codec::Values;
use crate::layouts::lineage::{Lineage, Ranking};
use crate::records::store::grid::Grid;
use crate::redis::Result;

/// A review of one ranking.
pub struct Review<'a> {
    lineage: Arc<Lineage>,
    ranking: Ranking,
    list: List<'a>,
    grid: Grid<'a>,
    id: ReviewId,
    pace: Pace,
}

impl<'a> Review<'a> {
    pub fn new(
        delivery: &'a CandidateSender,
        lineage: &Arc<Lineage>,
        ranking: Ranking,
        id: ReviewId,
        pace: Pace,
    ) -> Self {
        let capacity = delivery.backlog.capacity;
        let list = List::new(&delivery.context, lineage.latest(), ranking, capacity);
        let grid = delivery.grid(lineage, pace);
        Self { lineage: Arc::clone(lineage), ranking, list, grid, id, pace }
    }

    /// Brings each candidate's upper bound down to its value. It also takes over what a review that was
    /// cut short has left aside.
    pub async fn lower_candidates(&mut self) -> Result<()> {
        let members = self.list.members(self.pace.next_deadline()).await?;
        let candidates: Vec<_> =
            members.iter().filter(|member| member.subject() != OTHERS).collect();
        let values = self.values_of(&candidates).await?;
        let mut too_high = Vec::new();
        for (member, value) in candidates.into_iter().zip(values) {
            let has_fallen =
                value.is_some_and(|value| score_of(value) > score_of(member.upper_bound));
            if has_fallen || member.is_aside() {
                too_high.push(member);
            }
        }

        for members in too_high.chunks(MEMBERS_PER_CALL) {
            self.list.set_aside(members, self.id, self.pace.next_deadline()).await?;
            let values = self.values_of(members).await?;
            let mut lowered = Vec::with_capacity(members.len());
            for (member, value) in members.iter().zip(values) {
                lowered.push((member.subject(), value.unwrap_or(member.upper_bound)));
            }
            self.list.replace_aside(&lowered, self.id, self.pace.next_deadline()).await?;
        }
        Ok(())
    }

    /// The first step in lowering the upper bound of the others, for which every record has to be read.
    pub async fn set_others_aside(&self) -> Result<()> {
        let members = self.list.members(self.pace.next_deadline()).await?;
        let others: Vec<_> = members.iter().filter(|member| member.subject() == OTHERS).collect();
        for members in others.chunks(MEMBERS_PER_CALL) {
            self.list.set_aside(members, self.id, self.pace.next_deadline()).await?;
        }
        Ok(())
    }

    /// The last step, once every record's value has been read and delivered.
    pub async fn replace_others(&self) -> Result<()> {
        self.list.replace_aside(&[(OTHERS, 0)], self.id, self.pace.next_deadline()).await
    }

    /// A damaged record has no value, and a name that no record can have has 0.
    async fn values_of(&mut self, members: &[&Member]) -> Result<Vec<Option<i64>>> {
        let records: Vec<_> =
            members.iter().map(|member| member.record(self.lineage.latest())).collect();
        let valid: Vec<_> = records.iter().flatten().cloned().collect();
        let Ranking { element, day } = self.ranking;
        let mut values = self.grid.column(&valid, element, day).await?.into_iter();
        let value_of = |record: &Option<_>| match record {
            Some(_) => values.next().flatten(),
            None => Some(0),
        };
        Ok(records.iter().map(value_of).collect())
    }
}

/// Brings every upper bound of a layout to what is stored, while it is being written to. The old
/// bounds of the others hold until it finishes, so it can be cut short.
pub struct Rebuild<'a> {
    delivery: &'a CandidateSender,
    lineage: &'a Arc<Lineage>,
    lists: Vec<List<'a>>,
    reviews: Vec<Review<'a>>,
    pace: Pace,
}

impl<'a> Rebuild<'a> {
    pub async fn begin(
        delivery: &'a CandidateSender,
        lineage: &'a Arc<Lineage>,
        pace: Pace,
    ) -> Result<Self> {
        let days = lineage.possible_days(delivery.context.clock.now());
        let id = ReviewId::new();
        let mut lists = Vec::new();
        let mut reviews = Vec::new();
        for day in days.into_iter().map(Some).chain([None]) {
            for element in lineage.latest().ranked_elements(Part::of(day)) {
                let ranking = Ranking { element, day };
                let list = List::new(
                    &delivery.context,
                    lineage.latest(),
                    ranking,
                    delivery.backlog.capacity,
                );
                list.replace_if_damaged(pace.next_deadline()).await?;
                lists.push(list);

                let mut review = Review::new(delivery, lineage, ranking, id, pace);
                review.set_others_aside().await?;
                review.lower_candidates().await?;
                reviews.push(review);
            }
        }
        Ok(Self { delivery, lineage, lists, reviews, pace })
    }

    /// Takes a record's total, or its slice of `day`, as read since the rebuild began.
    pub fn add_candidates(&self, id: &Id, day: Option<Day>, values: &Values) {
        let layout = self.lineage.latest();
        for element in layout.ranked_elements(Part::of(day)) {
            if let Some(value) = values.get(element) {
                self.delivery.backlog.add_candidate(
                    layout,
                    Ranking { element, day },
                    id,
                    value,
                    value,
                );
            }
        }
    }

    /// For a key that cannot be read, and so could hold any value. No list is then complete until a
    /// later rebuild has read everything.
    pub async fn allow_for_unknown_values(&self) -> Result<()> {
        for list in &self.lists {
            list.mark_incomplete(self.pace.next_deadline()).await?;
        }
        Ok(())
    }

    /// Every total and slice must have gone to [`Self::add_candidates`].
    pub async fn finish(self) -> Result<()> {
        self.delivery.flush(self.pace.next_deadline()).await?;
        for review in &self.reviews {
            review.replace_others().await?;
        }
        Ok(())
    }
}
