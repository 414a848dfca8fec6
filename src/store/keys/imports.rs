//! The keys that an import keeps for itself.

use super::Keys;
use crate::domain::update::Digest;

impl Keys {
    /// Under the layout's prefix, so that `forget` deletes it with the numbers that it vouches for.
    pub fn ledger(&self, layout: &str, source: Digest) -> String {
        format!("{}:{layout}:import:{}", self.namespace, source.hex())
    }
}
