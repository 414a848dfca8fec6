//! Estimates what Redis 7.0 takes for a key. Later servers take a little less.

/// A key's entry and object, and its share of the table of keys.
const KEY_BYTES: usize = 56;
/// A key's entry in the table of expiries, and its share of that table.
pub const EXPIRY_BYTES: usize = 40;
/// A field's entry in a Hash that is no longer compact, and its share of that Hash's table.
const TABLE_ENTRY_BYTES: usize = 40;

/// A key of `name_bytes`, whose value is one allocation of about `value_bytes`.
pub fn key(name_bytes: usize, value_bytes: usize) -> usize {
    KEY_BYTES + string(name_bytes) + string(value_bytes)
}

/// A field and its value in a Hash that is no longer compact.
pub fn table_entry(field_bytes: usize, value_bytes: usize) -> usize {
    TABLE_ENTRY_BYTES + string(field_bytes) + string(value_bytes)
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
