//! Follows a layout's feed of changes: checks the cursor, waits, and reads the records as they are now.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::reports::PageRequest;
use super::{RecordService, reply_size};
use crate::bounds::{
    FEED_READERS_MAX, FEED_WAIT_SECONDS_MAX, QUERIES_RUNNING_MAX, REGISTRY_LAG_MAX,
    REPLY_VALUES_MAX,
};
use crate::budget::Budget;
use crate::calendar::Day;
use crate::deadline::Pace;
use crate::http::{Budgeted, Code, Problem, Result, Seal, Waited, within};
use crate::id::Id;
use crate::layouts::cells::Part;
use crate::layouts::lineage::{FeedStart, Retention};
use crate::layouts::permitted::PermittedLayout;
use crate::records::feed::{Feed, FeedItem, FeedPage};
use crate::records::journal::Need;
use crate::records::store::reader::Record;
use crate::redis::StoreError;

/// A day in a reply, with its quotes and its comma, and as the feed holds it.
const DAY_BYTES: usize = 32;

const TOO_OLD: &str = "more records have changed since this cursor than the feed keeps";
const REPLACED: &str =
    "changes since this cursor may be lost, as when a Redis primary has restarted or failed over";
const INTERRUPTED: &str = "the layout has been without its feed since this cursor";

pub struct ChangesRequest {
    pub page: PageRequest,
    pub wait_seconds: Option<i64>,
}

pub struct ChangePage {
    pub changes: Vec<ChangedRecord>,
    pub cursor: String,
}

pub struct ChangedRecord {
    pub id: Id,
    pub record: Result<Record>,
    pub days: Vec<Day>,
}

/// The requests that follow any feed. One that waits holds no connection to Redis.
pub struct Followers {
    admitted: Budget,
    reading: Budget,
    is_closed: watch::Sender<bool>,
}

impl Followers {
    pub fn new() -> Self {
        Self {
            admitted: Budget::new(FEED_READERS_MAX),
            reading: Budget::new(QUERIES_RUNNING_MAX),
            is_closed: watch::Sender::new(false),
        }
    }

    /// Ends every wait, since the process is about to stop.
    pub fn close(&self) {
        self.is_closed.send_replace(true);
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Cursor {
    /// The fingerprint of the version that added the feed.
    feed: u32,
    epoch: String,
    position: u64,
    /// Where the feed ended when the reader had last seen all of it. A record moves to the end with
    /// each change, so an unread day of it can lie before `position`.
    caught_up_at: u64,
}

/// One request.
struct Follower<'a> {
    service: &'a RecordService,
    layout: &'a PermittedLayout,
    start: FeedStart,
    seal: Seal,
    limit: usize,
    waited: Duration,
}

impl RecordService {
    pub async fn changes(
        &self,
        layout: &PermittedLayout,
        request: ChangesRequest,
    ) -> Result<(Budgeted<ChangePage>, Waited)> {
        let latest = layout.latest();
        let name = latest.name();
        let start = layout.lineage().feed_start().ok_or_else(|| {
            Problem::invalid(format!(
                "{name} has no feed: give it `changes = {{ keep = 1_000_000 }}` in a new version"
            ))
        })?;
        let seal = Seal::new(&self.store.context.namespace, &format!("changes of {name}"));
        let cursor = seal.read_cursor(request.page.cursor.as_deref())?;
        let limit = request.page.limit()?.min(REPLY_VALUES_MAX / latest.value_count());
        let wait = request.wait_seconds.unwrap_or(0);
        let wait = Duration::from_secs(within("wait", wait, 0..=FEED_WAIT_SECONDS_MAX.into())?);

        let Some(_place) = self.followers.admitted.try_take(1) else {
            let cause = format!("{FEED_READERS_MAX} requests are following feeds already");
            return Err(Code::Overloaded.because(cause));
        };
        let waited = Duration::ZERO;
        let mut follower = Follower { service: self, layout, start, seal, limit, waited };
        let page = match cursor {
            Some(cursor) => follower.follow(&cursor, wait).await?,
            None => follower.begin().await?,
        };
        Ok((page, Waited(follower.waited)))
    }
}

impl Follower<'_> {
    /// Gives no changes, and a cursor for now.
    async fn begin(&self) -> Result<Budgeted<ChangePage>> {
        let RecordService { journal, store, timeouts, .. } = self.service;
        store.context.clock.wait_until(self.start.at, REGISTRY_LAG_MAX).await;

        let pace = timeouts.query_pace();
        loop {
            let state =
                journal.catch_up(self.name(), Need::OwnWrites, pace.next_deadline()).await?;
            let FeedPage { end, .. } = self.feed().read(0, 0, pace.next_deadline()).await?;
            if journal.confirm(self.name(), &state, pace.next_deadline()).await? {
                let feed = self.start.fingerprint;
                let cursor = Cursor { feed, epoch: state.epoch, position: end, caught_up_at: end };
                return Ok(Budgeted::small(self.page(Vec::new(), &cursor)));
            }
        }
    }

