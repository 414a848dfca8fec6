//! How many records with dense ids share a key.
//!
//! A page is a fingerprint, a bit for each record that exists, and then the records.

use super::memory::allocated;
use crate::bounds::{PAGE_BYTES_MAX, PAGE_RECORDS_MAX};

/// The header and terminator that Redis allocates with a string of this size.
const STRING_OVERHEAD: usize = 6;

/// Roughly what any key costs Redis before its value.
const KEY_OVERHEAD: usize = 90;

/// Stored data depends on the choice of `records` never changing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PageSize {
    pub records: usize,
    /// The fingerprint and the bits that say which records exist.
    pub header_bytes: usize,
}

impl PageSize {
    /// The size that costs least memory a record, given that allocations round up.
    pub fn fitting(fingerprint_bytes: usize, record_bytes: usize) -> Self {
        let requested = |size: &Self| size.bytes(record_bytes) + STRING_OVERHEAD;
        let cost_of_a_thousand_records =
            |size: &Self| (allocated(requested(size)) + KEY_OVERHEAD) * 1_000 / size.records;
        (1..=PAGE_RECORDS_MAX)
            .map(|records| Self { records, header_bytes: fingerprint_bytes + records.div_ceil(8) })
            .filter(|size| requested(size) <= PAGE_BYTES_MAX)
            .min_by_key(cost_of_a_thousand_records)
            .expect("a page holds at least one record of the largest size")
    }

    pub fn bytes(self, record_bytes: usize) -> usize {
        self.header_bytes + self.records * record_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn page_counts_are_pinned() {
        let counts =
            [1, 2, 4, 8, 16, 32, 33, 64, 100, 4096].map(|size| PageSize::fitting(4, size).records);
        assert_eq!(counts, [128, 115, 121, 124, 126, 127, 123, 127, 51, 1]);
    }
}
