//! Lowers the ceilings that values have fallen away from, while other instances go on raising them.
//!
//! A ceiling cannot just be set to a value that was read, since a write may have come between. So it
//! is set aside, where it still counts; the value is read; and that is offered as the old ceiling is
//! removed. A write that the read has missed is offered after the first step, and survives the last.

use std::sync::Arc;

use super::delivery::Delivery;
use super::lists::{List, MEMBERS_PER_CALL};
use super::member::{Member, OTHERS, Token, score_of};
use crate::domain::lineage::Lineage;
use crate::domain::rankings::Ranking;
use crate::store::error::Result;
use crate::store::pace::Pace;
use crate::store::records::Grid;

/// A review of one ranking.
pub struct Review<'a> {
    lineage: Arc<Lineage>,
    ranking: Ranking,
    list: List<'a>,
    grid: Grid<'a>,
    token: Token,
    pace: Pace,
}

impl<'a> Review<'a> {
    pub fn new(
        delivery: &'a Delivery,
        lineage: &Arc<Lineage>,
        ranking: Ranking,
        token: Token,
        pace: Pace,
    ) -> Self {
        let capacity = delivery.backlog.capacity;
        let list = List::new(&delivery.context, lineage.latest(), ranking, capacity);
        let grid = delivery.grid(lineage, pace);
        Self { lineage: Arc::clone(lineage), ranking, list, grid, token, pace }
    }

    /// Brings each candidate's ceiling down to its value. It also takes over what a review that was
    /// cut short has left aside.
    pub async fn lower_candidates(&mut self) -> Result<()> {
        let members = self.list.members(self.pace.next_deadline()).await?;
        let candidates: Vec<_> =
            members.iter().filter(|member| member.subject() != OTHERS).collect();
        let values = self.values_of(&candidates).await?;
        let mut too_high = Vec::new();
        for (member, value) in candidates.into_iter().zip(values) {
            let has_fallen = value.is_some_and(|value| score_of(value) > score_of(member.ceiling));
            if has_fallen || member.is_aside() {
                too_high.push(member);
            }
        }

        for members in too_high.chunks(MEMBERS_PER_CALL) {
            self.list.set_aside(members, self.token, self.pace.next_deadline()).await?;
            let values = self.values_of(members).await?;
            let mut settled = Vec::with_capacity(members.len());
            for (member, value) in members.iter().zip(values) {
                settled.push((member.subject(), value.unwrap_or(member.ceiling)));
            }
            self.list.settle(&settled, self.token, self.pace.next_deadline()).await?;
        }
        Ok(())
    }

    /// The first step in lowering the ceiling of the others, for which every record has to be read.
    pub async fn set_others_aside(&self) -> Result<()> {
        let members = self.list.members(self.pace.next_deadline()).await?;
        let others: Vec<_> = members.iter().filter(|member| member.subject() == OTHERS).collect();
        for members in others.chunks(MEMBERS_PER_CALL) {
            self.list.set_aside(members, self.token, self.pace.next_deadline()).await?;
        }
        Ok(())
    }

    /// The last step, once every record's value has been read and delivered.
    pub async fn settle_others(&self) -> Result<()> {
        self.list.settle(&[(OTHERS, 0)], self.token, self.pace.next_deadline()).await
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
