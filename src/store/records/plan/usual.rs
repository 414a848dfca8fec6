//! Picks out the writes that `lua/lib/counter.lua` can apply, and writes its arguments.

use serde::{Serialize, Serializer};

use crate::domain::bounds::OPERATIONS_PER_SCRIPT_MAX;
use crate::domain::codec::FINGERPRINT_BYTES;
use crate::domain::layout::{Cells, Element, Layout, Part};
use crate::domain::update::{Action, Change};
use crate::store::records::operation::Operation;

/// The widest field that lies within six bytes at any offset, and so within a double.
const BITS_MAX: usize = 41;
/// Keeps the sum of a whole run, and its sum with a value, exact in a double.
const AMOUNT_MAX: u128 = (1 << 52) / OPERATIONS_PER_SCRIPT_MAX as u128;
const FORMATS: [&str; 6] = [">I1", ">I2", ">I3", ">I4", ">I5", ">I6"];

/// The amount, and where it goes in the record and in its slice.
#[derive(Serialize)]
pub struct Usual(i64, Spot, Option<Spot>);

struct Spot {
    fingerprint: u32,
    length: usize,
    start_bit: usize,
    cells: Cells,
}

impl Usual {
    pub fn new(layout: &Layout, operation: &Operation) -> Option<Self> {
        let &[Change { element, action: Action::Add(amount) }] =
            operation.write.update.changes.as_slice()
        else {
            return None;
        };
        let is_total = operation.part == Part::Total;
        let needs_more =
            is_total && (layout.paging.is_some() || layout.definition.ttl_seconds.is_some());
        if needs_more || !operation.is_plain() || amount.unsigned_abs() > AMOUNT_MAX {
            return None;
        }
        let slice = match operation.day {
            Some(_) if is_total => Some(Spot::new(layout, element, Part::Slice)?),
            _ => None,
        };
        Some(Self(amount as i64, Spot::new(layout, element, operation.part)?, slice))
    }
}

impl Spot {
    fn new(layout: &Layout, element: Element, part: Part) -> Option<Self> {
        let cells = layout
            .numbered(element.field)?
            .cells(part)
            .filter(|cells| cells.kind.bits() <= BITS_MAX)?;
        let start_bit = 8 * FINGERPRINT_BYTES + cells.offset_of(element.index.into());
        Some(Self {
            fingerprint: layout.fingerprint,
            length: FINGERPRINT_BYTES + layout.bytes(part),
            start_bit,
            cells,
        })
    }
}

/// As a list, which Lua decodes much faster than a map.
impl Serialize for Spot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { fingerprint, length, start_bit, cells: Cells { kind, min, max, .. } } = *self;
        let end_bit = start_bit + kind.bits();
        let (first, end) = (start_bit / 8, end_bit.div_ceil(8));
        let (format, unit, span) =
            (FORMATS[end - first - 1], 1 << (8 * end - end_bit), 1_u64 << kind.bits());
        // The offset goes to Redis as it is, and Redis would have to print a number first.
        (fingerprint, length, first.to_string(), format, unit, span, kind.signed(), min, max)
            .serialize(serializer)
    }
}
