//! CSV, as spreadsheets read and save it. `read` and `write` handle whole files.

mod cells;
pub mod header;
mod id;
pub mod read;
mod sums;
pub mod write;
