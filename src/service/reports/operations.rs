//! Gives each read across records its turn, its time and its memory.
//!
//! Only a few run at once, each with one short step at a time on its way to Redis. However many are
//! asked for, they therefore take a bounded share of Redis and of the serving thread.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::history::{BatchHistory, HistoryRequest};
use super::pages::{Listed, Page, PageRequest};
use super::top::{TopList, TopRequest};
use crate::domain::bounds::REPLY_VALUES_MAX;
use crate::domain::cells::{Element, Part};
use crate::domain::id::Id;
use crate::domain::layout::RecordId;
use crate::service::budget::{ReplyBudget, Reserved};
use crate::service::deadline::query_pace;
use crate::service::error::{Result, ServiceError};
use crate::service::layouts::PermittedLayout;
use crate::service::reply_size;
use crate::service::seal::Seal;
use crate::store::Store;
use crate::store::error::Result as StoreResult;
use crate::store::pace::Pace;
use crate::store::query_queue::QueryQueue;
use crate::store::rankings::NotKept;

pub struct ReportService {
    store: Arc<Store>,
    query_timeout: Duration,
    queue: QueryQueue,
    replies: ReplyBudget,
}

impl ReportService {
    pub(in crate::service) fn new(store: Arc<Store>, query_timeout: Duration) -> Self {
        Self { store, query_timeout, queue: QueryQueue::new(), replies: ReplyBudget::new() }
    }

    pub async fn top(
        &self,
        layout: &PermittedLayout,
        request: TopRequest,
        deadline: Instant,
    ) -> Result<TopList> {
        let (field, query) = request.resolve(layout, self.store.clock.now())?;
        let pace = query_pace(deadline, self.query_timeout);
        match self.in_turn(self.store.rankings.top(layout.lineage(), &query, pace), pace).await? {
            Ok(top) => Ok(TopList { field, top }),
            Err(NotKept(day)) => {
                let name = layout.latest().name();
                Err(ServiceError::OutsideRetention(format!("{name} does not keep {day}")))
            }
        }
    }

    pub async fn history(
        &self,
        layout: &PermittedLayout,
        request: HistoryRequest,
        deadline: Instant,
    ) -> Result<Reserved<BatchHistory>> {
        let mut history = BatchHistory::plan(layout, request, self.store.clock.now())?;
        let pace = query_pace(deadline, self.query_timeout);
        let reservation = self.replies.reserve(history.reply_bytes()?, deadline).await?;
        self.in_turn(history.read(self.store.records.grid(layout.lineage(), pace)), pace).await?;
        Ok(reservation.holding(history))
    }

    /// A layout without totals lists today's slices, which are what a read of one record gives.
    pub async fn list(
        &self,
        layout: &PermittedLayout,
        request: PageRequest,
        deadline: Instant,
    ) -> Result<Reserved<Page<Listed>>> {
        let lineage = layout.lineage();
        let latest = layout.latest();
        let seal = Seal::new(&self.store, &format!("records of {}", latest.name()));
        let start = seal.read_cursor(request.cursor.as_deref())?;
        let limit = request.limit()?.min(REPLY_VALUES_MAX / latest.value_count());
        let pace = query_pace(deadline, self.query_timeout);
        let bytes = reply_size::of_records(latest, limit, "records")?;
        let reservation = self.replies.reserve(bytes, deadline).await?;

        let zone = lineage.zone().filter(|_| latest.main_part() == Part::Slice);
        let day = zone.map(|zone| zone.day_of(self.store.clock.now()));
        let lister = self.store.records.lister(lineage, day, pace);
        let page = self.in_turn(lister.page(start, limit), pace).await?;
        let items = page.findings.into_iter().map(Listed::from).collect();
        Ok(reservation.holding(Page { items, cursor: page.next.map(|next| seal.write(&next)) }))
    }

    /// The actors who are counted in one value of a record.
    pub async fn actors(
        &self,
        layout: &PermittedLayout,
        record: &RecordId,
        element: Element,
        request: PageRequest,
        deadline: Instant,
    ) -> Result<Page<Id>> {
        layout.check_has_actors()?;
        let name = layout.latest().name();
        let seal = Seal::new(
            &self.store,
            &format!("actors of {name} {} {}", u32::from(element), record.id),
        );
        let start = seal.read_cursor(request.cursor.as_deref())?.unwrap_or_default();
        let limit = request.limit()?;

        let pace = query_pace(deadline, self.query_timeout);
        let actors = &self.store.records.actors;
        let reading = actors.members(layout.lineage(), record, element, start, limit, pace);
        let page = self.in_turn(reading, pace).await?;
        Ok(Page { items: page.actors, cursor: page.next.map(|next| seal.write(&next)) })
    }

    async fn in_turn<T>(
        &self,
        work: impl Future<Output = StoreResult<T>>,
        pace: Pace,
    ) -> Result<T> {
        let Ok(_turn) = self.queue.admit(pace.next_deadline()).await else {
            let cause = "too many reads across records are in progress";
            return Err(ServiceError::Overloaded(cause.into()));
        };
        Ok(work.await?)
    }
}
