//! Packed counters, permission masks and exact rate limits on Redis, over HTTP.
//!
//! The product is the `tallybit` binary. This library exports its entry point and nothing else.
//!
//! Each folder is a room. A room may use only those below it in this table, and the files at the top
//! of `src/`, which use no room. Each room's `mod.rs` maps its files.
//!
//! | Room | Job |
//! |---|---|
//! | `cli` | A file for each command, which parses, calls and prints |
//! | `server` | Merges the features' routers, serves, reloads and drains |
//! | `jobs` | Long work on stored data. A job returns a report, and never prints |
//! | `envoy` | Envoy's rule files, and its protocol over gRPC and JSON |
//! | `limits` | Policies, windows, periods, reservations and the gate |
//! | `audiences` | Who did what on which day, and questions about it |
//! | `records` | Counters and masks, with their days, actors and rankings |
//! | `layouts` | Fields, versions and the registry |
//! | `http` | What all routes share: extractors, problems, middleware and OpenAPI |
//! | `redis` | Connections, topology, batching and scripts, for any kind of data |

// Proving that a request's future is `Send` goes through every call down to the socket.
#![recursion_limit = "256"]

mod audiences;
mod bounds;
mod budget;
mod calendar;
mod cli;
mod clock;
mod deadline;
mod digest;
mod envoy;
mod http;
mod id;
mod idempotency;
mod jobs;
mod layouts;
mod limits;
mod records;
mod redis;
mod server;
mod shared_question;
mod source;
mod telemetry;
mod tokens;

pub use cli::main;
