//! The calls of `lua/rankings/raise.lua`, each of which serves as many lists as fit.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::lists::{List, MEMBERS_PER_CALL, Member, OTHERS, score_of};
use crate::deadline::Pace;
use crate::redis::{
    Access, Call, CallError, Channel, Redis, Result, Script, Unreadable, parse, script,
};

static RANKING_RAISE: LazyLock<Script> = script!("rankings/raise");

/// The calls of a step share one deadline, and there can be lists of a thousand days.
const CALLS_PER_STEP: usize = 64;
/// A list takes Redis about as long as this many members.
const LIST_WEIGHT: usize = 2;

/// What one list is to be told. All the lists of one sending have the same capacity.
#[derive(Clone, Copy)]
pub struct Raise<'a> {
    pub list: &'a List<'a>,
    /// Those that are not above 0 are left out.
    pub upper_bounds: &'a [(&'a str, i64)],
    /// Members that go once the bounds are in.
    pub removed: &'a [String],
}

/// For each list, its last member if it is full. A list of another type fails alone.
pub async fn send(
    redis: &Redis,
    raises: &[Raise<'_>],
    pace: Pace,
) -> Result<Vec<Result<Option<Member>, Unreadable>>> {
    let groups = group(raises);
    let calls = groups.iter().map(|group| call(redis, group)).collect();
    let mut lasts: Vec<_> = raises.iter().map(|_| Ok(None)).collect();
    for (group, reply) in groups.iter().zip(run(redis, calls, pace).await) {
        let replies: Vec<Option<Vec<(String, f64)>>> = parse(reply?)?;
        for (&(position, _), reply) in group.iter().zip(replies) {
            let last = reply.map(|mut last| last.pop().map(Member::from));
            lasts[position] = last.ok_or(Unreadable::Malformed);
        }
    }
    Ok(lasts)
}

/// Sends calls that change lists, a few at a time.
pub async fn run(
    redis: &Redis,
    calls: Vec<Call>,
    pace: Pace,
) -> Vec<Result<redis::Value, CallError>> {
    let mut replies = Vec::with_capacity(calls.len());
    let mut calls = calls.into_iter();
    while calls.len() > 0 {
        let step = calls.by_ref().take(CALLS_PER_STEP).collect();
        replies.extend(redis.run(Access::RepeatableWrite, step, pace.next_deadline()).await);
    }
    replies
}

/// Cuts the long raises into pieces, and gathers the pieces of each call. A piece has the position
/// of its raise.
fn group<'a>(raises: &[Raise<'a>]) -> Vec<Vec<(usize, Raise<'a>)>> {
    let mut groups: Vec<Vec<_>> = Vec::new();
    // For each slot, its last group and that one's weight.
    let mut open = BTreeMap::new();
    for (position, raise) in raises.iter().enumerate() {
        for upper_bounds in raise.upper_bounds.chunks(MEMBERS_PER_CALL) {
            let piece_weight = LIST_WEIGHT + upper_bounds.len();
            let (number, weight) = open.entry(raise.list.slot()).or_insert((0, MEMBERS_PER_CALL));
            if *weight + piece_weight > MEMBERS_PER_CALL {
                (*number, *weight) = (groups.len(), 0);
                groups.push(Vec::new());
            }
            *weight += piece_weight;
            groups[*number].push((position, Raise { upper_bounds, ..*raise }));
        }
    }
    groups
}

pub(super) fn call(redis: &Redis, group: &[(usize, Raise)]) -> Call {
    let keys: Vec<_> = group.iter().map(|(_, raise)| raise.list.key()).collect();
    let mut call = redis.script(&RANKING_RAISE, &keys).arg(group[0].1.list.capacity).arg(OTHERS);
    let mut number = itoa::Buffer::new();
    for (_, Raise { list, upper_bounds, removed }) in group {
        let positive = upper_bounds.iter().filter(|(_, upper_bound)| *upper_bound > 0);
        call = call.arg(list.expires_at.map_or("", |time| number.format(time)));
        call = call.unrolled(removed).arg(positive.clone().count());
        for &(name, upper_bound) in positive {
            call = call.arg(score_of(upper_bound)).arg(name);
        }
    }
    call.channel(Channel::BackgroundWrites)
}
