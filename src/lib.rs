//! Packed counters, permission masks and exact rate limits on Redis, over HTTP.
//!
//! The product is the `tallybit` binary. This library exports its entry point and nothing else.
//!
//! A module may use only those below it in this table, and no two files import each other. Each
//! module's `mod.rs` maps its files.
//!
//! | Module | Job |
//! |---|---|
//! | `cli` | A file for each command, which parses, calls and prints |
//! | `server` | Wires the parts together, serves, and drains |
//! | `config` | Reads layout files, the config file and Envoy's rules into validated values |
//! | `http` | One table of routes. A handler parses, calls the service once, and renders |
//! | `grpc` | Envoy's protocol, over the same service |
//! | `inbound` | What both protocols read alike: a request's token and its body |
//! | `service` | What the product does, for any protocol: records, limits, audiences and access |
//! | `jobs` | Long work on stored data. A job returns a report, and never prints |
//! | `store` | What is stored, and the arguments and replies of the scripts in `lua/` |
//! | `redis` | Connections, topology, batching and admission, for any kind of data |
//! | `clock`, `telemetry` | The time of day; logs and metrics |
//! | `domain` | What layouts, values, days and policies mean, without input or output |

// Proving that a request's future is `Send` goes through every call down to the socket.
#![recursion_limit = "256"]

mod cli;
mod clock;
mod config;
mod domain;
mod grpc;
mod http;
mod inbound;
mod jobs;
mod redis;
mod server;
mod service;
mod store;
mod telemetry;

pub use cli::main;
