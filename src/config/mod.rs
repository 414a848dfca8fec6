//! Reads the operator's files into validated values. Every error gives file, line and cause.

pub mod layouts;
pub mod rules;
mod source;

pub use self::source::Source;
