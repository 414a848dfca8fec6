//! Answers as envoyproxy/ratelimit does, from its own rule files, and counts with `limits`.
//!
//! | File | Job |
//! |---|---|
//! | `grpc`, `messages`, `json` | The protocol, over gRPC and at `/json` |
//! | `service`, `counting` | Decide a request, and charge its descriptors |
//! | `rulebook` | The rules in force, with their policies and metrics |
//! | `files` | Reads the rule files |
//! | `rules`, `request` | What a rule says, what Envoy asks, and what it is told |

mod counting;
pub mod files;
pub mod grpc;
pub mod json;
mod messages;
pub mod request;
pub mod rulebook;
pub mod rules;
pub mod service;
