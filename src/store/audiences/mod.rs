//! Audiences: a dictionary that gives each actor an offset, and a bitmap for each event and day.
//!
//! Queries fetch bitmaps and combine them here. `BITOP` would stall Redis, need temporary keys, and
//! differ between servers.
//!
//! - `marks`: sets marks, through the script calls that `mark_batch` builds.
//! - `actors`: reads and removes the marks of one actor.
//! - `queries`: answers queries. Each waits for its turn, reads an `inventory` of what is
//!   stored, and is then fed its `bitmaps`.
//! - `day_bounds`: reads how the stored days were bounded.
//! - `time`: asks the servers that hold the partitions what day it is.
//! - `position`: where an actor's bit is.
//! - `protocol`: the arguments and replies of the scripts in `lua/audiences/`.

mod actors;
mod bitmaps;
mod day_bounds;
mod inventory;
mod mark_batch;
mod marks;
mod position;
mod protocol;
mod queries;
mod time;

use self::actors::ActorStore;
use self::marks::MarkWriter;
pub use self::marks::RefusedActivity;
pub use self::position::Position;
use self::queries::QueryRunner;
pub use self::queries::{Answer, RunningQuery};
use super::context::Context;

/// Where a method returns two nested results, the outer error is a fault, and the inner one says
/// that a day cannot be answered for.
pub struct Audiences {
    pub marks: MarkWriter,
    pub actors: ActorStore,
    pub queries: QueryRunner,
}

impl Audiences {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            marks: MarkWriter::new(context),
            actors: ActorStore::new(context),
            queries: QueryRunner::new(context),
        }
    }
}
