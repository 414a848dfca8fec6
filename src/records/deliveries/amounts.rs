//! Works out what some shares come to for each parent.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::calendar::Day;
use crate::id::Id;
use crate::layouts::lineage::Lineage;
use crate::layouts::parents::{Addition, Parent};
use crate::layouts::registry::catalog::Catalog;
use crate::records::journal::share::{ChangedPart, Image, Share};

/// What one batch adds to one value of one parent. The order gathers those of each write.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount<'a> {
    batch: u64,
    layout: &'a str,
    pub id: &'a Id,
    pub day: Option<Day>,
    /// The value's name. It is empty for the count of children.
    pub to: &'a str,
    pub amount: i128,
}

pub fn of_values<'a>(child: &Lineage, shares: &'a [Share], catalog: &Catalog) -> Vec<Amount<'a>> {
    let mut last_partial_days = BTreeMap::new();
    let mut is_partial = |parent: &'a Parent, day| {
        let last = last_partial_days
            .entry(&parent.layout)
            .or_insert_with(|| catalog.get(&parent.layout)?.last_day_begun_without(child));
        Option::zip(day, *last).is_some_and(|(day, last)| day <= last)
    };
    let mut amounts = Vec::new();
    for share in shares {
        for ChangedPart { day, before, after } in &share.parts {
            let mut add = |(parent, id): (&'a Parent, &'a Id), images: &[_]| {
                for Addition { to, terms } in &parent.additions {
                    let (batch, layout) = (share.batch, &parent.layout);
                    for &(image, sign) in images {
                        let amount = Image::sum(image, terms).saturating_mul(sign);
                        amounts.push(Amount { batch, layout, id, day: *day, to, amount });
                    }
                }
            };
            // A parent's first day lacks the child's earlier increments, so a move cannot take those
            // along. That day gets only the change.
            for parent in share.before.iter().filter(|(parent, _)| !is_partial(parent, *day)) {
                add(parent, &[(before, -1)]);
            }
            for parent in share.after.iter() {
                if !is_partial(parent.0, *day) {
                    add(parent, &[(after, 1)]);
                } else if before.has_values() && after.has_values() {
                    add(parent, &[(before, -1), (after, 1)]);
                }
            }
        }
    }
    summed(amounts)
}

/// How many children each parent gains. One that adds nothing does not count.
pub fn of_children<'a>(shares: &'a [Share]) -> Vec<Amount<'a>> {
    let mut amounts = Vec::new();
    for share in shares.iter().filter(|share| !share.has_stayed()) {
        for (parents, amount) in [(&share.before, -1), (&share.after, 1)] {
            for (parent, id) in parents.iter().filter(|(parent, _)| !parent.additions.is_empty()) {
                let (batch, layout) = (share.batch, &parent.layout);
                amounts.push(Amount { batch, layout, id, day: None, to: "", amount });
            }
        }
    }
    summed(amounts)
}

/// Gives the amounts for each layout from each batch. Those for a layout that has gone are left out.
pub fn by_delivery<'s, 'a>(
    amounts: &'s [Amount<'a>],
    catalog: &'s Catalog,
) -> Vec<(&'s Arc<Lineage>, u64, &'s [Amount<'a>])> {
    let runs = amounts.chunk_by(|a, b| (a.batch, a.layout) == (b.batch, b.layout));
    runs.filter_map(|run| Some((catalog.get(run[0].layout)?, run[0].batch, run))).collect()
}

/// In order, with those for the same value added up, and without zeros.
fn summed(mut amounts: Vec<Amount>) -> Vec<Amount> {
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
