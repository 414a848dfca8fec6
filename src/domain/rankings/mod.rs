//! Finds the records with the highest values, without an index of them all.
//!
//! A ranking keeps a *ceiling* for each of a few candidates, and one for all the other records. No
//! true value is above its ceiling. A query reads the candidates' true values, and its answer is
//! complete if no ceiling that is left could beat the last of them.
//!
//! | Module | Job |
//! |---|---|
//! | `ranking` | Names one ranking |
//! | `shortlist` | Its ceilings |
//! | `contest` | Picks the candidates to read, and says whether the answer is complete |

mod contest;
mod ranking;
mod shortlist;

pub use self::contest::{Contest, Standing, Top};
pub use self::ranking::Ranking;
pub use self::shortlist::Shortlist;
