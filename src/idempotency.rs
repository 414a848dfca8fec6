//! Idempotency keys, as the stores take them. `lua/lib/marker.lua` remembers the answer for each.

use serde::Serialize;

use crate::digest::Digest;

/// A write that repeats a key changes nothing, and gets the first write's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct IdempotencyKey {
    pub key: Digest,
    /// How long the answer is remembered. `None` is for ever.
    pub seconds: Option<u32>,
}

/// A key with the request that it came with. It serializes as the scripts' `idempotency` argument.
#[derive(Clone, Serialize)]
pub struct KeyedRequest {
    #[serde(skip)]
    pub key: Digest,
    digest: String,
    seconds: Option<u32>,
}

impl KeyedRequest {
    /// `request` tells a repeat from another request under the same key.
    pub fn new(IdempotencyKey { key, seconds }: IdempotencyKey, request: Digest) -> Self {
        Self { key, digest: request.hex(), seconds }
    }
}
