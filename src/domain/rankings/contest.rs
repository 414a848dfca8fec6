//! Picks the candidates whose true values are worth reading, and says whether the answer is complete.

use std::cmp::{Ordering, Reverse};
use std::collections::{BinaryHeap, HashMap};

use super::shortlist::Shortlist;
use crate::domain::id::Id;

/// A record with its value, or with its ceiling while the value is unread. The better one is greater.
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
pub struct Contest {
    limit: usize,
    unread: BinaryHeap<Standing>,
    /// The best that have been read, highest first.
    leaders: Vec<Standing>,
    /// The highest ceiling of the records that will never be read.
    unknown_max: i128,
}

impl Contest {
    /// Takes the shortlist of each day, or the one of the totals.
    pub fn new(shortlists: &[Shortlist], limit: usize) -> Self {
        let others: i128 = shortlists.iter().map(|list| i128::from(list.others())).sum();
        let mut ceilings = HashMap::new();
        for list in shortlists {
            for (id, ceiling) in list.candidates() {
                let lead_over_others = (ceiling - list.others()).max(0);
                *ceilings.entry(id).or_insert(others) += i128::from(lead_over_others);
            }
        }
        let unread = ceilings.into_iter().map(|(id, value)| Standing { id: id.clone(), value });
        Self { limit, unread: unread.collect(), leaders: Vec::new(), unknown_max: others }
    }

    /// Takes out up to `count` of the candidates that could still become leaders, best first. Each
    /// must then go to [`Self::settle`].
    pub fn next_contenders(&mut self, count: usize) -> Vec<Standing> {
        let mut contenders = Vec::new();
        while contenders.len() < count && self.unread.peek() > self.last_leader() {
            contenders.extend(self.unread.pop());
        }
        contenders
    }

    /// Takes a contender's true value, or `None` if that cannot be read.
    pub fn settle(&mut self, contender: Standing, value: Option<i128>) {
        match value {
            None => self.unknown_max = self.unknown_max.max(contender.value),
            Some(..=0) => {}
            Some(value) => {
                let standing = Standing { id: contender.id, value };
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

    /// One day's true values after some random writes, and a short list that was offered each.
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
            let mut contest = Contest::new(&lists, limit);
            for _ in 0..rng.usize(..8) {
                for contender in contest.next_contenders(2) {
                    let is_damaged = rng.u8(..20) == 0;
                    let value = sum(contender.id.as_str().parse().unwrap());
                    contest.settle(contender, (!is_damaged).then_some(value));
                }
            }

            let top = contest.finish();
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
