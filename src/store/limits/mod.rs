//! Rate limits: sliding windows, calendar periods and reservations.
//!
//! | Module | Job |
//! |---|---|
//! | `handle` | [`Limits`], which has the operations on one limiter, and holds the rest |
//! | `hit` | Single hits, which share script calls |
//! | `check` | Several hits that are all charged, or none, with or without a reservation |
//! | `reservations` | Settles and renews them |
//! | `overrides` | An id's own limits |
//! | `throttled`, `tally` | The latest refused ids, and the count of open reservations |
//! | `backlog` | Tells the service's own backlog from a Redis that has stopped answering |
//! | `target`, `slot_groups` | A limiter with its keys, and those that can share a call |
//! | `protocol` | The arguments and replies of the scripts in `lua/limits/` |
//! | `state` | What reading a limiter shows |

mod backlog;
mod check;
mod handle;
mod hit;
mod overrides;
mod protocol;
mod reservations;
mod slot_groups;
mod state;
mod tally;
mod target;
mod throttled;

pub use self::handle::Limits;
pub use self::overrides::Override;
pub use self::protocol::calls::NewReservation;
pub use self::protocol::replies::Standing;
pub use self::reservations::{HeldCheck, Reservation};
pub use self::state::{LimiterState, WindowState};
pub use self::tally::Event;
pub use self::throttled::Refusal;
