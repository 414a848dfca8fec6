//! `POST /json`: Envoy's messages in proto3 JSON.
//!
//! | Module | Job |
//! |---|---|
//! | `question` | Reads a request |
//! | `reply` | The handler, and its answer |

mod question;
mod reply;

pub use self::reply::{decide, decide_doc};
