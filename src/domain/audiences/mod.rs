//! Who did what on which day, and the queries that can be made of it.
//!
//! - `activity`: what a caller reports, before its day is known.
//! - `event`: events, and the marks that record them.
//! - `partition`: how actors are divided among keys.
//! - `days`: which days are kept.
//! - `query`: what every query has in common. The kinds are `funnel`, `ordered_funnel` and `cohorts`.
//! - `expression`: the sets of actors that a funnel's steps describe.
//! - `error`: why a query or a day is refused.

mod activity;
mod cohorts;
mod days;
mod error;
mod event;
mod expression;
mod funnel;
mod ordered_funnel;
mod partition;
mod query;

pub use self::activity::Activity;
pub use self::cohorts::{Cohort, Cohorts};
pub use self::days::{Calendar, DayBounds};
pub use self::error::{InvalidQuery, OutsideRetention};
pub use self::event::{Event, EventDay, Mark};
pub use self::expression::{Expression, Operator};
pub use self::funnel::Funnel;
pub use self::ordered_funnel::OrderedFunnel;
pub use self::partition::{CHUNK_ACTORS, Partition};
pub use self::query::{Actors, Query};
