//! Import: all of the source is read and checked, and only then written, step by step.
//!
//! | Module | Job |
//! |---|---|
//! | `job` | The phases of an import, in order |
//! | `request`, `report` | What is asked for, and what came of it |
//! | `check` | Has a source read, then counts and hashes its rows |
//! | `source_file` | Reads a file or a stream |
//! | `source_redis`, `pattern`, `source_value` | Read another program's Redis |
//! | `write`, `losses` | Write one step, and explain what did not apply |
//! | `replace` | Removes from a record what the source does not have |
//! | `identity`, `checkpoint` | Make sure that a source is added only once |

mod check;
mod checkpoint;
mod identity;
mod job;
mod losses;
mod pattern;
mod replace;
mod report;
mod request;
mod source_file;
mod source_redis;
mod source_value;
mod write;

pub use self::job::ImportJob;
pub use self::pattern::KeyPattern;
pub use self::report::{ImportReport, ImportStart, RowCounts};
pub use self::request::{Dialect, ImportMode, ImportSource, ImportTarget};
pub use crate::jobs::rows::csv::Mapping;
