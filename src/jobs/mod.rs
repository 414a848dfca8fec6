//! Long work on stored data. Every job goes in short steps, and can be killed and run again.
//!
//! A job returns a report and never prints. What cannot wait for the report goes to an [`Observer`].
//!
//! | Module | Job |
//! |---|---|
//! | `import`, `export` | Move a layout's records in and out |
//! | `rows` | What those two share: rows, sorting and the file formats |
//! | `migration_plan`, `migrate` | Register new layout versions, then upgrade the stored keys |
//! | `rank` | Rebuilds rankings, as a part of a migration |
//! | `erase` | Removes an actor |
//! | `forget` | Unregisters a layout |
//! | `usage` | Adds up Redis's memory |
//! | `steps` | Deadlines, and the registry steps that several jobs take |
//! | `observer` | Progress and warnings |

pub mod erase;
pub mod export;
pub mod forget;
pub mod import;
pub mod migrate;
pub mod migration_plan;
mod observer;
pub mod rank;
mod rows;
mod steps;
pub mod usage;

pub use self::observer::{Extent, Observer, Warning};
pub use self::steps::{deadline, registered};
