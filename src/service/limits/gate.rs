//! Finds the id of a request that a proxy asks about.

use crate::domain::id::Id;
use crate::domain::limits::Gate;

/// The id of all requests that bring none of their own.
const ANONYMOUS: &[u8] = b"-";

/// `values` are those of the header that the gate names, in the order in which they came.
pub fn proxied_id<'a>(gate: &Gate, values: impl DoubleEndedIterator<Item = &'a [u8]>) -> Id {
    let value = if gate.reads_forwarded_for() {
        client_address(values, gate.trusted_hops)
    } else {
        only_value(values)
    };
    let value = match value.map(<[u8]>::trim_ascii) {
        None | Some([]) => ANONYMOUS,
        Some(value) => value,
    };
    Id::or_hash(value)
}

/// Counts from the end of the list, because only the end is written by our own proxies.
fn client_address<'a>(
    lists: impl DoubleEndedIterator<Item = &'a [u8]>,
    trusted_hops: usize,
) -> Option<&'a [u8]> {
    lists.flat_map(|list| list.split(|&byte| byte == b',')).nth_back(trusted_hops)
}

/// Values that differ count as none, so that a client cannot get a fresh quota by sending a second
/// value beside its real one.
fn only_value<'a>(mut values: impl Iterator<Item = &'a [u8]>) -> Option<&'a [u8]> {
    let first = values.next()?;
    values.all(|other| other == first).then_some(first)
}
