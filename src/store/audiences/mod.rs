//! Audiences: a dictionary that gives each actor an offset, and a bitmap for each event and day.
//!
//! Queries fetch bitmaps and combine them here. `BITOP` would stall Redis, need temporary keys, and
//! differ between servers.

mod actor;
mod list;
mod mark;
mod query;
mod survey;

use std::sync::Arc;

use tokio::sync::Semaphore;

pub use self::list::Position;
use self::mark::Marker;
pub use self::query::Answer;
use super::keys::Keys;
use super::link::{Combiner, Link};
use crate::domain::bounds::{QUERIES_RUNNING_MAX, QUERIES_WAITING_MAX};

pub struct Audiences {
    link: Arc<Link>,
    keys: Keys,
    combiner: Combiner<Marker>,
    /// A permit for each query that may run, and for each that may wait to.
    turns: Semaphore,
    queue: Semaphore,
}

impl Audiences {
    pub fn new(link: &Arc<Link>, keys: Keys) -> Self {
        Self {
            link: Arc::clone(link),
            combiner: Combiner::new(Arc::clone(link), Marker::new(keys.clone())),
            keys,
            turns: Semaphore::new(QUERIES_RUNNING_MAX),
            queue: Semaphore::new(QUERIES_WAITING_MAX),
        }
    }
}
