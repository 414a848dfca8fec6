//! CSV, as spreadsheets read and save it.
//!
//! | Module | Job |
//! |---|---|
//! | `read`, `write` | Whole files |
//! | `header`, `mapping` | What each column holds, by its heading or by `--map` |
//! | `cells` | Turns one line's cells into a row |
//! | `long_text` | Joins the lines of a skipped cell |
//! | `error_value` | Recognizes a spreadsheet's error values, such as `#NAME?` |
//! | `id` | Keeps spreadsheets from altering ids |
//! | `split` | Splits one line into cells |

mod cells;
mod error_value;
mod header;
mod id;
mod long_text;
mod mapping;
mod read;
mod split;
mod write;

pub use self::mapping::Mapping;
pub use self::read::read;
pub use self::write::write;
