//! What import and export share.
//!
//! Both cut their source into [`Row`]s and sort them in a [`Spool`], which overflows to a temporary
//! file. Sorting brings a record's rows together, shows up duplicates, and gives an import an order
//! in which to remember its progress. Nothing is written until all has been read.
//!
//! | Module | Job |
//! |---|---|
//! | `row` | A row, and its bytes |
//! | `spool`, `sorter` | Sort rows, and merge duplicates |
//! | `csv`, `ndjson`, `lines` | The file formats |
//! | `validator` | Checks ids, days and values against the layout |
//! | `days` | The spellings of a day |
//! | `retention` | Which days are still kept |
//! | `messages` | Shows input and field names in errors |

pub mod csv;
mod days;
mod lines;
mod messages;
pub mod ndjson;
mod retention;
mod row;
mod sorter;
mod spool;
mod validator;

pub use self::lines::Lines;
pub use self::messages::{label, quote};
pub use self::retention::is_kept;
pub use self::row::{Row, RowValues, Subject};
pub use self::spool::{Duplicates, Spool};
pub use self::validator::RowValidator;
