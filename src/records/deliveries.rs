//! Adds the shares in a journal's batches to the parents, exactly once.
//!
//! A batch is given out until it is finished, so its shares can be delivered again and again. Each
//! write therefore leaves a receipt in its parent's slot, and does nothing if the receipt is there.
//! The receipts stay for as long as the batch does, and then until no write for it can be in time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;

use super::journal::share::Share;
use super::store::keys::LayoutKeys;
use super::store::{Records, placement};
use super::update::{
    Action, Applied, Change, Delivery, Outcome, Target, Update, Write, WriteResult,
};
use crate::bounds::EVENT_LEAD_MAX;
use crate::calendar::Day;
use crate::deadline::Pace;
use crate::id::Id;
use crate::layouts::lineage::{Lineage, Retention};
use crate::layouts::parents::{Addition, Parent};
use crate::layouts::registry::catalog::Catalog;
use crate::redis::{Access, Channel, Context, Result, StoreError, isolate_damage};

/// From the taking of a batch. This also allows for a parent's server whose clock is ahead.
const IN_TIME: Duration = Duration::from_secs(30);
/// From the end of a batch. The rest allows for instances that read the clock differently.
const RECEIPTS_KEPT: Duration = Duration::from_secs(40);

/// Parents are all active, so their days' buckets are full, and this many take Redis a millisecond.
const WRITES_PER_CALL: usize = 40;

const DAY_ENDED: StoreError = StoreError::Unavailable("a parent's oldest day ended during a write");

/// What one share adds to one value of one parent. The order gathers those of each write.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Amount<'a> {
    batch: u64,
    layout: &'a str,
    id: &'a Id,
    day: Option<Day>,
    to: &'a str,
    amount: i128,
}

/// The parents' fields that this process has saturated, for a command, whose metrics nobody reads.
#[derive(Default)]
pub struct Saturations(Mutex<BTreeSet<String>>);

impl Saturations {
    pub fn fields(&self) -> Vec<String> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    fn note(&self, Applied { found, effects }: &Applied) {
        for effect in
            effects.iter().filter(|effect| matches!(effect.outcome, Outcome::Saturated(_)))
        {
            let field = &found.layout.field_of(effect.element).name;
            let name = format!("`{field}` of {}", found.layout.name());
            self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(name);
        }
    }
}

pub struct Deliveries<'a> {
    records: &'a Records,
    /// The keys of the receipts for the batches that were delivered last.
    receipts: BTreeSet<String>,
    pace: Pace,
}

impl<'a> Deliveries<'a> {
    pub fn new(records: &'a Records, pace: Pace) -> Self {
        Self { records, receipts: BTreeSet::new(), pace }
    }

