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
//! | `csv`, `ndjson`, `text` | The file formats, and the text that they read |
//! | `intake` | Takes a source's rows, and leaves out those that the operator asks it to |
//! | `validator` | Checks ids, days and values against the layout |

pub mod csv;
pub mod intake;
pub mod ndjson;
pub mod row;
pub mod sorter;
pub mod spool;
pub mod text;
pub mod validator;
