//! Reads envoyproxy/ratelimit's rule files, and refuses what that service refuses.
//!
//! | Module | Job |
//! |---|---|
//! | `directory` | Finds the files, and gathers their domains |
//! | `yaml` | Parses one as the Go service's library does |
//! | `keys` | Checks its keys and the types of its values |
//! | `file` | Turns its descriptors into rules |

mod directory;
mod file;
mod keys;
mod yaml;

pub use self::directory::{EnvoyFiles, EnvoyRules, Listing};
