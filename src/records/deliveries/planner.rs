//! Turns one batch's amounts for one layout into writes.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::amounts::Amount;
use crate::bounds::EVENT_LEAD_MAX;
use crate::calendar::Day;
use crate::layouts::lineage::{Lineage, Retention};
use crate::records::update::{Action, Change, Delivery, Target, Update, Write};

pub struct Planner<'a> {
    pub parent: &'a Arc<Lineage>,
    pub delivery: Delivery,
    pub now: Timestamp,
}

impl Planner<'_> {
    /// Takes the amounts of one record. A receipt is named after the part that its write changes, so
    /// which parts share a write must follow from the batch alone.
    pub fn writes(&self, amounts: &[Amount]) -> Vec<Write> {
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
