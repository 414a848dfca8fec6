//! The rate-limit routes.
//!
//! | Module | Job |
//! |---|---|
//! | `hit`, `check`, `gate`, `reservations` | The handlers that decide |
//! | `windows`, `overrides` | The handlers that manage one id's limiter |
//! | `policies`, `oversight` | The handlers that list for operators |
//! | `input` | The limiter and cost that a request names |
//! | `quota`, `headers` | How decisions appear in replies |
//! | `browsers` | CORS at the gate |

mod browsers;
pub mod check;
pub mod gate;
mod headers;
pub mod hit;
mod input;
pub mod overrides;
pub mod oversight;
pub mod policies;
mod quota;
pub mod reservations;
pub mod windows;
