//! Applies a policy's `keep_periods` to the periods that are open.
//!
//! A charge does the same for its own id. This reaches the ids that get none before their period ends.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;

use super::steps::{deadline, pace};
use crate::limits::policy::Policy;
use crate::limits::store::usage;
use crate::redis::{Context, isolate_damage};

/// Their calls share one deadline, and Redis takes a tenth of a millisecond for each.
const IDS_PER_STEP: usize = 32;

#[derive(Default)]
pub struct Kept {
    /// An id that the scan finds twice counts twice.
    pub ids: u64,
    /// The ids that have a key which cannot be read.
    pub unreadable: BTreeSet<String>,
}

pub async fn run(context: &Context, policy: &Arc<Policy>, dry_run: bool) -> anyhow::Result<Kept> {
    let mut kept = Kept::default();
    let mut start = None;
    loop {
        let page = usage::list(context, policy, start, pace()).await?;
        let ids = Vec::from_iter(BTreeSet::from_iter(page.rows.into_iter().map(|row| row.id)));
        kept.ids += ids.len() as u64;
        for ids in ids.chunks(IDS_PER_STEP).filter(|_| !dry_run) {
            let keeping = ids.iter().map(|id| usage::keep(context, policy, id, deadline()));
            for (id, result) in ids.iter().zip(join_all(keeping).await) {
                if isolate_damage(result)?.is_err() {
                    kept.unreadable.insert(id.clone());
                }
            }
        }
        start = page.next;
        if start.is_none() {
            return Ok(kept);
        }
    }
}
