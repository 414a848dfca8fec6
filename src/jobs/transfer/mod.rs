//! Import and export.
//!
//! Both directions cut their source into [`piece`]s and sort them in a [`spool`], which overflows to
//! a temporary file. Sorting brings a record's pieces together, shows up repeats, and gives an
//! import an order in which to remember its progress. Nothing is written until all has been read.

mod adopt;
mod apply;
mod csv;
mod export;
mod import;
mod lines;
mod ndjson;
mod once;
mod piece;
mod rules;
mod sorter;
mod spool;

pub use self::adopt::Pattern;
pub use self::export::{Form, export};
pub use self::import::{Import, Mode, Outcome, Source};
pub use self::once::Start;