    async fn follow(&mut self, cursor: &Cursor, wait: Duration) -> Result<Budgeted<ChangePage>> {
        let RecordService { journal, followers, timeouts, .. } = self.service;
        if cursor.feed != self.start.fingerprint {
            return Err(expired(INTERRUPTED));
        }
        let wait_end = Instant::now() + wait;
        let mut is_closed = followers.is_closed.subscribe();
        loop {
            // What is in the feed is worth reading even while the journal is behind.
            if let Some(page) = self.read(cursor, timeouts.query_pace()).await? {
                return Ok(page);
            }
            let is_last_try = Instant::now() >= wait_end || *is_closed.borrow();
            let need = if wait.is_zero() { Need::OwnWrites } else { Need::Nothing };
            let pace = timeouts.query_pace();
            let state = journal.catch_up(self.name(), need, pace.next_deadline()).await?;
            if is_last_try {
                let page = self.read(cursor, pace).await?;
                return Ok(page.unwrap_or_else(|| Budgeted::small(self.page(Vec::new(), cursor))));
            }
            let wait_start = Instant::now();
            tokio::select! {
                () = journal.feed_grows(self.name(), &state, cursor.position) => {}
                () = sleep_until(wait_end) => {}
                _ = is_closed.wait_for(|&is_closed| is_closed) => {}
            }
            self.waited += wait_start.elapsed();
        }
    }

    /// `None` if the feed has nothing after the cursor.
    async fn read(&self, cursor: &Cursor, pace: Pace) -> Result<Option<Budgeted<ChangePage>>> {
        let RecordService { journal, followers, report_replies, .. } = self.service;
        let _turn = timeout_at(pace.next_deadline(), followers.reading.take(1))
            .await
            .map_err(|_| Code::Overloaded.because("too many feeds are being read"))?;

        let feed = self.feed().read(cursor.position, self.limit, pace.next_deadline()).await?;
        // The feed is read first, so that a failover just before that is noticed.
        if !journal.is_in_epoch(self.name(), &cursor.epoch, pace).await?
            || cursor.position > feed.end
        {
            return Err(expired(REPLACED));
        }
        if cursor.position < feed.dropped_until {
            return Err(expired(TOO_OLD));
        }
        let Some(&FeedItem { position, .. }) = feed.items.last() else { return Ok(None) };
        let caught_up_at = if position == feed.end { position } else { cursor.caught_up_at };
        let room =
            report_replies.reserve(self.reply_bytes(&feed.items)?, pace.next_deadline()).await?;
        let changes = self.read_records(feed.items, cursor.caught_up_at, pace).await?;
        let next = Cursor { position, caught_up_at, ..cursor.clone() };
        Ok(Some(room.holding(self.page(changes, &next))))
    }

    /// A layout without totals gives today's slices, as a read of one record does.
    async fn read_records(
        &self,
        items: Vec<FeedItem>,
        days_after: u64,
        pace: Pace,
    ) -> Result<Vec<ChangedRecord>> {
        let records: Vec<_> = items.iter().map(|item| item.record.clone()).collect();
        let mut grid = self.service.store.primary_grid(self.layout.lineage(), pace);
        let mut day = None;
        if self.layout.latest().main_part() == Part::Slice {
            grid.ask_time(&records).await?;
            day = grid.today();
        }
        let mut cells = Vec::with_capacity(records.len());
        grid.read(&records, &[day], |cell| cells.push(cell.values)).await?;

        let mut changes = Vec::with_capacity(records.len());
        for (FeedItem { record, days, .. }, values) in items.into_iter().zip(cells) {
            let is_news = |&(day, position): &(Day, u64)| {
                position > days_after && grid.retention(day) != Retention::Gone
            };
            let mut days: Vec<_> = days.into_iter().filter(is_news).map(|(day, _)| day).collect();
            days.sort_unstable();
            let found = values.map(|values| Record {
                exists: values.is_some(),
                values: values.unwrap_or_else(|| grid.zeros()),
            });
            let found = found.map_err(|cause| StoreError::Unreadable(cause).into());
            changes.push(ChangedRecord { id: record.id, record: found, days });
        }
        Ok(changes)
    }

    fn reply_bytes(&self, items: &[FeedItem]) -> Result<usize> {
        let days: usize = items.iter().map(|item| item.days.len()).sum();
        Ok(reply_size::of_records(self.layout.latest(), items.len(), "changes")? + days * DAY_BYTES)
    }

    fn page(&self, changes: Vec<ChangedRecord>, next: &Cursor) -> ChangePage {
        ChangePage { changes, cursor: self.seal.write(next) }
    }

    fn feed(&self) -> Feed<'_> {
        Feed::new(&self.service.store.context, self.layout.lineage())
    }

    fn name(&self) -> &str {
        self.layout.latest().name()
    }
}

fn expired(cause: &str) -> Problem {
    Code::CursorExpired.because(format!("{cause}: take a new one, copy every record, and follow"))
}
