//! CSV, as spreadsheets read and save it.

mod header;
mod id;
mod read;
mod split;
mod write;

pub use self::read::read;
pub use self::write::write;
