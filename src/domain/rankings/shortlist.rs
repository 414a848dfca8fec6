//! The ceilings of one ranking.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::domain::id::Id;

/// Only positive values are ranked, so an empty shortlist says that no value is above 0.
#[derive(Clone, Debug, Default)]
pub struct Shortlist {
    candidates: HashMap<Id, i64>,
    others: i64,
}

impl Shortlist {
    pub fn candidates(&self) -> impl ExactSizeIterator<Item = (&Id, i64)> {
        self.candidates.iter().map(|(id, &ceiling)| (id, ceiling))
    }

    pub fn ceiling_of(&self, id: &Id) -> Option<i64> {
        self.candidates.get(id).copied()
    }

    /// The highest value that has been turned away. It can be that of a candidate.
    pub fn others(&self) -> i64 {
        self.others
    }

    pub fn is_empty(&self) -> bool {
        self.candidates.is_empty() && self.others == 0
    }

    pub fn raise(&mut self, id: &Id, value: i64) {
        if let Some(ceiling) = self.candidates.get_mut(id) {
            *ceiling = value.max(*ceiling);
        } else if value > 0 {
            self.candidates.insert(id.clone(), value);
        }
    }

    pub fn turn_away(&mut self, value: i64) {
        self.others = self.others.max(value);
    }

    pub fn merge(&mut self, other: &Self) {
        for (id, ceiling) in other.candidates() {
            self.raise(id, ceiling);
        }
        self.turn_away(other.others);
    }

    /// Turns away all but the `capacity` highest candidates. Among equals, the lowest ids stay.
    pub fn trim(&mut self, capacity: usize) {
        if self.candidates.len() <= capacity {
            return;
        }
        let by_rank = self.candidates.drain().map(|(id, ceiling)| (Reverse(ceiling), id));
        let mut by_rank: Vec<_> = by_rank.collect();
        let (_, &mut (Reverse(first_dropped), _), _) = by_rank.select_nth_unstable(capacity);
        self.turn_away(first_dropped);
        by_rank.truncate(capacity);
        self.candidates.extend(by_rank.into_iter().map(|(Reverse(ceiling), id)| (id, ceiling)));
    }
}
