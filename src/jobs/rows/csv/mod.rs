//! CSV, as spreadsheets read and save it.
//!
//! | File | Job |
//! |---|---|
//! | `read`, `write` | Whole files |
//! | `header` | What each column holds |
//! | `cells` | Turns one line into a row |
//! | `id` | Keeps spreadsheets from altering ids |

pub mod cells;
pub mod header;
pub mod id;
pub mod read;
pub mod write;
