//! Estimates what Redis 7.0 takes for a key. Later servers take a little less.

use super::buckets::COMPACT_BYTES_MAX;

/// A key's entry and object, and its share of the table of keys.
const KEY_BYTES: usize = 56;
/// A key's entry in the table of expiries, and its share of that table.
pub const EXPIRY_BYTES: usize = 40;
/// A field's entry in a Hash that is no longer compact, and its share of that Hash's table.
const TABLE_ENTRY_BYTES: usize = 40;
/// The rest of such a Hash.
const TABLE_BYTES: usize = 88;
/// A compact Hash has a length before and after each field and each value.
pub const ENTRY_FRAME_BYTES: usize = 4;
/// The default of `hash-max-listpack-entries`.
const COMPACT_FIELDS_MAX: usize = 512;

/// A key of `name_bytes`, whose value is one allocation of about `value_bytes`.
pub fn key(name_bytes: usize, value_bytes: usize) -> usize {
    KEY_BYTES + string(name_bytes) + string(value_bytes)
}

/// A field and its value in a Hash that is no longer compact.
pub fn table_entry(field_bytes: usize, value_bytes: usize) -> usize {
    TABLE_ENTRY_BYTES + string(field_bytes) + string(value_bytes)
}

/// The fields of one Hash, added up.
#[derive(Default)]
pub struct HashSize {
    fields: usize,
    compact_bytes: usize,
    table_bytes: usize,
    has_long_item: bool,
}

impl HashSize {
    pub fn of(field_bytes: usize, value_bytes: usize) -> Self {
        let mut size = Self::default();
        size.add(field_bytes, value_bytes);
        size
    }

    pub fn add(&mut self, field_bytes: usize, value_bytes: usize) {
        self.fields += 1;
        self.compact_bytes += field_bytes + value_bytes + ENTRY_FRAME_BYTES;
        self.table_bytes += table_entry(field_bytes, value_bytes);
        self.has_long_item |= field_bytes.max(value_bytes) > COMPACT_BYTES_MAX;
    }

    /// With a key of `name_bytes`.
    pub fn bytes(&self, name_bytes: usize) -> usize {
        if self.has_long_item || self.fields > COMPACT_FIELDS_MAX {
            key(name_bytes, TABLE_BYTES) + self.table_bytes
        } else {
            key(name_bytes, self.compact_bytes)
        }
    }
}

fn string(bytes: usize) -> usize {
    let header_and_terminator = if bytes < 32 { 2 } else { 4 };
    allocated(bytes + header_and_terminator)
}

/// What jemalloc hands out for a request: four sizes to each doubling, at least 16 bytes apart.
///
/// The size of pages follows from this, so it can never change.
pub fn allocated(requested: usize) -> usize {
    let mut size: usize = 16;
    while size < requested {
        let power_of_two = 1 << size.ilog2();
        size += (power_of_two / 4).max(16);
    }
    size
}
