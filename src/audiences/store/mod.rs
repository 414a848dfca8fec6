//! A dictionary that gives each actor an offset, and a bitmap for each event and day.
//!
//! Queries fetch bitmaps and combine them here. `BITOP` would stall Redis, need temporary keys, and
//! differ between servers.
//!
//! | File | Job |
//! |---|---|
//! | `marks`, `actors` | Set marks, and read and remove those of one actor |
//! | `names` | Bounds how many event names are in use |
//! | `queries` | Gives a query its turn, and answers it |
//! | `inventory`, `bitmaps` | Read what is stored, and then feed a query its bitmaps |
//! | `protocol` | The arguments and replies of the scripts |
//! | `keys` | The keys, and where an actor's bit is |

pub mod actors;
pub mod bitmaps;
pub mod inventory;
pub mod keys;
pub mod marks;
mod names;
pub mod protocol;
pub mod queries;

use self::actors::ActorStore;
use self::marks::MarkWriter;
use self::queries::QueryRunner;
use crate::redis::Context;

/// Where a method returns two nested results, the outer error is a fault, and the inner one says
/// that a day cannot be answered for.
pub struct Audiences {
    pub marks: MarkWriter,
    pub actors: ActorStore,
    pub queries: QueryRunner,
}

impl Audiences {
    pub fn new(context: &Context) -> Self {
        Self {
            marks: MarkWriter::new(context),
            actors: ActorStore::new(context),
            queries: QueryRunner::new(context),
        }
    }
}
