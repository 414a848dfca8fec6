//! What came of a write.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::cells::{Element, Part};
use super::codec::{self, Values};
use super::field::Bound;
use super::layout::Layout;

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
        match &self.body {
            Body::Bits(bits) => Values::unpack(&self.layout, &self.layout, self.part, bits),
            Body::Sparse(values) => Values::sparse(&self.layout, self.part, values),
        }
    }
}

#[derive(Debug)]
pub struct Applied {
    /// Right for every element that the write did not change.
    pub found: Snapshot,
    /// In the order of the update's changes.
    pub effects: Vec<Effect>,
}

impl Applied {
    /// The record after the write.
    pub fn values(&self) -> Values {
        let mut values = self.found.values();
        for effect in &self.effects {
            values.set(effect.element, effect.value);
        }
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
    /// For a ranked field: what the day's slice held after this change and those applied with it.
    pub slice_value: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Applied,
    Saturated(Bound),
    Wrapped(Bound),
}
