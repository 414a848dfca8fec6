//! A ranking's Sorted Set, and the arguments and replies of the scripts in `lua/rankings/`.

use redis::Value;
use tokio::time::Instant;

use super::member::{Member, OTHERS, Token, ceiling_of, score_of};
use crate::domain::layout::Layout;
use crate::domain::rankings::{Ranking, Shortlist};
use crate::redis::{Access, Call, CallError, Slot, Workload, parse};
use crate::store::context::Context;
use crate::store::error::{Result, isolate_damage};
use crate::store::scripts::{RANKING_OFFER, RANKING_SET_ASIDE};

/// A call with this many members takes Redis about half a millisecond.
pub const MEMBERS_PER_CALL: usize = 200;

/// One ranking's key.
pub struct List<'a> {
    context: &'a Context,
    key: String,
    /// In Unix seconds. A day's list lives as long as its slices.
    expires_at: Option<i64>,
    capacity: usize,
}

impl<'a> List<'a> {
    pub fn new(context: &'a Context, layout: &Layout, ranking: Ranking, capacity: usize) -> Self {
        Self {
            context,
            key: context.keys.layout(layout.name()).ranking(ranking),
            expires_at: ranking.day.and_then(|day| layout.slice_expiry(day)),
            capacity,
        }
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn slot(&self) -> Slot {
        self.context.redis.slot(&self.key)
    }

    /// The primary answers, since a replica may be as far behind as an offer may.
    pub async fn members(&self, deadline: Instant) -> Result<Vec<Member>> {
        let redis = &self.context.redis;
        let call = redis.command("ZRANGE", &self.key).arg(0).arg(-1).arg("WITHSCORES");
        let call = call.workload(Workload::BulkReads);
        let scored: Vec<(String, f64)> = redis.query(Access::Read, call, deadline).await?;
        let member = |(name, score)| Member { name, ceiling: ceiling_of(score) };
        Ok(scored.into_iter().map(member).collect())
    }

    /// The calls that raise the list's ceilings to those of `offers`. [`read_floor`] takes the replies.
    pub fn offer_calls(&self, offers: &Shortlist) -> Vec<Call> {
        let candidates = offers.candidates().map(|(id, ceiling)| (id.as_str(), ceiling));
        let ceilings: Vec<_> = candidates.chain([(OTHERS, offers.others())]).collect();
        ceilings.chunks(MEMBERS_PER_CALL).map(|ceilings| self.offer_call(ceilings, &[])).collect()
    }

    /// Takes up to [`MEMBERS_PER_CALL`] members.
    pub async fn set_aside(
        &self,
        members: &[&Member],
        token: Token,
        deadline: Instant,
    ) -> Result<()> {
        let mut call = self.context.redis.script(&RANKING_SET_ASIDE, &[&self.key]);
        for member in members {
            call = call.arg(&member.name).arg(token.aside_name(member.subject()));
        }
        self.send(call.workload(Workload::BulkReads), deadline).await
    }

    /// Replaces the ceilings that were set aside under `token`. Each value must have been read since.
    pub async fn settle(
        &self,
        values: &[(&str, i64)],
        token: Token,
        deadline: Instant,
    ) -> Result<()> {
        let aside: Vec<_> = values.iter().map(|(subject, _)| token.aside_name(subject)).collect();
        self.send(self.offer_call(values, &aside), deadline).await
    }

    /// Has the list say that any record may be the highest, until a rebuild has read them all.
    pub async fn admit_anything(&self, deadline: Instant) -> Result<()> {
        self.send(self.offer_call(&[(OTHERS, i64::MAX)], &[]), deadline).await
    }

    /// Replaces a key of another type with a list that promises nothing.
    pub async fn replace_if_damaged(&self, deadline: Instant) -> Result<()> {
        if isolate_damage(self.members(deadline).await)?.is_ok() {
            return Ok(());
        }
        let redis = &self.context.redis;
        let unlink = redis.command("UNLINK", &self.key).workload(Workload::BulkReads);
        let calls = vec![unlink, self.offer_call(&[(OTHERS, i64::MAX)], &[])];
        for reply in redis.run(Access::Write, calls, deadline).await {
            reply?;
        }
        Ok(())
    }

    fn offer_call(&self, ceilings: &[(&str, i64)], removed: &[String]) -> Call {
        let expires_at = self.expires_at.map(|time| time.to_string()).unwrap_or_default();
        let call = self.context.redis.script(&RANKING_OFFER, &[&self.key]);
        let mut call = call.arg(self.capacity).arg(OTHERS).arg(expires_at).unrolled(&removed);
        for &(name, ceiling) in ceilings.iter().filter(|(_, ceiling)| *ceiling > 0) {
            call = call.arg(score_of(ceiling)).arg(name);
        }
        call.workload(Workload::BulkReads)
    }

    async fn send(&self, call: Call, deadline: Instant) -> Result<()> {
        self.context.redis.call(Access::Write, call, deadline).await?;
        Ok(())
    }
}

/// The lowest ceiling on a full list, or 0, from the replies to [`List::offer_calls`].
pub fn read_floor(replies: Vec<Result<Value, CallError>>) -> Result<i64> {
    let mut floor = 0;
    for reply in replies {
        floor = ceiling_of(parse(reply?)?);
    }
    Ok(floor)
}
