//! Reads across records: top lists, histories of many, and listings.
//!
//! | Module | Job |
//! |---|---|
//! | `operations` | Gives each read its turn, its time and its memory |
//! | `top` | What a top list may ask for |
//! | `history`, `sums` | What a history of many records may ask for, and its table of sums |
//! | `pages` | What a listing returns |

mod history;
mod operations;
mod pages;
mod sums;
mod top;

pub use self::history::{BatchHistory, HistoryRequest};
pub use self::operations::ReportService;
pub use self::pages::{Listed, Page, PageRequest};
pub use self::sums::{Column, Row};
pub use self::top::{TopList, TopRequest};
