//! Keeps the shortlists of ranked fields in Redis. `domain/rankings/` says what their ceilings mean.
//!
//! A write only notes its new values in this process. Three tasks do the rest, apart from each
//! other, so that no request waits for a ranking and a slow review delays no offer.
//!
//! | Module | Job |
//! |---|---|
//! | `backlog` | What this process has yet to tell Redis |
//! | `delivery` | Sends the backlog's offers, and reads the values that no reply has shown |
//! | `review` | Lowers ceilings that values have fallen away from |
//! | `rebuild` | Does that for a whole layout, with all its records |
//! | `top` | Answers a query |
//! | `lists`, `member` | A ranking's Sorted Set, and the names and scores in it |
//! | `handle` | [`Rankings`], which runs the tasks |

mod backlog;
mod delivery;
mod handle;
mod lists;
mod member;
mod rebuild;
mod review;
mod top;

pub use self::backlog::Backlog;
pub use self::handle::Rankings;
pub use self::top::{NotKept, TopQuery};
