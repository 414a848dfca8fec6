//! Picks out the writes that `lua/records/fast_increment/` can apply, and writes its arguments.
//!
//! Each cell goes as a list, which Lua unpacks much faster than a map.

use serde::{Serialize, Serializer};

use super::plan;
use crate::calendar::Day;
use crate::layouts::cells::{Cells, Element, Part};
use crate::layouts::layout::Layout;
use crate::layouts::lineage::Ranking;
use crate::records::journal::entry::Ranked;
use crate::records::store::placement;
use crate::records::store::placement::interface::{BucketShape, Shape};
use crate::records::store::prepared::PreparedWrite;
use crate::records::update::{Action, Change};
use crate::redis::CALL_WEIGHT_MAX;

/// The widest field that lies within six bytes at any offset, and so within a double.
const BITS_MAX: usize = 41;
/// A packed value beyond this is left to the general path, whatever its field allows.
const VALUE_MAX: i64 = 1 << 52;
/// Keeps the sum of a whole run, and its sum with a value, exact in a double.
const AMOUNT_MAX: u128 = VALUE_MAX as u128 / CALL_WEIGHT_MAX as u128;
/// The formats of Lua's `struct` for unsigned numbers of one to six bytes.
const FORMATS: [&str; 6] = [">I1", ">I2", ">I3", ">I4", ">I5", ">I6"];

pub struct FastIncrement {
    pub cell: FastCell,
    pub slice_cell: Option<FastCell>,
    /// Those of the two cells, if a ranked value rises.
    pub raised_rankings: [Option<Ranking>; 2],
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum FastCell {
    Bits(BitsCell),
    Column(ColumnCell),
}

/// One value in a key that holds a single record.
pub struct BitsCell {
    amount: i64,
    fingerprint: u32,
    key_bytes: usize,
    first_bit: usize,
    cells: Cells,
    raises_rank: bool,
}

/// One value in an entry of a bucket.
pub struct ColumnCell {
    amount: i64,
    fingerprint: u32,
    columns: usize,
    column: usize,
    cells: Cells,
    raises_rank: bool,
}

impl FastIncrement {
    /// `None` for a write that needs the general path.
    pub fn new(prepared: &PreparedWrite) -> Option<Self> {
        let changes = prepared.write.update.changes.as_slice();
        let &[Change { element, action: Action::Add(amount) }] = changes else { return None };
        if !prepared.only_adds()
            || plan::uses_actors(prepared)
            || prepared.is_shared
            || prepared.is_day_unknown()
            || amount.unsigned_abs() > AMOUNT_MAX
        {
            return None;
        }
        let layout = prepared.lineage.latest();
        let amount = amount as i64;
        // The value tells nothing of a ranked sum that has it as a term.
        let raises_rank = amount > 0 && prepared.entry == Some(Ranked::One(element));
        let cell_of = |day| FastCell::new(layout, element, day, amount, raises_rank);
        let cell = cell_of(prepared.main_day())?;
        let slice_cell = match prepared.following_day() {
            Some(day) => Some(cell_of(Some(day))?),
            None => None,
        };
        let days = [Some(prepared.main_day()), prepared.following_day().map(Some)];
        let raised_rankings =
            days.map(|day| Some(Ranking::of_all(element, day.filter(|_| raises_rank)?)));
        Some(Self { cell, slice_cell, raised_rankings })
    }
}

impl FastCell {
    fn new(
        layout: &Layout,
        element: Element,
        day: Option<Day>,
        amount: i64,
        raises_rank: bool,
    ) -> Option<Self> {
        let cells = layout.cells(element, Part::of(day))?;
        let placement = placement::of(layout);
        let fingerprint = layout.fingerprint;
        match placement.shape(layout, day) {
            Shape::String(shape) if shape.is_one_image() && cells.kind.bits() <= BITS_MAX => {
                let first_bit = 8 * shape.header_bytes + cells.offset_of(element.index.into());
                let key_bytes = shape.key_bytes;
                Some(Self::Bits(BitsCell {
                    amount,
                    fingerprint,
                    key_bytes,
                    first_bit,
                    cells,
                    raises_rank,
                }))
            }
            Shape::String(_) => None,
            Shape::Bucket(BucketShape { is_mask: true, .. }) => None,
            Shape::Bucket(BucketShape { columns, .. }) => {
                let column = placement.position(layout, element, Part::of(day));
                Some(Self::Column(ColumnCell {
                    amount,
                    fingerprint,
                    columns,
                    column,
                    cells,
                    raises_rank,
                }))
            }
        }
    }
}

/// In the order of the parameters of `add` in `packed.lua`.
impl Serialize for ColumnCell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let min = self.cells.min.max(-VALUE_MAX);
        let max = self.cells.max.min(VALUE_MAX);
        let Self { amount, fingerprint, columns, column, raises_rank, .. } = self;
        (amount, fingerprint, columns, column, min, max, raises_rank).serialize(serializer)
    }
}

/// In the order of the parameters of `add` in `keyed.lua`.
impl Serialize for BitsCell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Cells { kind, min, max, .. } = self.cells;
        let end_bit = self.first_bit + kind.bits();
        let first_byte = self.first_bit / 8;
        let end_byte = end_bit.div_ceil(8);
        // The offset goes on to `SETRANGE`, and Redis would have to print a number first.
        let offset = first_byte.to_string();
        let format = FORMATS[end_byte - first_byte - 1];
        let unit = 1_u64 << (8 * end_byte - end_bit);
        let span = 1_u64 << kind.bits();
        let first_negative = if kind.signed() { span / 2 } else { span };
        let position = first_byte + 1;
        let Self { amount, fingerprint, key_bytes, raises_rank, .. } = self;
        (
            amount,
            fingerprint,
            key_bytes,
            offset,
            position,
            format,
            unit,
            span,
            first_negative,
            min,
            max,
            raises_rank,
        )
            .serialize(serializer)
    }
}
