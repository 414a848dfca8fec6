//! What import and export share.
//!
//! Both cut their source into [`Row`]s and sort them in a [`Spool`], which overflows to a temporary
//! file. Sorting brings a record's rows together, shows up duplicates, and gives an import an order
//! in which to remember its progress. Nothing is written until all has been read.
//!
//! | File | Job |
//! |---|---|
//! | `row` | A row, and its bytes |
//! | `spool`, `sorter` | Sort rows, and merge duplicates |
//! | `csv`, `ndjson`, `lines` | The file formats |
//! | `validator` | Checks ids, days and values against the layout |

pub mod csv;
pub mod lines;
pub mod ndjson;
pub mod row;
pub mod sorter;
pub mod spool;
pub mod validator;
