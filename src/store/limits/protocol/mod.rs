//! What goes to the scripts in `lua/limits/`, and what comes back. Each script opens with its side
//! of the contract.
//!
//! `arguments` has what all the `calls` share: a policy, and a limiter's keys.

mod arguments;
pub mod calls;
pub mod replies;
