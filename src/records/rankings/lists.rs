//! A ranking's Sorted Set, and the calls of the scripts in `lua/rankings/`. `docs/reference/storage.md` describes
//! its names and scores.

use std::sync::LazyLock;

use tokio::time::Instant;

use super::raise::{self, Raise};
use crate::deadline::Pace;
use crate::id::Id;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::Ranking;
use crate::records::store::keys::LayoutKeys;
use crate::redis::{Access, Call, Channel, Context, Result, Script, Slot, isolate_damage, script};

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
    pub(super) expires_at: Option<i64>,
    pub(super) capacity: usize,
}

impl<'a> List<'a> {
    pub fn new(context: &'a Context, layout: &Layout, ranking: &Ranking, capacity: usize) -> Self {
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
        self.members_through(-1, deadline).await
    }

    /// Whether some record has been given any value, because a rebuild could not read it.
    pub async fn has_unknown_value(&self, deadline: Instant) -> Result<bool> {
        Ok(self
            .members_through(0, deadline)
            .await?
            .iter()
            .any(|first| first.upper_bound == i64::MAX))
    }

    async fn members_through(&self, last_rank: i8, deadline: Instant) -> Result<Vec<Member>> {
        let redis = &self.context.redis;
        let call = redis.command("ZRANGE", &self.key).arg(0).arg(last_rank).arg("WITHSCORES");
        let call = call.channel(Channel::Pool);
        let scored: Vec<(String, f64)> = redis.query(Access::Read, call, deadline).await?;
        Ok(scored.into_iter().map(Member::from).collect())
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

    /// Replaces up to [`MEMBERS_PER_CALL`] upper bounds that were set aside by `review`. Each value
    /// must have been read since.
    pub async fn replace_aside(
        &self,
        values: &[(&str, i64)],
        review: ReviewId,
        pace: Pace,
    ) -> Result<()> {
        let aside: Vec<_> = values.iter().map(|(subject, _)| review.aside_name(subject)).collect();
        let raise = Raise { list: self, upper_bounds: values, removed: &aside };
        raise::send(&self.context.redis, &[raise], pace).await?.remove(0)?;
        Ok(())
    }

    /// As [`Self::members`], but a key of another type is replaced with a list that promises nothing.
    pub async fn members_or_replace(&self, pace: Pace) -> Result<Vec<Member>> {
        if let Ok(members) = isolate_damage(self.members(pace.next_deadline()).await)? {
            return Ok(members);
        }
        let redis = &self.context.redis;
        let unlink = redis.command("UNLINK", &self.key).channel(Channel::BackgroundWrites);
        let raise = Raise { list: self, upper_bounds: &[(OTHERS, i64::MAX)], removed: &[] };
        let calls = vec![unlink, raise::call(redis, &[(0, raise)])];
        for reply in redis.run(Access::Write, calls, pace.next_deadline()).await {
            reply?;
        }
        self.members(pace.next_deadline()).await
    }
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
