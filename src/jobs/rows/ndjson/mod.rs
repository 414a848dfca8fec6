//! NDJSON, the lossless format: a line is `{id, values, days, actors}`, or `{id, flags}`.

pub mod json;
pub mod read;
pub mod write;
