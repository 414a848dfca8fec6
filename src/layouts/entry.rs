//! A packed record's total or slice, as its bucket holds it. `lua/records/entry.lua` is the twin.
//!
//! An entry is MessagePack: a map from column to value without the zeros, or a list of the values
//! up to the last that is not zero. It is the list if at least half of those are not zero. A value
//! that a Lua number cannot hold exactly is a string of its 8 bytes.

use std::collections::BTreeMap;

use rmp::{Marker, decode, encode};

use super::buckets::Columns;
use super::cells::Element;

/// A double holds every integer of a smaller magnitude.
const EXACT_MAX: u64 = 1 << 53;

const WIDE_BYTES: usize = size_of::<i64>();

/// Takes one entry from the front of `bytes`, and returns its values that are not zero. `None` if
/// it is no entry of these columns.
pub fn take(columns: &Columns, bytes: &mut &[u8]) -> Option<BTreeMap<Element, i64>> {
    let is_list = matches!(peek(bytes)?, Marker::FixArray(_) | Marker::Array16 | Marker::Array32);
    let length = if is_list { decode::read_array_len(bytes) } else { decode::read_map_len(bytes) };
    let mut values = BTreeMap::new();
    for position in 1..=length.ok()? as usize {
        let column = if is_list { position } else { decode::read_int(bytes).ok()? };
        if !(1..=columns.count()).contains(&column) {
            return None;
        }
        let stored = take_value(bytes)?;
        values.extend(columns.unpack(column, stored).filter(|&(_, value)| value != 0));
    }
    Some(values)
}

fn take_value(bytes: &mut &[u8]) -> Option<i64> {
    if peek(bytes)? == Marker::FixStr(WIDE_BYTES as u8) {
        let (wide, rest) = bytes[1..].split_first_chunk()?;
        *bytes = rest;
        return Some(i64::from_be_bytes(*wide));
    }
    let value: i64 = decode::read_int(bytes).ok()?;
    (value.unsigned_abs() < EXACT_MAX).then_some(value)
}

fn peek(bytes: &[u8]) -> Option<Marker> {
    bytes.first().map(|&byte| Marker::from_u8(byte))
}

/// The entry with these values, and zeros otherwise.
pub fn encode(columns: &Columns, values: impl IntoIterator<Item = (Element, i64)>) -> Vec<u8> {
    let mut by_column = BTreeMap::new();
    for (element, value) in values.into_iter().filter(|&(_, value)| value != 0) {
        let column = columns.of(element);
        *by_column.entry(column.number).or_default() += column.flag.map_or(value, i64::from);
    }
    let mut bytes = Vec::new();
    write_columns(&mut bytes, &by_column).expect("a Vec takes any bytes");
    bytes
}

fn write_columns(
    out: &mut Vec<u8>,
    values: &BTreeMap<usize, i64>,
) -> Result<(), encode::ValueWriteError> {
    let last = values.last_key_value().map_or(0, |(&column, _)| column);
    if last <= 2 * values.len() {
        encode::write_array_len(out, last as u32)?;
        for column in 1..=last {
            write_value(out, values.get(&column).copied().unwrap_or(0))?;
        }
    } else {
        encode::write_map_len(out, values.len() as u32)?;
        for (&column, &value) in values {
            encode::write_uint(out, column as u64)?;
            write_value(out, value)?;
        }
    }
    Ok(())
}

fn write_value(out: &mut Vec<u8>, value: i64) -> Result<(), encode::ValueWriteError> {
    if value.unsigned_abs() < EXACT_MAX {
        encode::write_sint(out, value)?;
    } else {
        encode::write_str_len(out, WIDE_BYTES as u32)?;
        out.extend(value.to_be_bytes());
    }
    Ok(())
}
