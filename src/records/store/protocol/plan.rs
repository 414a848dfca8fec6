//! The arguments of `lua/records/apply.lua`. A plan says what a write does,
//! to whichever record.
//!
//! A member that is absent is nil to Lua, and costs it nothing to unpack.

use std::collections::BTreeMap;
use std::ops::Not;

use indexmap::IndexSet;
use serde::Serialize;

use crate::id::Id;
use crate::idempotency::KeyedRequest;
use crate::layouts::cells::{Element, Part};
use crate::layouts::field::Overflow;
use crate::layouts::layout::Layout;
use crate::records::store::placement;
use crate::records::store::placement::interface::Shape;
use crate::records::store::prepared::{PreparedWrite, moves_slice};
use crate::records::store::viewers::Viewer;
use crate::records::update::{Action, Change};

#[derive(Default, Serialize)]
pub struct WritePlans<'a> {
    /// Plans name these by their number, from 1.
    ranges: IndexSet<Range>,
    plans: Vec<WritePlan<'a>>,
    /// By the number of each step that has a membership: the record, the actor, and their name in a chunk.
    pub actors: BTreeMap<usize, (&'a Id, &'a Id, String)>,
}

/// What a value can be. All the values of a field share one, and often several fields do.
#[derive(PartialEq, Eq, Hash, Serialize)]
struct Range {
    width: usize,
    signed: bool,
    min_high: i64,
    min_low: u32,
    max_high: i64,
    max_low: u32,
}

#[derive(Serialize)]
struct WritePlan<'a> {
    /// Of the key that the changes apply to.
    shape: Shape,
    /// Eight items for each: whether it sets or adds, the two halves of its amount, its overflow policy,
    /// and the range and position of its value and then of that in the slice. Range 0 is none.
    /// Those for a membership's rivals come last.
    changes: Vec<Item>,
    /// Four items for each: the two halves of what is expected, and the range and position of the value.
    expects: Vec<Item>,
    /// Of the slice that moves along with a total.
    #[serde(skip_serializing_if = "Option::is_none")]
    slice: Option<Shape>,
    #[serde(skip_serializing_if = "Option::is_none")]
    membership: Option<Membership>,
    #[serde(skip_serializing_if = "Option::is_none")]
    viewer: Option<&'a Viewer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotency: Option<KeyedRequest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl_seconds: Option<u32>,
    #[serde(skip_serializing_if = "Not::not")]
    uses_actors: bool,
    #[serde(skip_serializing_if = "Not::not")]
    is_shared: bool,
    #[serde(skip_serializing_if = "Not::not")]
    replace: bool,
    #[serde(skip_serializing_if = "Not::not")]
    outside_retention: bool,
    /// Whether the slice's day came before `daily` did. The slice then moves only if it exists.
    #[serde(skip_serializing_if = "Not::not")]
    is_day_unknown: bool,
}

/// One flat list of these costs Lua far less than a table for each change.
#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
enum Item {
    Number(i64),
    Flag(bool),
    Overflow(Overflow),
}

#[derive(Serialize)]
struct Membership {
    element: u32,
    joining: bool,
    /// The other values of the element's choice.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rivals: Vec<u32>,
    #[serde(skip_serializing_if = "Not::not")]
    only_if_held: bool,
    /// Whether the Hash of short lists follows that of the actors.
    #[serde(skip_serializing_if = "Not::not")]
    has_shared: bool,
}

/// Whether the script needs the key of the record's actors, to change it or to renew its expiry.
pub fn uses_actors(prepared: &PreparedWrite) -> bool {
    prepared.write.update.actor.is_some() || ttl_seconds(prepared).is_some()
}