    /// Returns once every parent has its shares, but for those that are damaged or have gone.
    /// `taken_at` is from before their batches were taken.
    pub async fn deliver(&mut self, shares: &[Share<'_>], taken_at: Timestamp) -> Result<()> {
        let Records { context, registry, writer, .. } = self.records;
        let catalog = registry.catalog()?;
        let amounts = amounts(shares, &catalog);
        let mut calls = Vec::new();
        for amounts in amounts.chunk_by(|a, b| (a.batch, a.layout) == (b.batch, b.layout)) {
            let Some(parent) = catalog.get(amounts[0].layout) else { continue };
            let delivery = Delivery { batch: amounts[0].batch, in_time_until: taken_at + IN_TIME };
            let planner = Planner { parent, delivery, now: context.clock.now() };
            let by_record = amounts.chunk_by(|a, b| a.id == b.id);
            let mut writes: Vec<_> =
                by_record.flat_map(|amounts| planner.writes(amounts)).collect();
            self.note_receipts(parent, delivery, amounts);
            // They can apply in any order, so all the calls go at once.
            while !writes.is_empty() {
                let call = writes.split_off(writes.len().saturating_sub(WRITES_PER_CALL));
                calls.push(writer.deliver(parent, call, self.pace.next_deadline()));
            }
        }
        let mut outcome = Ok(());
        for result in join_all(calls).await.into_iter().flatten() {
            // The writer has reported any damage.
            match isolate_damage(result.map(|receipt| receipt.result)) {
                Ok(Ok(WriteResult::Applied(applied))) => {
                    self.records.saturated_parents.note(&applied)
                }
                Ok(Ok(WriteResult::OutsideRetention(_))) => outcome = Err(DAY_ENDED),
                Ok(_) => {}
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    /// Comes once the batches that were delivered last have been removed from their journals.
    pub async fn release_receipts(&mut self) -> Result<()> {
        let Context { redis, clock, .. } = &self.records.context;
        let expires_at = (clock.now() + RECEIPTS_KEPT).as_second();
        let release = |key: String| {
            let call = redis.command("SET", &key).arg("").arg("EXAT").arg(expires_at);
            call.channel(Channel::BackgroundWrites)
        };
        let calls = std::mem::take(&mut self.receipts).into_iter().map(release).collect();
        for reply in redis.run(Access::RepeatableWrite, calls, self.pace.next_deadline()).await {
            reply?;
        }
        Ok(())
    }

    fn note_receipts(&mut self, parent: &Lineage, delivery: Delivery, amounts: &[Amount]) {
        let Context { redis, namespace, .. } = &self.records.context;
        let layout = parent.latest();
        // Without shards, any one record gives the only key.
        let amounts = if redis.is_sharded() { amounts } else { &amounts[..1] };
        for record in amounts.iter().filter_map(|amount| layout.record_id(amount.id.clone()).ok()) {
            let slot = redis.slot(placement::record_keys(namespace, layout, &record).total());
            let keys = LayoutKeys::new(namespace, layout.name());
            self.receipts.insert(keys.receipts(delivery.batch, redis.tag(slot)));
        }
    }
}

/// In order, with those for the same value added up, and without zeros.
fn amounts<'a>(shares: &'a [Share], catalog: &Catalog) -> Vec<Amount<'a>> {
    let mut amounts = Vec::new();
    for share @ &Share { batch, day, .. } in shares {
        for (side, sign) in [(&share.before, -1), (&share.after, 1)] {
            for (Parent { layout, additions, .. }, id) in side.parents() {
                // On the day on which a parent gains `daily`, it counts only what is added from then on.
                let has_only_part_of =
                    |day| catalog.get(layout).is_some_and(|it| it.has_only_part_of(day));
                if day.is_some_and(has_only_part_of) && !share.has_stayed() {
                    continue;
                }
                amounts.extend(additions.iter().map(|Addition { to, terms }| Amount {
                    batch,
                    layout,
                    id,
                    day,
                    to,
                    amount: side.sum(terms).saturating_mul(sign),
                }));
            }
        }
    }
    amounts.sort_unstable();
    amounts.dedup_by(|later, first| {
        let is_same_value = Amount { amount: first.amount, ..*later } == *first;
        if is_same_value {
            first.amount = first.amount.saturating_add(later.amount);
        }
        is_same_value
    });
    amounts.retain(|amount| amount.amount != 0);
    amounts
}

/// Turns one batch's amounts for one layout into writes.
struct Planner<'a> {
    parent: &'a Arc<Lineage>,
    delivery: Delivery,
    now: Timestamp,
}

impl Planner<'_> {
    /// Takes the amounts of one record. A receipt is named after the part that its write changes, so
    /// which parts share a write must follow from the batch alone.
    fn writes(&self, amounts: &[Amount]) -> Vec<Write> {
        let parts: Vec<_> = amounts.chunk_by(|a, b| a.day == b.day).collect();
        if let [total, slice] = parts[..]
            && total[0].day.is_none()
            && total
                .iter()
                .map(|it| (it.to, it.amount))
                .eq(slice.iter().map(|it| (it.to, it.amount)))
        {
            let start = slice[0].day.and_then(|day| self.start_if_kept(day));
            return self
                .write(total, start.map_or(Target::Total, Target::At))
                .into_iter()
                .collect();
        }
        let write = |part: &&[Amount]| match part[0].day {
            None => self.write(part, Target::Total),
            Some(day) => self.start_if_kept(day).and_then(|_| self.write(part, Target::Slice(day))),
        };
        parts.iter().filter_map(write).collect()
    }

    /// `None` if the parent no longer has any of the values, which only an outdated link can name.
    fn write(&self, amounts: &[Amount], target: Target) -> Option<Write> {
        let layout = self.parent.latest();
        // A renamed value can come under both of its names.
        let mut sums = BTreeMap::<_, i128>::new();
        for Amount { to, amount, .. } in amounts {
            if let Ok(element) = layout.element(to) {
                let sum = sums.entry(element).or_default();
                *sum = sum.saturating_add(*amount);
            }
        }
        let changes: Vec<_> = sums
            .into_iter()
            .map(|(element, sum)| Change { element, action: Action::Add(sum) })
            .collect();
        let record =
            layout.record_id(amounts[0].id.clone()).ok().filter(|_| !changes.is_empty())?;
        let update = Update { changes, target, delivery: Some(self.delivery), ..Update::default() };
        Some(Write { record, update, idempotency_key: None })
    }

    fn start_if_kept(&self, day: Day) -> Option<Timestamp> {
        let zone = self.parent.zone()?;
        let start = zone.start_of(day);
        let is_kept = self.parent.retention(day, zone.day_of(self.now)) == Retention::Kept;
        (is_kept && start <= self.now + EVENT_LEAD_MAX).then_some(start)
    }
}
