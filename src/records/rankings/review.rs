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

use super::Rankings;
use super::lists::{
    List, MEMBERS_PER_CALL, Member, OTHERS, ReviewId, record_of, score_of, subject_of,
};
use crate::deadline::Pace;
use crate::layouts::lineage::{Lineage, Ranking};
use crate::records::store::grid::Grid;
use crate::redis::Result;

/// A review of one ranking.
pub struct Review<'a> {
    rankings: &'a Rankings,
    lineage: &'a Arc<Lineage>,
    ranking: Ranking,
    list: List<'a>,
    grid: Grid<'a>,
    id: ReviewId,
    pace: Pace,
}

impl<'a> Review<'a> {
    pub fn new(
        rankings: &'a Rankings,
        lineage: &'a Arc<Lineage>,
        ranking: &Ranking,
        id: ReviewId,
        pace: Pace,
    ) -> Self {
        let list = rankings.list(lineage.latest(), ranking);
        let grid = rankings.records.primary_grid(lineage, pace);
        Self { rankings, lineage, ranking: ranking.clone(), list, grid, id, pace }
    }

    /// Brings each candidate's upper bound down to its value. It also takes over what a review that was
    /// cut short has left aside.
    pub async fn lower_candidates(&mut self) -> Result<()> {
        let members = self.list.members(self.pace.next_deadline()).await?;
        self.lower_among(&members).await
    }

    /// As [`Self::lower_candidates`], and sets the upper bound of the others aside, since every record
    /// has to be read to lower that. Returns whether there was one.
    pub async fn begin_rebuild(&mut self) -> Result<bool> {
        let members = self.list.members_or_replace(self.pace).await?;
        let others: Vec<_> = members.iter().filter(|member| member.subject() == OTHERS).collect();
        for members in others.chunks(MEMBERS_PER_CALL) {
            self.list.set_aside(members, self.id, self.pace.next_deadline()).await?;
        }
        self.lower_among(&members).await?;
        Ok(!others.is_empty())
    }

    /// Comes once every record's value has been read and sent.
    pub async fn finish_rebuild(&mut self) -> Result<()> {
        self.list.replace_aside(&[(OTHERS, 0)], self.id, self.pace).await?;
        // A record may have been deleted between its reading and its sending.
        self.lower_candidates().await
    }

    /// Steps 2 and 3, for the members that had these names. A damaged record's bound stays aside.
    pub async fn replace_aside(&mut self, names: &[String]) -> Result<()> {
        let subjects: Vec<_> = names.iter().map(|name| subject_of(name)).collect();
        let values = self.values_of(&subjects).await?;
        let read = subjects.into_iter().zip(values);
        let lowered: Vec<_> = read.filter_map(|(subject, value)| Some((subject, value?))).collect();
        if lowered.is_empty() {
            return Ok(());
        }
        self.list.replace_aside(&lowered, self.id, self.pace).await
    }

    async fn lower_among(&mut self, members: &[Member]) -> Result<()> {
        let candidates: Vec<_> =
            members.iter().filter(|member| member.subject() != OTHERS).collect();
        let subjects: Vec<_> = candidates.iter().map(|member| member.subject()).collect();
        let values = self.values_of(&subjects).await?;
        let mut too_high = Vec::new();
        for (member, value) in candidates.into_iter().zip(values) {
            let Some(value) = value else { continue };
            if score_of(value) > score_of(member.upper_bound) || member.is_aside() {
                too_high.push(member);
            }
        }
        for members in too_high.chunks(MEMBERS_PER_CALL) {
            let names = self.list.set_aside(members, self.id, self.pace.next_deadline()).await?;
            self.replace_aside(&names).await?;
        }
        Ok(())
    }

    /// A damaged record has no value. Another parent's child, or a name that no record can have, has 0.
    async fn values_of(&mut self, subjects: &[&str]) -> Result<Vec<Option<i64>>> {
        let layout = self.lineage.latest();
        let records: Vec<_> = subjects.iter().map(|subject| record_of(layout, subject)).collect();
        let valid: Vec<_> = records.iter().flatten().cloned().collect();
        let Ranking { ref within, element, day } = self.ranking;
        let values = self.grid.column(&valid, element, day).await?;
        let belong =
            self.rankings.belong(self.lineage, within.as_deref(), &valid, self.pace).await?;
        let mut values = values
            .into_iter()
            .zip(belong)
            .map(|(value, belongs)| if belongs? { value } else { Some(0) });
        let value_of = |record: &Option<_>| match record {
            Some(_) => values.next().flatten(),
            None => Some(0),
        };
        Ok(records.iter().map(value_of).collect())
    }
}
