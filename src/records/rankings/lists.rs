//! A ranking's Sorted Set, and the calls of the scripts in `lua/rankings/`. `docs/storage.md` describes
//! its names and scores.

use std::sync::LazyLock;

use redis::Value;
use tokio::time::Instant;

use super::shortlist::Shortlist;
use crate::id::Id;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::Ranking;
use crate::records::store::keys::LayoutKeys;
use crate::redis::{
    Access, Call, CallError, Channel, Context, Result, Script, Slot, isolate_damage, parse, script,
};

static RANKING_RAISE: LazyLock<Script> = script!("rankings/raise");
static RANKING_SET_ASIDE: LazyLock<Script> = script!("rankings/set_aside");

/// A call with this many members takes Redis about half a millisecond.
pub const MEMBERS_PER_CALL: usize = 200;
/// The member that stands for all other records. No id is empty.
pub const OTHERS: &str = "";
/// Stands between a name and the id of the review that has set it aside. No id has a control character.
const ASIDE: char = '\n';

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
            key: LayoutKeys::new(&context.namespace, layout.name()).ranking(ranking),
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

    /// The primary answers, since a replica may be further behind than a query may be.
    pub async fn members(&self, deadline: Instant) -> Result<Vec<Member>> {
        let redis = &self.context.redis;
        let call = redis.command("ZRANGE", &self.key).arg(0).arg(-1).arg("WITHSCORES");
        let call = call.channel(Channel::Pool);
        let scored: Vec<(String, f64)> = redis.query(Access::Read, call, deadline).await?;
        let member = |(name, score)| Member { name, upper_bound: upper_bound_of(score) };
        Ok(scored.into_iter().map(member).collect())
    }

    /// The calls that raise the list's upper bounds to those of `shortlist`. [`read_minimum`] takes the replies.
    pub fn raise_calls(&self, shortlist: &Shortlist) -> Vec<Call> {
        let candidates = shortlist.candidates().map(|(id, upper_bound)| (id.as_str(), upper_bound));
        let upper_bounds: Vec<_> = candidates.chain([(OTHERS, shortlist.others())]).collect();
        upper_bounds
            .chunks(MEMBERS_PER_CALL)
            .map(|upper_bounds| self.raise_call(upper_bounds, &[]))
            .collect()
    }

    /// Takes up to [`MEMBERS_PER_CALL`] members.
    pub async fn set_aside(
        &self,
        members: &[&Member],
        review: ReviewId,
        deadline: Instant,
    ) -> Result<()> {
        let mut call = self.context.redis.script(&RANKING_SET_ASIDE, &[&self.key]);
        for member in members {
            call = call.arg(&member.name).arg(review.aside_name(member.subject()));
        }
        self.send(call.channel(Channel::BackgroundWrites), deadline).await
    }

    /// Replaces the upper bounds that were set aside by `review`. Each value must have been read since.
    pub async fn replace_aside(
        &self,
        values: &[(&str, i64)],
        review: ReviewId,
        deadline: Instant,
    ) -> Result<()> {
        let aside: Vec<_> = values.iter().map(|(subject, _)| review.aside_name(subject)).collect();
        self.send(self.raise_call(values, &aside), deadline).await
    }

    /// Has the list say that any record may be the highest, until a rebuild has read them all.
    pub async fn mark_incomplete(&self, deadline: Instant) -> Result<()> {
        self.send(self.raise_call(&[(OTHERS, i64::MAX)], &[]), deadline).await
    }

    /// Replaces a key of another type with a list that promises nothing.
    pub async fn replace_if_damaged(&self, deadline: Instant) -> Result<()> {
        if isolate_damage(self.members(deadline).await)?.is_ok() {
            return Ok(());
        }
        let redis = &self.context.redis;
        let unlink = redis.command("UNLINK", &self.key).channel(Channel::BackgroundWrites);
        let calls = vec![unlink, self.raise_call(&[(OTHERS, i64::MAX)], &[])];
        for reply in redis.run(Access::Write, calls, deadline).await {
            reply?;
        }
        Ok(())
    }

    fn raise_call(&self, upper_bounds: &[(&str, i64)], removed: &[String]) -> Call {
        let expires_at = self.expires_at.map(|time| time.to_string()).unwrap_or_default();
        let call = self.context.redis.script(&RANKING_RAISE, &[&self.key]);
        let mut call = call.arg(self.capacity).arg(OTHERS).arg(expires_at).unrolled(&removed);
        for &(name, upper_bound) in upper_bounds.iter().filter(|(_, upper_bound)| *upper_bound > 0)
        {
            call = call.arg(score_of(upper_bound)).arg(name);
        }
        call.channel(Channel::BackgroundWrites)
    }

    async fn send(&self, call: Call, deadline: Instant) -> Result<()> {
        self.context.redis.call(Access::Write, call, deadline).await?;
        Ok(())
    }
}

/// The lowest upper bound on a full list, or 0, from the replies to [`List::raise_calls`].
pub fn read_minimum(replies: Vec<Result<Value, CallError>>) -> Result<i64> {
    let mut minimum = 0;
    for reply in replies {
        minimum = upper_bound_of(parse(reply?)?);
    }
    Ok(minimum)
}

pub struct Member {
    pub name: String,
    pub upper_bound: i64,
}

/// Tells the members that one review has set aside from those of any other.
#[derive(Clone, Copy)]
pub struct ReviewId(u64);

impl ReviewId {
    pub fn new() -> Self {
        Self(getrandom::u64().expect("the system has random numbers"))
    }

    /// The name under which `subject`, an id or [`OTHERS`], is set aside.
    pub fn aside_name(self, subject: &str) -> String {
        format!("{subject}{ASIDE}{:016x}", self.0)
    }
}

impl Member {
    /// The id that the upper bound is for, or [`OTHERS`].
    pub fn subject(&self) -> &str {
        self.name.split_once(ASIDE).map_or(&self.name, |(subject, _)| subject)
    }

    pub fn is_aside(&self) -> bool {
        self.name.contains(ASIDE)
    }

    /// `None` for the others, and for a name that no record of `layout` can have.
    pub fn record(&self, layout: &Layout) -> Option<RecordId> {
        layout.record_id(Id::new(self.subject()).ok()?).ok()
    }
}

/// A score is a double, so an upper bound above 2^53 is rounded up.
pub fn score_of(upper_bound: i64) -> f64 {
    let nearest = upper_bound as f64;
    let is_too_low = (nearest as i128) < i128::from(upper_bound);
    -if is_too_low { nearest.next_up() } else { nearest }
}

pub fn upper_bound_of(score: f64) -> i64 {
    -score as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_upper_bound_comes_back_lower_than_it_was_stored() {
        let stored = |upper_bound| upper_bound_of(score_of(upper_bound));
        assert_eq!(stored(1 << 53), 1 << 53);
        assert_eq!(stored((1 << 53) + 1), (1 << 53) + 2);
        assert_eq!(stored(i64::MAX - 1), i64::MAX);
    }
}
