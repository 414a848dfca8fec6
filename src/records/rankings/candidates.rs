//! Gathers candidates for a layout's rankings, from the journal or from a rebuild, and sends them.
//!
//! An id gets onto a list only with a value that was read after its entry was sealed. The order of
//! entries therefore does not matter, and a deleted record does not come back. The value in an entry
//! only spares that read for the many records that are too low for the list.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use super::Rankings;
use super::lists::{List, MEMBERS_PER_CALL, Member, ReviewId, read_last};
use super::review::Review;
use super::shortlist::Shortlist;
use crate::calendar::Day;
use crate::deadline::Pace;
use crate::id::Id;
use crate::layouts::cells::{Element, Part};
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::{Lineage, Ranking};
use crate::records::journal::batches::Step;
use crate::records::journal::entry::{Entry, Ranked};
use crate::records::store::report;
use crate::redis::{Access, Call, CallError, Result, isolate_damage, parse};

/// The calls of a step share one deadline, and there can be lists of a thousand days.
const CALLS_PER_STEP: usize = 64;

pub struct Candidates<'a> {
    rankings: &'a Rankings,
    by_ranking: BTreeMap<Ranking, Pending>,
    /// How many members each list keeps.
    capacity: usize,
    pace: Pace,
}

#[derive(Default)]
struct Pending {
    unsent: Shortlist,
    /// Of a full list. A record that comes after it would not get onto the list, so it is skipped. A
    /// stale one is safe, because we also report the highest value that we skipped.
    last: Option<Member>,
    /// The records whose bound on the list may now be too high, with their values.
    may_have_fallen: Vec<(Id, i64)>,
}

/// One part of a record, which has to be read for an entry.
struct Lookup<'e> {
    entry: &'e Entry,
    /// The position among the entry's parts.
    part: usize,
}

impl<'a> Candidates<'a> {
    pub fn new(rankings: &'a Rankings, pace: Pace) -> Self {
        Self { rankings, by_ranking: BTreeMap::new(), capacity: rankings.capacity, pace }
    }

    /// The lists get one more place, for the bound of the others that the rebuild has set aside.
    pub fn for_rebuild(rankings: &'a Rankings, pace: Pace) -> Self {
        Self { capacity: rankings.capacity + 1, ..Self::new(rankings, pace) }
    }

    /// Returns once the lists cover every write that the step's entries stand for.
    pub async fn apply(&mut self, lineage: &Arc<Lineage>, step: &Step) -> Result<()> {
        let layout = lineage.latest();
        if !layout.has_ranked_fields() {
            return Ok(());
        }
        let mut lookups = Vec::new();
        for entry in &step.entries {
            let parts = 0..entry.parts().len();
            let all = parts.map(|part| Lookup { entry, part });
            lookups.extend(all.filter(|lookup| self.needs_read(layout, lookup)));
        }
        self.look_up(lineage, &lookups).await?;

        for ranking in self.rankings() {
            // Totals that expire do so unseen, and a drain that was cut short may have left bounds aside.
            let may_have_expired = layout.definition.ttl_seconds.is_some() && ranking.day.is_none();
            if may_have_expired || step.is_repeat {
                self.rankings.request_review(layout, ranking);
            }
        }
        self.send(lineage).await?;
        self.lower_fallen(lineage).await
    }

    /// Those that have been given anything.
    pub fn rankings(&self) -> impl Iterator<Item = Ranking> {
        self.by_ranking.keys().copied()
    }

    /// Takes a value that has been read from its record.
    pub fn add(&mut self, ranking: Ranking, id: &Id, value: i64) {
        let pending = self.by_ranking.entry(ranking).or_default();
        if pending.skips(id, value) {
            return;
        }
        pending.unsent.raise(id, value);
        if pending.unsent.candidates().len() > 2 * self.capacity {
            pending.unsent.trim(self.capacity);
        }
    }

    /// Has the list allow for any value of any record, until a rebuild has read them all.
    pub fn add_unknown(&mut self, ranking: Ranking) {
        self.by_ranking.entry(ranking).or_default().unsent.skip(i64::MAX);
    }

    /// Raises the lists' bounds to all that has been added.
    pub async fn send(&mut self, lineage: &Lineage) -> Result<()> {
        let mut calls = Vec::new();
        let mut sent = Vec::new();
        for (&ranking, pending) in &mut self.by_ranking {
            let mut shortlist = mem::take(&mut pending.unsent);
            if !shortlist.is_empty() {
                shortlist.trim(self.capacity);
                let context = &self.rankings.records.context;
                let list = List::new(context, lineage.latest(), ranking, self.capacity);
                let raise_calls = list.raise_calls(&shortlist);
                sent.push((pending, list, raise_calls.len()));
                calls.extend(raise_calls);
            }
        }
        let mut replies = run(self.rankings, calls, self.pace).await.into_iter();
        for (pending, list, call_count) in sent {
            match isolate_damage(read_last(replies.by_ref().take(call_count).collect()))? {
                Ok(last) => pending.last = last,
                // Its queries fail until a rebuild replaces it, and it holds up no other list.
                Err(cause) => report::unreadable_key(lineage, list.key(), &cause),
            }
        }
        Ok(())
    }

