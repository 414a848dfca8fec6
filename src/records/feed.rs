//! A layout's feed: the last records to change, in the order in which the journal gave them.
//!
//! A record has one position, which grows with each change. `docs/reference/storage.md` describes the keys.

use std::sync::LazyLock;

use tokio::time::Instant;

use super::journal::entry::Entry;
use super::store::keys::LayoutKeys;
use crate::calendar::Day;
use crate::deadline::Pace;
use crate::id::Id;
use crate::layouts::definition::Changes;
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::Lineage;
use crate::redis::{Access, Call, Channel, Context, Result, Script, Unreadable, parse, script};

static FEED_APPEND: LazyLock<Script> = script!("feed/append");
static FEED_READ: LazyLock<Script> = script!("feed/read");

/// A call with this many takes Redis about a millisecond. The script lists as many expired records.
const CHANGES_PER_CALL: usize = 250;

pub struct Feed<'a> {
    context: &'a Context,
    lineage: &'a Lineage,
    keys: [String; 3],
}

pub struct FeedPage {
    /// The position of the last record that was dropped, or 0.
    pub dropped_until: u64,
    /// The feed's last position, or 0.
    pub end: u64,
    pub items: Vec<FeedItem>,
}

pub struct FeedItem {
    pub record: RecordId,
    pub position: u64,
    /// Each day that has changed, with a position that the feed reached just after that.
    pub days: Vec<(Day, u64)>,
}

impl<'a> Feed<'a> {
    pub fn new(context: &'a Context, lineage: &'a Lineage) -> Self {
        let keys = LayoutKeys::new(&context.namespace, lineage.latest().name()).feed();
        Self { context, lineage, keys }
    }

    /// Returns the feed's last position, or 0 if the layout has no feed.
    pub async fn append(&self, entries: &[Entry], deadline: Instant) -> Result<u64> {
        let Some(changes) = self.lineage.latest().definition.changes else { return Ok(0) };
        let mut times_left = self.times_left(entries, deadline).await?.into_iter();
        let mut number = itoa::Buffer::new();
        let mut calls = Vec::new();
        for entries in entries.chunks(CHANGES_PER_CALL) {
            let mut call = self.append_call(changes);
            for entry in entries {
                let day = entry.day().map_or("", |day| number.format(day.number()));
                call = call.arg(entry.id.as_str()).arg(day).arg(times_left.next());
            }
            calls.push(call);
        }
        let mut end = 0;
        for reply in self.context.redis.run(Access::RepeatableWrite, calls, deadline).await {
            end = end.max(parse(reply?)?);
        }
        Ok(end)
    }

    /// Lists the records whose `ttl_seconds` are over, and returns what [`Self::append`] does.
    pub async fn append_expired(&self, pace: Pace) -> Result<u64> {
        let Some(changes) = self.lineage.latest().definition.changes else { return Ok(0) };
        let redis = &self.context.redis;
        let mut end = 0;
        loop {
            let call = self.append_call(changes);
            let new_end = redis.query(Access::RepeatableWrite, call, pace.next_deadline()).await?;
            // A call that lists fewer than it may has left none.
            if !self.has_expiries() || new_end < end + CHANGES_PER_CALL as u64 {
                return Ok(new_end);
            }
            end = new_end;
        }
    }

    /// Up to `limit` records that come after `position`.
    pub async fn read(&self, position: u64, limit: usize, deadline: Instant) -> Result<FeedPage> {
        let redis = &self.context.redis;
        let call = redis.script(&FEED_READ, &self.keys[..2]).arg(position).arg(limit);
        let (dropped_until, end, records): (_, _, Vec<(String, u64, Option<String>)>) =
            redis.query(Access::Read, call.channel(Channel::BulkReads), deadline).await?;
        let item = |(id, position, days): (_, _, Option<String>)| {
            let record = RecordId { id: Id::new(id).ok()? };
            Some(FeedItem { record, position, days: parse_days(&days.unwrap_or_default())? })
        };
        let items = records.into_iter().map(item).collect::<Option<_>>();
        Ok(FeedPage { dropped_until, end, items: items.ok_or(Unreadable::Malformed)? })
    }

    /// The call without its changes.
    fn append_call(&self, Changes { keep }: Changes) -> Call {
        let Context { redis, clock, .. } = self.context;
        let oldest_day =
            self.lineage.possible_days(clock.now()).first().map_or(0, |day| day.number());
        let keys = if self.has_expiries() { &self.keys[..] } else { &self.keys[..2] };
        redis
            .script(&FEED_APPEND, keys)
            .arg(keep)
            .arg(oldest_day)
            .channel(Channel::BackgroundWrites)
    }

    /// With `ttl_seconds`, the `PTTL` of each entry's total, and otherwise nothing.
    async fn times_left(&self, entries: &[Entry], deadline: Instant) -> Result<Vec<i64>> {
        if !self.has_expiries() {
            return Ok(Vec::new());
        }
        let Context { redis, namespace, .. } = self.context;
        // Only records with a key of their own can have `ttl_seconds`.
        let keys = LayoutKeys::new(namespace, self.lineage.latest().name());
        let ask = |entry: &Entry| redis.command("PTTL", keys.own(&entry.id).total());
        let calls = entries.iter().map(|entry| ask(entry).channel(Channel::BackgroundWrites));
        let replies = redis.run(Access::Read, calls.collect(), deadline).await;
        replies.into_iter().map(|reply| Ok(parse(reply?)?)).collect()
    }

    fn has_expiries(&self) -> bool {
        self.lineage.latest().definition.ttl_seconds.is_some()
    }
}

/// Reads `,20812:7,20813:9`.
fn parse_days(text: &str) -> Option<Vec<(Day, u64)>> {
    let parse_day = |item: &str| {
        let (day, position) = item.split_once(':')?;
        Some((Day::from_number(day.parse().ok()?), position.parse().ok()?))
    };
    text.split(',').skip(1).map(parse_day).collect()
}
