//! Reads the operator's files into validated values. Every error gives file, line and cause.
//!
//! | Module | Job |
//! |---|---|
//! | `layouts` | The directory of layout files |
//! | `rules` | The config file: policies, tokens and the days of audiences |
//! | `envoy` | The directory of envoyproxy/ratelimit's rule files |
//! | `source` | The text of one file, and errors that point into it |

pub mod envoy;
pub mod layouts;
pub mod rules;
mod source;

pub use self::source::Source;
