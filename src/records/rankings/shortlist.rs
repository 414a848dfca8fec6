//! The candidates of one ranking, and the selection of the highest records from them.
//!
//! A candidate has an upper bound: its true value is no higher. One more bound covers all other records.

use std::cmp::{Ordering, Reverse};
use std::collections::{BinaryHeap, HashMap};

use crate::id::Id;

/// Only positive values are ranked, so an empty shortlist says that no value is above 0.
#[derive(Clone, Debug, Default)]
pub struct Shortlist {
    candidates: HashMap<Id, i64>,
    others: i64,
}

impl Shortlist {
    pub fn candidates(&self) -> impl ExactSizeIterator<Item = (&Id, i64)> {
        self.candidates.iter().map(|(id, &upper_bound)| (id, upper_bound))
    }

    pub fn upper_bound_of(&self, id: &Id) -> Option<i64> {
        self.candidates.get(id).copied()
    }

    /// The upper bound for every record that is not a candidate: the highest value that was skipped.
    pub fn others(&self) -> i64 {
        self.others
    }

    pub fn is_empty(&self) -> bool {
        self.candidates.is_empty() && self.others == 0
    }

    pub fn raise(&mut self, id: &Id, value: i64) {
        if let Some(upper_bound) = self.candidates.get_mut(id) {
            *upper_bound = value.max(*upper_bound);
        } else if value > 0 {
            self.candidates.insert(id.clone(), value);
        }
    }

    pub fn skip(&mut self, value: i64) {
        self.others = self.others.max(value);
    }

    /// Skips all but the `capacity` highest candidates. Among equals, the lowest ids stay.
    pub fn trim(&mut self, capacity: usize) {
        if self.candidates.len() <= capacity {
            return;
        }
        let by_rank = self.candidates.drain().map(|(id, upper_bound)| (Reverse(upper_bound), id));
        let mut by_rank: Vec<_> = by_rank.collect();
        let (_, &mut (Reverse(first_dropped), _), _) = by_rank.select_nth_unstable(capacity);
        self.skip(first_dropped);
        by_rank.truncate(capacity);
        self.candidates
            .extend(by_rank.into_iter().map(|(Reverse(upper_bound), id)| (id, upper_bound)));
    }
}

/// A record with its value, or with its upper bound while the value is unread. The better one is greater.
#[derive(Debug, PartialEq, Eq)]
pub struct Standing {
    pub id: Id,
    /// A sum of days can pass 64 bits.
    pub value: i128,
}

pub struct Top {
    /// Highest first, and ties by id.
    pub records: Vec<Standing>,
    /// Whether it is certain that no other record has more than the last one, or than 0 if there
    /// are fewer than were asked for.
    pub complete: bool,
}

/// Finds the highest sums of one value over some days, or the highest totals.
pub struct TopSelection {
    limit: usize,
    unread: BinaryHeap<Standing>,
    /// The best that have been read, highest first.
    leaders: Vec<Standing>,
    /// The highest upper bound of the records that will never be read.
    unknown_max: i128,
}

impl TopSelection {
    /// Takes the shortlist of each day, or the one of the totals.
    pub fn new(shortlists: &[Shortlist], limit: usize) -> Self {
        let others: i128 = shortlists.iter().map(|list| i128::from(list.others())).sum();
        let mut upper_bounds = HashMap::new();
        for list in shortlists {
            for (id, upper_bound) in list.candidates() {
                let lead_over_others = (upper_bound - list.others()).max(0);
                *upper_bounds.entry(id).or_insert(others) += i128::from(lead_over_others);
            }
        }
        let unread = upper_bounds.into_iter().map(|(id, value)| Standing { id: id.clone(), value });
        Self { limit, unread: unread.collect(), leaders: Vec::new(), unknown_max: others }
    }

    /// Takes out up to `count` of the candidates that could still become leaders, best first. Each
    /// must then go to [`Self::record_value`].
    pub fn next_candidates(&mut self, count: usize) -> Vec<Standing> {
        let mut candidates = Vec::new();
        while candidates.len() < count && self.unread.peek() > self.last_leader() {
            candidates.extend(self.unread.pop());
        }
        candidates
    }

    /// Takes a candidate's true value, or `None` if that cannot be read.
    pub fn record_value(&mut self, candidate: Standing, value: Option<i128>) {
        match value {
            None => self.unknown_max = self.unknown_max.max(candidate.value),
            Some(..=0) => {}
            Some(value) => {
                let standing = Standing { id: candidate.id, value };
                let position = self.leaders.partition_point(|leader| *leader > standing);
                self.leaders.insert(position, standing);
                self.leaders.truncate(self.limit);
            }
        }
    }

    pub fn finish(self) -> Top {
        let unread_max = self.unread.peek().map_or(0, |best| best.value);
        let to_beat = self.last_leader().map_or(0, |last| last.value);
        Top { complete: unread_max.max(self.unknown_max) <= to_beat, records: self.leaders }
    }

    /// `None` while there is room for more.
    fn last_leader(&self) -> Option<&Standing> {
        self.leaders.get(self.limit - 1)
    }
}

impl Ord for Standing {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.value, Reverse(&self.id)).cmp(&(other.value, Reverse(&other.id)))
    }
}

impl PartialOrd for Standing {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const RECORDS: usize = 12;

    /// One day's true values after some random writes, and a short list that was told of each.
    fn random_day(rng: &mut Rng) -> ([i64; RECORDS], Shortlist) {
        let capacity = rng.usize(1..=RECORDS);
        let mut values = [0; RECORDS];
        let mut list = Shortlist::default();
        for _ in 0..rng.usize(..40) {
            let record = rng.usize(..RECORDS);
            values[record] = rng.i64(-3..20);
            list.raise(&Id::from(record as i128), values[record]);
            list.trim(capacity);
        }
        (values, list)
    }

    #[test]
    fn a_complete_answer_has_the_values_of_a_full_sort() {
        let mut rng = Rng::with_seed(1);
        let mut complete_answers = 0;
        for _ in 0..5_000 {
            let (days, lists): (Vec<_>, Vec<_>) =
                (0..rng.usize(1..=3)).map(|_| random_day(&mut rng)).unzip();
            let sum = |record: usize| days.iter().map(|day| i128::from(day[record])).sum::<i128>();
            let limit = rng.usize(1..=4);
            let mut selection = TopSelection::new(&lists, limit);
            for _ in 0..rng.usize(..8) {
                for candidate in selection.next_candidates(2) {
                    let is_damaged = rng.u8(..20) == 0;
                    let value = sum(candidate.id.as_str().parse().unwrap());
                    selection.record_value(candidate, (!is_damaged).then_some(value));
                }
            }

            let top = selection.finish();
            let mut sorted: Vec<_> = (0..RECORDS).map(sum).filter(|&sum| sum > 0).collect();
            sorted.sort_by_key(|&sum| Reverse(sum));
            sorted.truncate(limit);
            if top.complete {
                assert_eq!(Vec::from_iter(top.records.iter().map(|record| record.value)), sorted);
                complete_answers += 1;
            }
        }
        assert!((1_000..4_000).contains(&complete_answers), "{complete_answers}");
    }
}
