//! A write to one record, and what came of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;

use crate::calendar::Day;
use crate::digest::Digest;
use crate::id::Id;
use crate::idempotency::IdempotencyKey;
use crate::layouts::cells::{Element, Part};
use crate::layouts::codec::{self, Values};
use crate::layouts::field::Bound;
use crate::layouts::layout::{Layout, RecordId};

#[derive(Clone, Debug)]
pub struct Write {
    pub record: RecordId,
    pub update: Update,
    pub idempotency_key: Option<IdempotencyKey>,
}

/// Changes that apply together or not at all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Update {
    /// No element appears twice.
    pub changes: Vec<Change>,
    /// Values that the record must have, or nothing changes.
    pub expects: Vec<(Element, i64)>,
    /// Whether to start from zeros instead of the stored values.
    pub replace: bool,
    /// Makes the one change conditional: adding joins the actor, and subtracting removes them. Joining
    /// takes back the other values of a choice. Adding 0 does only that, and only for a member.
    pub actor: Option<Id>,
    /// Whose increments they are, in fields with `once`.
    pub viewer: Option<Id>,
    pub delivery: Option<Delivery>,
    pub target: Target,
}

/// Makes an update to a parent apply once for its batch. `lua/records/receipts.lua` sees to that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Delivery {
    pub batch: u64,
    /// From then on it is refused, since the batch's receipts may be gone.
    pub in_time_until: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    pub element: Element,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    /// Wider than a value, because subtracting `i64::MIN` adds 2^63.
    Add(i128),
    Set(i64),
}

/// Which parts of the record an update applies to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// The record, and today's slice.
    #[default]
    Now,
    /// The record, and the slice of the day of this event.
    At(Timestamp),
    /// The total, leaving every slice alone.
    Total,
    /// One day's slice, leaving the total alone.
    Slice(Day),
}

impl Change {
    pub fn is_increment(&self) -> bool {
        matches!(self.action, Action::Add(1..))
    }
}

impl Update {
    pub fn single(element: Element, action: Action) -> Self {
        Self { changes: vec![Change { element, action }], ..Self::default() }
    }

    /// The element that the update's actor joins, if there is one.
    pub fn joined(&self) -> Option<Element> {
        let change = self.changes.first().filter(|_| self.actor.is_some())?;
        matches!(change.action, Action::Add(0..)).then_some(change.element)
    }

    /// Every element that the update changes or expects.
    pub fn elements(&self) -> impl Iterator<Item = Element> {
        let changed = self.changes.iter().map(|change| change.element);
        changed.chain(self.expects.iter().map(|&(element, _)| element))
    }

    /// The work of applying the update, where that of one with up to three values is 1.
    pub fn weight(&self) -> usize {
        1 + (self.changes.len() + self.expects.len()) / 4
    }

    /// Puts the changes in one order, so that a repeat of a request matches however it was spelled.
    /// Returns an element that is changed or expected twice, which is an error.
    pub fn normalize(&mut self) -> Option<Element> {
        self.changes.sort_unstable();
        self.expects.sort_unstable();
        let changed_twice = first_repeat(&self.changes, |change| change.element);
        changed_twice.or_else(|| first_repeat(&self.expects, |&(element, _)| element))
    }

    /// Tells a repeat from another request under the same key. It is stored, so its text is pinned.
    pub fn digest(&self) -> Digest {
        let mut lines = Vec::new();
        for Change { element: Element { field, index }, action } in &self.changes {
            lines.push(match action {
                Action::Add(amount) => format!("add {field}.{index} {amount}"),
                Action::Set(value) => format!("set {field}.{index} {value}"),
            });
        }
        for (Element { field, index }, value) in &self.expects {
            lines.push(format!("expect {field}.{index} {value}"));
        }
        if self.replace {
            lines.push("replace".to_owned());
        }
        if let Some(actor) = &self.actor {
            lines.push(format!("actor {actor}"));
        }
        if let Some(viewer) = &self.viewer {
            lines.push(format!("viewer {viewer}"));
        }
        match self.target {
            Target::Now => {}
            Target::At(time) => lines.push(format!("at {}", time.as_nanosecond())),
            Target::Total => lines.push("total".to_owned()),
            Target::Slice(day) => lines.push(format!("slice {}", day.number())),
        }
        Digest::of(lines.join("\n"))
    }
}

fn first_repeat<T>(sorted: &[T], element_of: impl Fn(&T) -> Element) -> Option<Element> {
    let pair = sorted.windows(2).find(|pair| element_of(&pair[0]) == element_of(&pair[1]))?;
    Some(element_of(&pair[0]))
}

/// The answer to a write. A refusal is an answer too.
#[derive(Debug)]
pub struct Receipt {
    pub result: WriteResult,
    /// Whether this is the remembered answer to an earlier write with the same idempotency key.
    pub replayed: bool,
}

#[derive(Debug)]
pub enum WriteResult {
    Applied(Applied),
    /// There was nothing to do: the update is empty, or the actor was already in or out.
    Unchanged(Snapshot),
    Overflow {
        found: Snapshot,
        element: Element,
        bound: Bound,
    },
    Unexpected {
        found: Snapshot,
        element: Element,
        expected: i64,
    },
    OutsideRetention(String),
    /// The idempotency key belongs to another change.
    Mismatch,
    /// A version that was registered during the request dropped one of its fields.
    FieldDropped,
    /// The parent has had this share of the batch already.
    Delivered,
}

impl From<WriteResult> for Receipt {
    fn from(result: WriteResult) -> Self {
        Self { result, replayed: false }
    }
}

/// A record as a write found it.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub layout: Arc<Layout>,
    pub part: Part,
    pub exists: bool,
    pub body: Body,
}

/// A snapshot's values. Bits are left as they are, since most replies need only one value.
#[derive(Clone, Debug)]
pub enum Body {
    Bits(Bytes),
    /// The values that are not zero.
    Sparse(BTreeMap<Element, i64>),
}

impl Snapshot {
    pub fn get(&self, element: Element) -> Option<i64> {
        let cells = self.layout.cells(element, self.part)?;
        Some(match &self.body {
            Body::Bits(bits) => {
                codec::read(bits, cells.offset_of(element.index.into()), cells.kind)
            }
            Body::Sparse(values) => values.get(&element).copied().unwrap_or(0),
        })
    }

    pub fn values(&self) -> Values {
        self.values_in(&self.layout)
    }

    /// As the same or a later version sees them.
    pub fn values_in(&self, layout: &Arc<Layout>) -> Values {
        match &self.body {
            Body::Bits(bits) => Values::unpack(layout, &self.layout, self.part, bits),
            Body::Sparse(values) => Values::sparse(layout, self.part, values),
        }
    }
}

#[derive(Debug)]
pub struct Applied {
    /// Right for every element that the write did not change.
    pub found: Snapshot,
    /// In the order of the update's changes, and then for each value of a choice that was taken back.
    pub effects: Vec<Effect>,
}

impl Applied {
    /// The record after the write.
    pub fn values(&self) -> Values {
        let mut values = self.found.values();
        values.set(self.effects.iter().map(|effect| (effect.element, effect.value)));
        values
    }
}

/// What one change did to its element.
#[derive(Clone, Copy, Debug)]
pub struct Effect {
    pub element: Element,
    pub previous: i64,
    pub value: i64,
    pub outcome: Outcome,
    /// Whether the day's slice could not take the whole change.
    pub slice_saturated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Applied,
    Saturated(Bound),
    Wrapped(Bound),
    /// The actor had been counted, so the value has not moved.
    Repeated,
}