    fn needs_read(&mut self, layout: &Layout, &Lookup { entry, part }: &Lookup) -> bool {
        let day = entry.parts()[part];
        let mut elements = ranked_elements(layout, entry.ranked, day);
        let Some(element) = elements.next() else { return false };
        let Some(risen_to) = entry.risen_to else { return true };
        !self
            .by_ranking
            .entry(Ranking { element, day })
            .or_default()
            .skips(&entry.id, risen_to[part])
    }

    async fn look_up(&mut self, lineage: &Arc<Lineage>, lookups: &[Lookup<'_>]) -> Result<()> {
        let record = |lookup: &Lookup| RecordId { id: lookup.entry.id.clone() };
        let records: Vec<_> = lookups.iter().map(record).collect();
        let days: Vec<_> = lookups.iter().map(|lookup| lookup.entry.parts()[lookup.part]).collect();
        let mut grid = self.rankings.records.primary_grid(lineage, self.pace);
        let own_day = |position| position..position + 1;
        let reading = grid.read_some(&records, &days, own_day, |cell| {
            let Lookup { entry, part } = lookups[cell.record];
            let day = days[cell.day];
            let risen_to = entry.risen_to.map(|values| values[part]);
            for element in ranked_elements(lineage.latest(), entry.ranked, day) {
                let ranking = Ranking { element, day };
                // A record that has been damaged since has the value that its entry knows, or any.
                let value = cell.get(element).or(risen_to).unwrap_or(i64::MAX);
                self.add(ranking, &entry.id, value);
                if risen_to.is_none() {
                    let pending = self.by_ranking.entry(ranking).or_default();
                    pending.may_have_fallen.push((entry.id.clone(), value));
                }
            }
        });
        reading.await
    }

    /// One call finds the bounds that are too high, and is the first step of their review.
    async fn lower_fallen(&mut self, lineage: &Arc<Lineage>) -> Result<()> {
        let id = ReviewId::new();
        let mut calls = Vec::new();
        let mut rankings = Vec::new();
        for (&ranking, pending) in &mut self.by_ranking {
            for records in mem::take(&mut pending.may_have_fallen).chunks(MEMBERS_PER_CALL) {
                let members = records.iter().map(|(id, value)| (id.as_str(), *value));
                calls.push(
                    self.rankings.list(lineage.latest(), ranking).set_aside_call(members, id),
                );
                rankings.push(ranking);
            }
        }
        for (ranking, reply) in rankings.into_iter().zip(run(self.rankings, calls, self.pace).await)
        {
            let Ok(reply) = isolate_damage(reply)? else { continue };
            let set_aside: Vec<String> = parse(reply)?;
            let mut review = Review::new(self.rankings, lineage, ranking, id, self.pace);
            review.replace_aside(&set_aside).await?;
        }
        Ok(())
    }
}

impl Pending {
    /// Whether the value is too low for the list. It then counts in the bound of the others.
    fn skips(&mut self, id: &Id, value: i64) -> bool {
        let is_too_low = self.last.as_ref().is_some_and(|last| {
            (Reverse(value), id.as_str()) > (Reverse(last.upper_bound), last.name.as_str())
        });
        if is_too_low {
            self.unsent.skip(value);
        }
        is_too_low
    }
}

/// Those of an entry's values that the layout ranks by now, in the slice of `day` or else the total.
fn ranked_elements(
    layout: &Layout,
    ranked: Ranked,
    day: Option<Day>,
) -> impl Iterator<Item = Element> {
    let part = Part::of(day);
    let is_ranked =
        |&element: &_| layout.is_ranked(element) && layout.cells(element, part).is_some();
    let (one, any) = match ranked {
        Ranked::None => (None, None),
        Ranked::One(element) => (Some(element).filter(is_ranked), None),
        Ranked::Any => (None, Some(layout.ranked_elements(part))),
    };
    one.into_iter().chain(any.into_iter().flatten())
}

async fn run(
    rankings: &Rankings,
    calls: Vec<Call>,
    pace: Pace,
) -> Vec<Result<redis::Value, CallError>> {
    let redis = &rankings.records.context.redis;
    let mut replies = Vec::with_capacity(calls.len());
    let mut calls = calls.into_iter();
    while calls.len() > 0 {
        let step = calls.by_ref().take(CALLS_PER_STEP).collect();
        replies.extend(redis.run(Access::RepeatableWrite, step, pace.next_deadline()).await);
    }
    replies
}
