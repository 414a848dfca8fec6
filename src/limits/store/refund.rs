//! Takes hits back.
//!
//! A refund is deducted from its id's open reservations a few hundred at a time. With more of them,
//! its own call leaves that unfinished, and the id's next refund has to finish it first.

use std::sync::LazyLock;

use tokio::time::Instant;

use super::arguments::send;
use super::calls::{self, Amount};
use super::replies::{self, Keyed};
use super::target::LimiterState;
use crate::budget::Budget;
use crate::redis::{Access, Cause, Context, Result};

/// One refund at a time does such work. The others wait here, and not in front of other ids' hits.
static FINISHING: LazyLock<Budget> = LazyLock::new(|| Budget::new(1));

/// Takes the newest hits. With `buckets`, one for each window, it undoes a check's charge instead.
pub async fn refund(
    context: &Context,
    amount: Amount<'_>,
    buckets: Option<&[u64]>,
    deadline: Instant,
) -> Result<Keyed<LimiterState>> {
    let mut turn = None;
    loop {
        let may_continue = turn.is_some();
        let prepare = |attempt| calls::refund(context, amount, buckets, may_continue, attempt);
        let reply = send(context, Access::Write, prepare, deadline).await?;
        if !replies::is_busy(&reply) {
            return replies::keyed(reply, |reply| {
                replies::state(&amount.check.target.policy, reply)
            });
        }
        if turn.is_none() {
            // The other half is for the calls, so that a wait ends in a 503 and not in a 504.
            let half_time = deadline.saturating_duration_since(Instant::now()) / 2;
            turn = Some(FINISHING.take_within(1, half_time).await.ok_or(Cause::Overloaded)?);
        }
    }
}
