//! A layout's feed: the last records to change, in the order in which the journal gave them.
//!
//! A record has one position, which grows with each change. `docs/storage.md` describes the keys.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::time::Instant;

use super::journal::entry::Entry;
use super::store::keys::LayoutKeys;
use crate::calendar::Day;
use crate::deadline::Pace;
use crate::id::Id;
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::Lineage;
use crate::redis::{Access, Call, Channel, Context, Result, Script, Unreadable, parse, script};

static FEED_APPEND: LazyLock<Script> = script!("feed/append");
static FEED_READ: LazyLock<Script> = script!("feed/read");

/// A call with this many takes Redis about a millisecond. The script lists as many expired records.
const CHANGES_PER_CALL: usize = 250;
/// `lua/records/memberships.lua` gives a record with many actors a second more.
const EXPIRY_GRACE: Duration = Duration::from_millis(1_001);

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
        let calls =
            entries.chunks(CHANGES_PER_CALL).filter_map(|entries| self.append_call(entries));
        let mut end = 0;
        for reply in
            self.context.redis.run(Access::RepeatableWrite, calls.collect(), deadline).await
        {
            end = end.max(parse(reply?)?);
        }
        Ok(end)
    }

    /// Lists the records whose `ttl_seconds` are over, and returns what [`Self::append`] does.
    pub async fn append_expired(&self, pace: Pace) -> Result<u64> {
        let mut end = 0;
        while let Some(call) = self.append_call(&[]) {
            let redis = &self.context.redis;
            let new_end = redis.query(Access::RepeatableWrite, call, pace.next_deadline()).await?;
            // A call that lists fewer than it may has left none.
            let has_more = self.lifetime().is_some() && new_end >= end + CHANGES_PER_CALL as u64;
            end = new_end;
            if !has_more {
                break;
            }
        }
        Ok(end)
    }

    /// Up to `limit` records that come after `position`.
    pub async fn read(&self, position: u64, limit: usize, deadline: Instant) -> Result<FeedPage> {
        let redis = &self.context.redis;
        let call = redis.script(&FEED_READ, &self.keys[..2]).arg(position).arg(limit);
        let (dropped_until, end, records): (_, _, Vec<(String, u64, Option<String>)>) =
            redis.query(Access::Read, call.channel(Channel::BulkReads), deadline).await?;
        let item = |(id, position, days): (_, _, Option<String>)| {
            let record = self.lineage.latest().record_id(Id::new(id).ok()?).ok()?;
            Some(FeedItem { record, position, days: parse_days(&days.unwrap_or_default())? })
        };
        let items = records.into_iter().map(item).collect::<Option<_>>();
        Ok(FeedPage { dropped_until, end, items: items.ok_or(Unreadable::Malformed)? })
    }

    /// `None` if the layout has no feed.
    fn append_call(&self, entries: &[Entry]) -> Option<Call> {
        let Context { redis, clock, .. } = self.context;
        let keep = self.lineage.latest().definition.changes?.keep;
        let oldest_day =
            self.lineage.possible_days(clock.now()).first().map_or(0, |day| day.number());
        let lifetime = self.lifetime().map(|time| time.as_millis().to_string());
        let keys = if lifetime.is_some() { &self.keys[..] } else { &self.keys[..2] };
        let call = redis.script(&FEED_APPEND, keys).arg(keep).arg(oldest_day);
        let mut call = call.arg(lifetime.unwrap_or_default());
        let mut number = itoa::Buffer::new();
        for entry in entries {
            let day = entry.day().map_or("", |day| number.format(day.number()));
            call = call.arg(entry.id.as_str()).arg(day);
        }
        Some(call.channel(Channel::BackgroundWrites))
    }

    /// How long a record can outlive its last write, if the layout has `ttl_seconds`.
    fn lifetime(&self) -> Option<Duration> {
        let seconds = self.lineage.latest().definition.ttl_seconds?;
        Some(Duration::from_secs(seconds.into()) + EXPIRY_GRACE)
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
