//! The routes of a layout with flags.
//!
//! | Module | Job |
//! |---|---|
//! | `mask` | The handlers for whole masks |
//! | `flags` | The handlers that grant, revoke and check flags by name |
//! | `list` | The handler that lists them |
//! | `state` | A mask as it appears in requests and replies |

pub mod flags;
pub mod list;
pub mod mask;
mod state;
