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
        Ok(scored.into_iter().map(Member::from).collect())
    }

    /// The calls that raise the list's upper bounds to those of `shortlist`. [`read_last`] takes the replies.
    pub fn raise_calls(&self, shortlist: &Shortlist) -> Vec<Call> {
        let candidates = shortlist.candidates().map(|(id, upper_bound)| (id.as_str(), upper_bound));
        let upper_bounds: Vec<_> = candidates.chain([(OTHERS, shortlist.others())]).collect();
        upper_bounds
            .chunks(MEMBERS_PER_CALL)
            .map(|upper_bounds| self.raise_call(upper_bounds, &[]))
            .collect()
    }

    /// Takes up to [`MEMBERS_PER_CALL`] members, and returns the names of those that were still there.
    pub async fn set_aside(
        &self,
        members: &[&Member],
        review: ReviewId,
        deadline: Instant,
    ) -> Result<Vec<String>> {
        let call = self.set_aside_call(members.iter().map(|member| (&*member.name, 0)), review);
        Ok(self.context.redis.query(Access::RepeatableWrite, call, deadline).await?)
    }

    /// Sets aside those of the members whose upper bound is above their value. The reply names them.
    pub fn set_aside_call<'m>(
        &self,
        members: impl Iterator<Item = (&'m str, i64)>,
        review: ReviewId,
    ) -> Call {
        let mut call = self.context.redis.script(&RANKING_SET_ASIDE, &[&self.key]);
        for (name, value) in members {
            call = call.arg(name).arg(review.aside_name(subject_of(name))).arg(score_of(value));
        }
        call.channel(Channel::BackgroundWrites)
    }

    /// Replaces the upper bounds that were set aside by `review`. Each value must have been read since.
    pub async fn replace_aside(
        &self,
        values: &[(&str, i64)],
        review: ReviewId,
        deadline: Instant,
    ) -> Result<()> {
        let aside: Vec<_> = values.iter().map(|(subject, _)| review.aside_name(subject)).collect();
        let call = self.raise_call(values, &aside);
        self.context.redis.call(Access::RepeatableWrite, call, deadline).await?;
        Ok(())
    }

    /// As [`Self::members`], but a key of another type is replaced with a list that promises nothing.
    pub async fn members_or_replace(&self, deadline: Instant) -> Result<Vec<Member>> {
        if let Ok(members) = isolate_damage(self.members(deadline).await)? {
            return Ok(members);
        }
        let redis = &self.context.redis;
        let unlink = redis.command("UNLINK", &self.key).channel(Channel::BackgroundWrites);
        let calls = vec![unlink, self.raise_call(&[(OTHERS, i64::MAX)], &[])];
        for reply in redis.run(Access::Write, calls, deadline).await {
            reply?;
        }
        self.members(deadline).await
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
}

/// The last member if the list is full, from the replies to [`List::raise_calls`].
pub fn read_last(replies: Vec<Result<Value, CallError>>) -> Result<Option<Member>> {
    let mut last = None;
    for reply in replies {
        last = parse::<Vec<(String, f64)>>(reply?)?.pop().map(Member::from);
    }
    Ok(last)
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

impl From<(String, f64)> for Member {
    fn from((name, score): (String, f64)) -> Self {
        Self { name, upper_bound: upper_bound_of(score) }
    }
}

impl Member {
    pub fn subject(&self) -> &str {
        subject_of(&self.name)
    }

    pub fn is_aside(&self) -> bool {
        self.name.contains(ASIDE)
    }
}

/// The id that a member's name stands for, or [`OTHERS`].
pub fn subject_of(name: &str) -> &str {
    name.split_once(ASIDE).map_or(name, |(subject, _)| subject)
}

/// `None` for the others, and for a name that no record of `layout` can have.
pub fn record_of(layout: &Layout, subject: &str) -> Option<RecordId> {
    layout.record_id(Id::new(subject).ok()?).ok()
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
