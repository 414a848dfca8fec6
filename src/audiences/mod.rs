//! Audiences: who did what on which day, and questions about that.
//!
//! | File | Job |
//! |---|---|
//! | `routes` | The HTTP routes |
//! | `service` | Picks a request's days, and bounds its time |
//! | `store` | The keys, and the calls of the scripts in `lua/audiences/` |
//! | `funnel`, `cohorts`, `query` | The kinds of query, and what they have in common |
//! | `event`, `days` | Marks, and the days that are kept |

mod cohorts;
pub mod days;
mod event;
mod funnel;
mod query;
pub mod routes;
pub mod service;
pub mod store;
