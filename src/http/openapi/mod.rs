//! The OpenAPI document, which follows from the table of routes and each route's `RouteDoc`.
//!
//! | Module | Job |
//! |---|---|
//! | `assemble` | The whole document, with a copy of the record or mask routes for each layout |
//! | `operation` | One route's operation: its parameters and body |
//! | `responses` | Replies and problems |
//! | `typed` | A layout's own schemas, with its fields as properties |

mod assemble;
mod operation;
mod responses;
mod typed;

pub use self::assemble::document;
