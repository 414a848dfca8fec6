//! Reads the config file: policies, tokens and the days of audiences.
//!
//! `file` puts the whole together, and each section has a module of its own. So have a policy's
//! `windows` and its `gate`.

mod audiences;
mod file;
mod gate;
mod policy;
mod token;
mod windows;

pub use self::file::{BUILT_IN, Config, source};
