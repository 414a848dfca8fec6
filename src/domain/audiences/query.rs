//! What every query has in common.

use fixedbitset::FixedBitSet;

use super::error::InvalidQuery;
use super::event::EventDay;
use crate::domain::bounds::EVENT_DAYS_MAX;

/// A set of one chunk's actors, with a bit for each. Actors beyond its length are not in it.
pub type Actors = FixedBitSet;

/// A query is answered one chunk of actors at a time. It names the bitmaps that it needs, and is
/// then fed them one by one, so that it never holds them all.
pub trait Query: Send + 'static {
    /// The bitmaps that it needs of each chunk, in the order in which it takes them.
    fn reads(&self) -> &[EventDay];

    /// Starts on a chunk. `everyone` leaves out erased actors, who must not be counted.
    fn begin(&mut self, everyone: Actors);

    /// Takes the next of [`Self::reads`].
    fn feed(&mut self, actors: Actors);
}

pub(super) fn check_read_count(count: usize) -> Result<(), InvalidQuery> {
    if count > EVENT_DAYS_MAX {
        return Err(InvalidQuery::Invalid(format!(
            "a query reads at most {EVENT_DAYS_MAX} event-days: ask about fewer events or days"
        )));
    }
    Ok(())
}
