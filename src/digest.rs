//! Short hashes, for names that must not show what they stand for.

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// The first half of a SHA-256.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest([u8; 16]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(*Sha256::digest(bytes).first_chunk().expect("a SHA-256 has 32 bytes"))
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        hex::FromHex::from_hex(text).ok().map(Self)
    }

    /// The first 8 bytes.
    pub fn number(&self) -> u64 {
        (u128::from_be_bytes(self.0) >> 64) as u64
    }

    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }
}