impl<'a> WritePlans<'a> {
    pub fn add(&mut self, prepared: &'a PreparedWrite) {
        let layout = prepared.lineage.latest();
        let placement = placement::of(layout);
        let update = &prepared.write.update;

        let changes = update.changes.iter().chain(&prepared.rivals);
        let changes = changes.flat_map(|&change| self.change(prepared, change)).collect();
        let mut expects = Vec::new();
        for &(element, value) in &update.expects {
            let (high, low) = halves(value.into());
            expects.extend([Item::Number(high), Item::Number(low.into())]);
            expects.extend(self.range_and_position(layout, element, prepared.part));
        }
        let idempotency_key = prepared.write.idempotency_key;
        self.plans.push(WritePlan {
            shape: placement.shape(layout, prepared.main_day()),
            changes,
            expects,
            slice: prepared.following_day().map(|day| placement.shape(layout, Some(day))),
            membership: membership(prepared),
            viewer: prepared.viewer.as_deref(),
            is_shared: prepared.is_shared,
            idempotency: idempotency_key.map(|key| KeyedRequest::new(key, update.digest())),
            ttl_seconds: ttl_seconds(prepared),
            uses_actors: uses_actors(prepared),
            replace: update.replace,
            outside_retention: prepared.outside_retention.is_some(),
            is_day_unknown: prepared.is_day_unknown(),
        });
    }

    fn change(&mut self, prepared: &PreparedWrite, change: Change) -> [Item; 8] {
        let layout = prepared.lineage.latest();
        let element = change.element;
        let field = layout.numbered(element.field).expect("a prepared write's fields exist");
        let (set, amount) = match change.action {
            Action::Add(amount) => (false, amount),
            Action::Set(value) => (true, value.into()),
        };
        let (high, low) = halves(amount);
        let overflow = match prepared.write.update.actor {
            // A like must count in full. An unlike must succeed, even after a correction to zero.
            Some(_) if amount >= 0 => Overflow::Fail,
            Some(_) => Overflow::Sat,
            // A slice beside a total always saturates, whatever the field's policy.
            None if prepared.part != layout.main_part() => Overflow::Sat,
            None => field.overflow,
        };
        let moves_slice = prepared.following_day().is_some() && moves_slice(layout, &change);
        let [slice_range, slice_position] = if moves_slice {
            self.range_and_position(layout, element, Part::Slice)
        } else {
            [Item::Number(0); 2]
        };
        let [range, position] = self.range_and_position(layout, element, prepared.part);
        let (high, low) = (Item::Number(high), Item::Number(low.into()));
        let overflow = Item::Overflow(overflow);
        [Item::Flag(set), high, low, overflow, range, position, slice_range, slice_position]
    }

    /// The range is added to `ranges` if it is new.
    fn range_and_position(&mut self, layout: &Layout, element: Element, part: Part) -> [Item; 2] {
        let cells = layout.cells(element, part).expect("a prepared write's fields exist");
        let (min_high, min_low) = halves(cells.min.into());
        let (max_high, max_low) = halves(cells.max.into());
        let (width, signed) = (cells.kind.bits(), cells.kind.signed());
        let range = Range { width, signed, min_high, min_low, max_high, max_low };
        let (index, _) = self.ranges.insert_full(range);
        let position = placement::of(layout).position(layout, element, part);
        [index + 1, position].map(|number| Item::Number(number as i64))
    }
}

fn membership(prepared: &PreparedWrite) -> Option<Membership> {
    let update = &prepared.write.update;
    let change = update.changes.first().filter(|_| update.actor.is_some())?;
    Some(Membership {
        element: change.element.into(),
        joining: update.joined().is_some(),
        rivals: prepared.rivals.iter().map(|rival| rival.element.into()).collect(),
        only_if_held: change.action == Action::Add(0),
        has_shared: prepared.keys.shares_total(),
    })
}

/// Only a write to the total renews a record's life.
fn ttl_seconds(prepared: &PreparedWrite) -> Option<u32> {
    prepared.lineage.latest().definition.ttl_seconds.filter(|_| prepared.part == Part::Total)
}

/// Splits a number as `lua/lib/wide.lua` holds it.
fn halves(value: i128) -> (i64, u32) {
    ((value >> 32) as i64, value as u32)
}
