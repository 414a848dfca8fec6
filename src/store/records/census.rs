//! A scan that finds every key, or fails.

use std::sync::Arc;

use anyhow::ensure;
use tokio::time::Instant;

use crate::store::error::{Cause, Result, parse};
use crate::store::link::{Link, Node, Scan};

const SLOTS: u32 = 16_384;

/// A key that moves from a server yet to be scanned to one already scanned is never found, so this
/// checks that no slot moved. Like any scan, it can find a key more than once.
pub struct Census {
    scan: Scan,
    primaries: Vec<Arc<Node>>,
    shares: Vec<Share>,
}

/// What one Cluster node says that it holds.
#[derive(PartialEq)]
struct Share {
    /// Grows when the node takes a slot, so a slot that left and came back shows too.
    epoch: String,
    /// `5`, `7-9`, or in brackets for a slot on the move.
    ranges: Vec<String>,
}

impl Census {
    pub(super) async fn start(
        link: &Link,
        pattern: String,
        deadline: Instant,
    ) -> anyhow::Result<Self> {
        let primaries = link.primaries(deadline).await?;
        let shares = shares(&primaries, deadline).await?;
        let ranges = || shares.iter().flat_map(|share| &share.ranges);
        ensure!(
            !ranges().any(|range| range.starts_with('[')),
            "the Cluster is moving slots, so a scan could miss keys: wait until it has finished"
        );
        ensure!(
            shares.is_empty() || ranges().filter_map(|range| length(range)).sum::<u32>() == SLOTS,
            "this is only part of a Cluster: use redis+cluster://, with every slot served"
        );
        Ok(Self { scan: Scan::start(link, pattern, deadline).await?, primaries, shares })
    }

    /// The next keys, which may be none, or `None` at the end.
    pub async fn next(&mut self, deadline: Instant) -> anyhow::Result<Option<Vec<Vec<u8>>>> {
        let keys = self.scan.next(deadline).await?;
        ensure!(
            keys.is_some() || shares(&self.primaries, deadline).await? == self.shares,
            "the Cluster moved slots during the scan, which may have missed keys: run this again"
        );
        Ok(keys)
    }
}

/// Empty outside a Cluster.
async fn shares(primaries: &[Arc<Node>], deadline: Instant) -> Result<Vec<Share>> {
    let mut shares = Vec::new();
    for primary in primaries {
        let nodes: String = match primary.ask(redis::cmd("CLUSTER").arg("NODES"), deadline).await {
            Err(Cause::Refused(..)) => return Ok(Vec::new()),
            reply => parse(reply?)?,
        };
        let own = nodes.lines().find(|line| line.contains("myself")).ok_or(Cause::Garbled)?;
        let mut words = own.split(' ').map(str::to_owned);
        let epoch = words.nth(6).ok_or(Cause::Garbled)?;
        shares.push(Share { epoch, ranges: words.skip(1).collect() });
    }
    Ok(shares)
}

fn length(range: &str) -> Option<u32> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    Some(last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)? + 1)
}
