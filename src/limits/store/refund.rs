//! Takes hits back.

use tokio::time::Instant;

use super::calls::{self, Check};
use super::replies;
use super::target::LimiterState;
use crate::redis::{Access, Context, Result, call_on_its_day};

/// Takes from `buckets`, one for each window, or else the newest hits.
///
/// A refund is deducted from the id's open reservations a few hundred at a time. If the one before
/// it has not reached them all, the first calls go to finishing that.
pub async fn refund(
    context: &Context,
    check: &Check,
    buckets: Option<&[u64]>,
    deadline: Instant,
) -> Result<LimiterState> {
    let prepare = |now| calls::refund(context, check, buckets, now);
    loop {
        let (reply, now) = call_on_its_day(context, Access::Write, prepare, deadline).await?;
        if !replies::is_busy(&reply) {
            return replies::state(&check.target, reply, now);
        }
    }
}
