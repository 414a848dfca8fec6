//! Walks the keys that match a pattern, on every primary.

use std::sync::Arc;

use tokio::time::Instant;

use super::{Link, Node};
use crate::store::error::{Result, parse};

/// Keys that Redis looks at in one step, which keeps it near a millisecond.
const STEP: usize = 1_000;

/// Finds every key that exists throughout on one server. It can find a key more than once.
pub struct Scan {
    pattern: String,
    primaries: Vec<Arc<Node>>,
    cursor: u64,
}

impl Scan {
    pub async fn start(link: &Link, pattern: String, deadline: Instant) -> Result<Self> {
        Ok(Self { pattern, primaries: link.primaries(deadline).await?, cursor: 0 })
    }

    /// The next keys, which may be none, or `None` at the end.
    pub async fn next(&mut self, deadline: Instant) -> Result<Option<Vec<Vec<u8>>>> {
        let Some(primary) = self.primaries.last() else { return Ok(None) };
        let mut command = redis::cmd("SCAN");
        command.arg(self.cursor).arg("MATCH").arg(&self.pattern).arg("COUNT").arg(STEP);
        let keys;
        (self.cursor, keys) = parse(primary.ask(&command, deadline).await?)?;
        if self.cursor == 0 {
            self.primaries.pop();
        }
        Ok(Some(keys))
    }
}
