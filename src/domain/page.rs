//! Pages: how dense ids share a key.
//!
//! A page is a fingerprint, a bit for each record that exists, and then the records.

use std::iter::successors;

use super::bounds::{PAGE_BYTES_MAX, PAGE_RECORDS_MAX};
use super::codec::FINGERPRINT_BYTES;

/// The header and terminator that Redis allocates with a string of this size.
const STRING_OVERHEAD: usize = 6;

/// Roughly what any key costs Redis before its value.
const KEY_OVERHEAD: usize = 90;

/// How many records a layout's pages hold. Stored data depends on this never changing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Paging {
    pub records: usize,
}

impl Paging {
    /// The count that costs least memory a record, given that allocations round up.
    pub fn fitting(record_bytes: usize) -> Self {
        let cost = |paging: &Self| {
            let allocated = size_class(paging.bytes(record_bytes) + STRING_OVERHEAD);
            (allocated + KEY_OVERHEAD) * 1_000 / paging.records
        };
        (1..=PAGE_RECORDS_MAX)
            .map(|records| Self { records })
            .filter(|paging| paging.bytes(record_bytes) + STRING_OVERHEAD <= PAGE_BYTES_MAX)
            .min_by_key(cost)
            .expect("a page holds at least one record of the largest size")
    }

    /// The page of an id, and its position there.
    pub fn seat(self, id: u64) -> (u64, usize) {
        (id / self.records as u64, (id % self.records as u64) as usize)
    }

    /// The bytes before the first record.
    pub fn header_bytes(self) -> usize {
        FINGERPRINT_BYTES + self.records.div_ceil(8)
    }

    pub fn bytes(self, record_bytes: usize) -> usize {
        self.header_bytes() + self.records * record_bytes
    }
}

/// What jemalloc hands out for a request: four sizes to each doubling, at least 16 bytes apart.
fn size_class(bytes: usize) -> usize {
    successors(Some(16_usize), |size| Some(size + ((1 << size.ilog2()) / 4).max(16)))
        .find(|&size| size >= bytes)
        .expect("the sizes go on for ever")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn page_counts_are_pinned() {
        let counts =
            [1, 2, 4, 8, 16, 32, 33, 64, 100, 4096].map(|size| Paging::fitting(size).records);
        assert_eq!(counts, [128, 115, 121, 124, 126, 127, 123, 127, 51, 1]);
    }
}
