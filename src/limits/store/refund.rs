//! Takes hits back.
//!
//! A refund is deducted from its id's open reservations a few hundred at a time. With more of them,
//! its own call leaves that unfinished, and the id's next refund has to finish it first.

use std::sync::LazyLock;

use tokio::time::Instant;

use super::calls::{self, Check};
use super::replies;
use super::target::LimiterState;
use crate::budget::Budget;
use crate::redis::{Access, Cause, Context, Result, call_on_its_day};

/// One refund at a time does such work. The others wait here, and not in front of other ids' hits.
static FINISHING: LazyLock<Budget> = LazyLock::new(|| Budget::new(1));

/// Takes from `buckets`, one for each window, or else the newest hits.
pub async fn refund(
    context: &Context,
    check: &Check,
    buckets: Option<&[u64]>,
    deadline: Instant,
) -> Result<LimiterState> {
    let mut turn = None;
    loop {
        let may_continue = turn.is_some();
        let prepare = |now| calls::refund(context, check, buckets, may_continue, now);
        let (reply, now) = call_on_its_day(context, Access::Write, prepare, deadline).await?;
        if !replies::is_busy(&reply) {
            return replies::state(&check.target, reply, now);
        }
        if turn.is_none() {
            // The other half is for the calls, so that a wait ends in a 503 and not in a 504.
            let half_time = deadline.saturating_duration_since(Instant::now()) / 2;
            turn = Some(FINISHING.take_within(1, half_time).await.ok_or(Cause::Overloaded)?);
        }
    }
}
