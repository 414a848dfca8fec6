//! Long work on stored data. Every job goes in short steps, and can be killed and run again.
//!
//! A job returns a report and never prints. What cannot wait for the report goes to an [`Observer`].
//!
//! | File | Job |
//! |---|---|
//! | `import`, `export` | Move a layout's records in and out |
//! | `rows` | What those two share: rows, sorting and the file formats |
//! | `stored_rows` | Reads stored records as rows |
//! | `migration_plan`, `migrate` | Register new layout versions, then upgrade the stored keys |
//! | `moving` | Moves a layout's records to another placement |
//! | `pack_actors` | Moves the actors of formats 1 and 2 into chunks |
//! | `choices`, `relink` | Bring stored votes and links to parents into line with a version |
//! | `keep_periods` | Applies a policy's `keep_periods` to what is stored |
//! | `erase` | Removes an actor |
//! | `forget` | Unregisters a layout |
//! | `usage`, `memory` | Add up Redis's memory |
//! | `store`, `steps` | What every job works with: the stores, deadlines, and its observer |

pub mod choices;
pub mod erase;
pub mod export;
pub mod forget;
pub mod import;
pub mod keep_periods;
pub mod memory;
pub mod migrate;
pub mod migration_plan;
pub mod moving;
pub mod pack_actors;
pub mod relink;
pub mod rows;
pub mod steps;
pub mod store;
pub mod stored_rows;
pub mod usage;
