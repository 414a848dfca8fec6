//! Gathers candidates for a layout's rankings, from the journal or from a rebuild, and sends them.
//!
//! An id gets onto a list only with a value that was read after its entry was sealed, or with that of
//! a share, which every change brings up to date. The order of entries therefore does not matter, and
//! a deleted record does not come back. The value in any other entry only spares that read for the
//! many records that are too low for the list.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::Rankings;
use super::lists::{List, MEMBERS_PER_CALL, Member, OTHERS, ReviewId};
use super::raise::{self, Raise};
use super::review::Review;
use super::shortlist::Shortlist;
use crate::calendar::Day;
use crate::deadline::Pace;
use crate::id::Id;
use crate::layouts::cells::{Element, Part};
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::{Lineage, Ranking};
use crate::layouts::parents::ParentId;
use crate::records::journal::batches::Step;
use crate::records::journal::entry::{Entry, Ranked};
use crate::records::journal::share::{ChangedPart, Share};
use crate::records::store::report;
use crate::redis::{Result, isolate_damage, parse};

/// Deleting many records can leave a bound to lower in as many parents' lists.
const REVIEWS_AT_ONCE: usize = 16;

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
    pub async fn apply(
        &mut self,
        lineage: &Arc<Lineage>,
        step: &Step,
        shares: &[Share<'_>],
    ) -> Result<()> {
        let layout = lineage.latest();
        if !layout.has_ranked_fields() {
            return Ok(());
        }
        let mut lookups = Vec::new();
        for entry in step.entries.iter().filter(|entry| !entry.has_values) {
            let parts = 0..entry.parts().len();
            let all = parts.map(|part| Lookup { entry, part });
            lookups.extend(all.filter(|lookup| self.needs_read(layout, lookup)));
        }
        self.look_up(lineage, &lookups).await?;
        for share in shares {
            share.parts.iter().for_each(|part| self.add_share(layout, share, part));
        }

        for ranking in self.rankings() {
            // Totals that expire do so unseen, and a drain that was cut short may have left bounds aside.
            let may_have_expired = layout.definition.ttl_seconds.is_some() && ranking.day.is_none();
            if may_have_expired || step.is_repeat {
                self.rankings.request_review(layout, ranking.clone());
            }
        }
        self.send(lineage).await?;
        self.lower_fallen(lineage).await?;
        self.forget_parents();
        Ok(())
    }

    /// Those that have been given anything.
    pub fn rankings(&self) -> impl Iterator<Item = &Ranking> {
        self.by_ranking.keys()
    }

    /// Comes after a sending, since there can be a million parents. Only a full list is worth knowing.
    pub fn forget_parents(&mut self) {
        self.by_ranking
            .retain(|ranking, pending| ranking.within.is_none() || pending.last.is_some());
    }

    /// Takes a value that has been read from its record.
    pub fn add(&mut self, ranking: Ranking, id: &Id, value: i64) {
        self.by_ranking.entry(ranking).or_default().add(id, value, self.capacity);
    }

    /// Has the list allow for any value of any record, until a rebuild has read them all.
    pub fn add_unknown(&mut self, ranking: Ranking) {
        self.by_ranking.entry(ranking).or_default().unsent.skip(i64::MAX);
    }

    /// Raises the lists' bounds to all that has been added.
    pub async fn send(&mut self, lineage: &Lineage) -> Result<()> {
        let context = &self.rankings.records.context;
        let mut unsent = Vec::new();
        let mut lasts = Vec::new();
        for (ranking, pending) in &mut self.by_ranking {
            let mut shortlist = mem::take(&mut pending.unsent);
            if !shortlist.is_empty() {
                shortlist.trim(self.capacity);
                unsent.push((
                    List::new(context, lineage.latest(), ranking, self.capacity),
                    shortlist,
                ));
                lasts.push(&mut pending.last);
            }
        }
        let upper_bounds: Vec<_> =
            unsent.iter().map(|(_, shortlist)| upper_bounds(shortlist)).collect();
        let raises = unsent.iter().zip(&upper_bounds);
        let raises: Vec<_> = raises
            .map(|((list, _), upper_bounds)| Raise { list, upper_bounds, removed: &[] })
            .collect();
        let replies = raise::send(&context.redis, &raises, self.pace).await?;
        for ((last, raise), reply) in lasts.into_iter().zip(&raises).zip(replies) {
            match reply {
                Ok(member) => *last = member,
                // Its queries fail until a rebuild replaces it, and it holds up no other list.
                Err(cause) => report::unreadable_key(lineage, raise.list.key(), &cause),
            }
        }
        Ok(())
    }

    /// Every ranked value is offered, since one that has not changed may have dipped in between.
    fn add_share(&mut self, layout: &Layout, share: &Share, part: &ChangedPart) {
        let (id, ChangedPart { day, before, after }) = (share.id, part);
        let elements = || layout.ranked_elements(Part::of(*day));
        let ranking =
            |within: &Option<_>, element| Ranking { within: within.clone(), element, day: *day };
        let present = || share.after.iter().map(|(parent, id)| (&parent.name, id));
        for within in scopes(layout, present()).filter(|_| after.has_values()) {
            for element in elements() {
                let value = after.value(element);
                // A review for each vote against would cost too much, so a parent's list waits for a query.
                let has_fallen = within.is_none() && value < before.value(element);
                if value > 0 || has_fallen {
                    let pending = self.by_ranking.entry(ranking(&within, element)).or_default();
                    pending.add(id, value, self.capacity);
                    pending.may_have_fallen.extend(has_fallen.then(|| (Id::clone(id), value)));
                }
            }
        }
        let former = share.before.iter().map(|(parent, id)| (&parent.name, id));
        let left = former.filter(|parent| !present().any(|other| other == *parent));
        for within in scopes(layout, left).filter(Option::is_some) {
            for element in elements() {
                let pending = self.by_ranking.entry(ranking(&within, element)).or_default();
                pending.may_have_fallen.push((Id::clone(id), 0));
            }
        }
    }

    fn needs_read(&mut self, layout: &Layout, &Lookup { entry, part }: &Lookup) -> bool {
        let day = entry.parts()[part];
        let mut elements = ranked_elements(layout, entry.ranked, day);
        let Some(element) = elements.next() else { return false };
        let Some(risen_to) = entry.risen_to else { return true };
        !self
            .by_ranking
            .entry(Ranking::of_all(element, day))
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
                let pending = self.by_ranking.entry(Ranking::of_all(element, day)).or_default();
                // A record that has been damaged since has the value that its entry knows, or any.
                let value = cell.get(element).or(risen_to).unwrap_or(i64::MAX);
                pending.add(&entry.id, value, self.capacity);
                if risen_to.is_none() {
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
        for (ranking, pending) in &mut self.by_ranking {
            for records in mem::take(&mut pending.may_have_fallen).chunks(MEMBERS_PER_CALL) {
                let members = records.iter().map(|(id, value)| (id.as_str(), *value));
                calls.push(
                    self.rankings.list(lineage.latest(), ranking).set_aside_call(members, id),
                );
                rankings.push(ranking);
            }
        }
        let replies = raise::run(&self.rankings.records.context.redis, calls, self.pace).await;
        let mut reviews = Vec::new();
        for (ranking, reply) in rankings.into_iter().zip(replies) {
            let Ok(reply) = isolate_damage(reply)? else { continue };
            let set_aside: Vec<String> = parse(reply)?;
            if !set_aside.is_empty() {
                let mut review = Review::new(self.rankings, lineage, ranking, id, self.pace);
                reviews.push(async move { review.replace_aside(&set_aside).await });
            }
        }
        stream::iter(reviews).buffer_unordered(REVIEWS_AT_ONCE).try_collect().await
    }
}

impl Pending {
    fn add(&mut self, id: &Id, value: i64, capacity: usize) {
        if self.skips(id, value) {
            return;
        }
        self.unsent.raise(id, value);
        if self.unsent.candidates().len() > 2 * capacity {
            self.unsent.trim(capacity);
        }
    }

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
    let is_ranked = |element: &Element| {
        layout.numbered(element.field).is_some_and(|field| field.ranked && field.is_in(part))
    };
    let (one, any) = match ranked {
        Ranked::None => (None, None),
        Ranked::One(element) => (Some(element).filter(is_ranked), None),
        Ranked::Any => (None, Some(layout.ranked_elements(part))),
    };
    one.into_iter().chain(any.into_iter().flatten())
}

/// Whose rankings a record with these parents is in: those of all records, and then of each parent.
pub fn scopes<'a>(
    layout: &Layout,
    parents: impl IntoIterator<Item = (&'a String, &'a Id)>,
) -> impl Iterator<Item = Option<Arc<ParentId>>> {
    let ranked = parents.into_iter().filter(|(name, _)| layout.ranks_within(name));
    let within = ranked.map(|(name, id)| Arc::new(ParentId { name: name.clone(), id: id.clone() }));
    [None].into_iter().chain(within.map(Some))
}

fn upper_bounds(shortlist: &Shortlist) -> Vec<(&str, i64)> {
    let candidates = shortlist.candidates().map(|(id, upper_bound)| (id.as_str(), upper_bound));
    candidates.chain([(OTHERS, shortlist.others())]).collect()
}
