//! What Envoy asks.

use bytes::Bytes;

use super::limit::Limit;

pub struct Request {
    pub domain: String,
    pub descriptors: Vec<Descriptor>,
    /// The cost of each descriptor that has none of its own. 0 means 1.
    pub hits_addend: u32,
}

pub struct Descriptor {
    pub entries: Vec<Entry>,
    /// It applies in the place of any rule.
    pub limit: Option<Limit>,
    /// A cost of its own, which is charged even past the limit. 0 only looks.
    pub hits_addend: Option<u64>,
    /// Whether the cost is given back.
    pub is_negative_hits: bool,
}

/// Envoy copies headers into these, so they need not be UTF-8.
pub struct Entry {
    pub key: Bytes,
    pub value: Bytes,
}
