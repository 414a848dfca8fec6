//! Checks a request about records, and bounds its time and memory. This file reads, writes and deletes
//! records, one or many.
//!
//! | File | Job |
//! |---|---|
//! | `reads`, `updates`, `masks` | What a request may select, change and check |
//! | `reports`, `history` | Reads across records |
//! | `parents` | Reads and changes a record's parents |
//! | `changes` | Follows a layout's feed |
//! | `reply_size` | Estimates a reply's memory |

pub mod changes;
pub mod history;
pub mod masks;
mod parents;
pub mod reads;
mod reply_size;
pub mod reports;
pub mod updates;

use std::slice;
use std::sync::Arc;

use tokio::time::{Instant, sleep};

use self::changes::Followers;
use self::reads::{BatchRead, DayRange, DayValues, FieldReading, FieldSelection, History};
use self::updates::Patch;
use super::journal::Journal;
use super::store::Records;
use super::store::deleter::Deletion;
use super::store::expiry::SCHEDULE_POLL;
use super::store::reader::Record;
use super::update::{Action, Change, Receipt, Update, Write, WriteResult};
use crate::bounds::BATCH_VALUES_MAX;
use crate::budget::QueryQueue;
use crate::deadline::Timeouts;
use crate::http::audit::AuditEntry;
use crate::http::{
    Batch, Budgeted, CallerKey, KeyLifetime, Problem, REPLY_BYTES_PER_VALUE, ReplyBudget, Result,
};
use crate::id::Id;
use crate::layouts::cells::Element;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::permitted::PermittedLayout;
use crate::tokens::Scope;

pub struct RecordService {
    store: Arc<Records>,
    pub journal: Arc<Journal>,
    timeouts: Timeouts,
    /// How long an idempotency key is remembered, unless its request says.
    idempotency_seconds: u32,
    read_replies: ReplyBudget,
    write_replies: ReplyBudget,
    report_replies: ReplyBudget,
    reports: QueryQueue,
    pub followers: Followers,
}

impl RecordService {
    pub fn new(
        store: Arc<Records>,
        journal: Arc<Journal>,
        timeouts: Timeouts,
        idempotency_seconds: u32,
    ) -> Self {
        Self {
            store,
            journal,
            timeouts,
            idempotency_seconds,
            read_replies: ReplyBudget::new(),
            write_replies: ReplyBudget::new(),
            report_replies: ReplyBudget::new(),
            reports: QueryQueue::new(),
            followers: Followers::new(),
        }
    }

    /// Sends what Redis has yet to be told, as the process ends.
    pub async fn flush(&self, deadline: Instant) {
        let (drained, ..) = tokio::join!(
            self.journal.flush_before_exit(),
            self.store.capped.flush(deadline),
            self.store.expiry.flush(deadline)
        );
        if let Err(error) = drained {
            tracing::warn!(cause = error.in_full(), "the last writes wait in the journal");
        }
    }

    /// Removes expired records that have many actors, for as long as the process lives.
    pub async fn keep_expiring(self: Arc<Self>) {
        loop {
            sleep(SCHEDULE_POLL).await;
            if let Ok(catalog) = self.store.registry.catalog() {
                self.store.expiry.remove_due(&catalog, self.timeouts.deadline()).await;
            }
        }
    }

    pub async fn read(&self, layout: &PermittedLayout, record: &RecordId) -> Result<Record> {
        let ids = slice::from_ref(record);
        let mut records =
            self.store.reader.read(layout.lineage(), ids, self.timeouts.deadline()).await?;
        Ok(records.swap_remove(0)?)
    }

    pub async fn read_field(
        &self,
        layout: &PermittedLayout,
        record: &RecordId,
        selection: FieldSelection,
    ) -> Result<FieldReading> {
        let record = self.read(layout, record).await?;
        selection.read(&record.values)
    }

    /// The record, and whether the actor is counted in one of its values.
    pub async fn read_actor(
        &self,
        layout: &PermittedLayout,
        record: &RecordId,
        element: Element,
        actor: &Id,
    ) -> Result<(Record, bool)> {
        layout.check_counts_actors(element)?;
        let (ids, deadline) = (slice::from_ref(record), self.timeouts.deadline());
        let memberships = self.store.actors.memberships(layout.lineage(), ids, actor, deadline);
        let (found, memberships) = tokio::join!(self.read(layout, record), memberships);
        Ok((found?, memberships?.swap_remove(0)?.contains(&element)))
    }

    /// Returns the records in the order of `ids`.
    pub async fn read_batch(
        &self,
        layout: &PermittedLayout,
        ids: Batch<Id>,
        actor: Option<&Id>,
    ) -> Result<Budgeted<Vec<BatchRead>>> {
        if actor.is_some() {
            layout.caller.authorize_scope(Scope::Read, "`actor`")?;
        }
        let deadline = self.timeouts.deadline();
        let lineage = layout.lineage();
        let ids = layout.record_ids(ids)?;
        let bytes = reply_size::of_records(layout.latest(), ids.len(), "ids")?;
        let room = self.read_replies.reserve(bytes, deadline).await?;

        let records = self.store.reader.read(lineage, &ids, deadline).await?;
        let memberships = match actor {
            Some(actor) => self.store.actors.memberships(lineage, &ids, actor, deadline).await?,
            None => Vec::new(),
        };

        let mut reads = Vec::with_capacity(ids.len());
        for (RecordId { id }, record) in ids.into_iter().zip(records) {
            reads.push(BatchRead { id, record: record.map_err(Into::into), acted: None });
        }
        for (read, memberships) in reads.iter_mut().zip(memberships) {
            read.add_memberships(memberships.map_err(Into::into));
        }
        Ok(room.holding(reads))
    }

    pub async fn history(
        &self,
        layout: &PermittedLayout,
        record: &RecordId,
        range: DayRange,
    ) -> Result<Budgeted<History>> {
        let deadline = self.timeouts.deadline();
        let lineage = layout.lineage();
        let zone = lineage.zone().cloned().unwrap_or_default();
        let reader = &self.store.reader;
        let now = reader.time(lineage, record, deadline).await?;
        let days = range.days(zone.day_of(now.time))?;
        let bytes = reply_size::of_records(layout.latest(), days.len(), "days")?;
        let room = self.read_replies.reserve(bytes, deadline).await?;

        let slices = reader.history(lineage, record, &days, now, deadline).await?;
        let days = days.into_iter().zip(slices).map(|(day, values)| DayValues { day, values });
        Ok(room.holding(History { zone, days: days.collect() }))
    }

    /// A write to a mask is logged.
    pub async fn write(
        &self,
        layout: &PermittedLayout,
        record: RecordId,
        update: Update,
        key: Option<CallerKey>,
    ) -> Result<Receipt> {
        let idempotency_key = key.map(|key| key.stored(self.idempotency_seconds));
        let latest = layout.latest();
        let entry = latest.definition.mask.then(|| {
            let entry =
                AuditEntry::of_record("mask_write", &layout.caller, latest.name(), &record.id);
            Box::new(entry.with_detail(describe_flags(latest, &update)))
        });
        let joined = update.actor.is_some().then(|| record.id.clone());
        let write = Write { record, update, idempotency_key };
        let deadline = self.timeouts.deadline();
        self.catch_up_before_sets(layout, slice::from_ref(&write), deadline).await?;
        let result = self.store.writer.apply(layout.lineage(), write, deadline).await;
        if let Some(id) = joined {
            self.store.expiry.note(latest, &id);
        }
        let result = result.map_err(Into::into);
        if let Some(entry) = entry {
            entry.finish_if(&result, |receipt| {
                matches!(receipt.result, WriteResult::Applied(_)) && !receipt.replayed
            });
        }
        result
    }

    /// Returns a result for each item, in order. An item that is invalid fails alone, and so does
    /// one that the protocol could not parse, which it passes in as an error to keep its position.
    pub async fn write_batch(
        &self,
        layout: &PermittedLayout,
        items: Batch<Result<BatchWrite>>,
        batch_key: Option<CallerKey>,
        lifetime: KeyLifetime,
    ) -> Result<Budgeted<Vec<Result<BatchReceipt>>>> {
        let deadline = self.timeouts.deadline();
        let items = items.into_items();
        let record_bytes = reply_size::of_records(layout.latest(), items.len(), "updates")?;
        let outcome_bytes = count_values(&items)? * REPLY_BYTES_PER_VALUE;
        let room = self.write_replies.reserve(record_bytes + outcome_bytes, deadline).await?;

        let mut ids = Vec::with_capacity(items.len());
        let mut writes = Vec::with_capacity(items.len());
        for (position, item) in items.into_iter().enumerate() {
            let covering_key = batch_key.as_ref().map(|key| key.for_item(position));
            match item.and_then(|item| self.resolve_item(layout, item, covering_key, lifetime)) {
                Ok(write) => {
                    ids.push(Ok(write.record.id.clone()));
                    writes.push(write);
                }
                Err(error) => ids.push(Err(error)),
            }
        }

        self.catch_up_before_sets(layout, &writes, deadline).await?;
        let receipts = self.store.writer.apply_all(layout.lineage(), writes, deadline).await?;
        let mut receipts = receipts.into_iter();
        let mut results = Vec::with_capacity(ids.len());
        for id in ids {
            match id {
                Ok(id) => {
                    let receipt = receipts.next().expect("each write has a result");
                    results.push(Ok(BatchReceipt { id, receipt: receipt.map_err(Into::into) }));
                }
                Err(error) => results.push(Err(error)),
            }
        }
        Ok(room.holding(results))
    }

    /// Deletes the record with all that is its own.
    pub async fn delete(
        &self,
        layout: &PermittedLayout,
        record: &RecordId,
        key: Option<CallerKey>,
    ) -> Result<Deletion> {
        let key = key.map(|key| key.stored(self.idempotency_seconds));
        let entry =
            AuditEntry::of_record("delete", &layout.caller, layout.latest().name(), &record.id);
        let deadline = self.timeouts.deadline();
        // Without this, a child that has just gone still counts. A delete must work on a full Redis
        // too, where nothing is drained.
        let halfway = deadline - deadline.saturating_duration_since(Instant::now()) / 2;
        let _ = self.journal.catch_up_parent(layout.latest(), |_| true, halfway).await;
        let result = self.store.deleter.delete(layout.lineage(), record, key, deadline).await;
        let result = result.map_err(Into::into);
        entry.finish_if(&result, |deletion| matches!(deletion, Deletion::Done { replayed: false }));
        let is_gone = match result {
            Ok(Deletion::Done { replayed: false }) => true,
            // The first try may have ended before this step, or the record may be back.
            Ok(Deletion::Done { replayed: true }) => {
                self.read(layout, record).await.is_ok_and(|record| !record.exists)
            }
            _ => false,
        };
        if is_gone {
            self.store.capped.remove(layout.lineage().latest(), &record.id, deadline).await;
        }
        result
    }

    fn resolve_item(
        &self,
        layout: &PermittedLayout,
        item: BatchWrite,
        covering_key: Option<CallerKey>,
        lifetime: KeyLifetime,
    ) -> Result<Write> {
        let key = match &item.idempotency_key {
            Some(key) => Some(CallerKey::new(key.as_bytes(), lifetime)?),
            None => covering_key,
        };
        let idempotency_key = key.map(|key| key.stored(self.idempotency_seconds));
        let record = layout.record_id(item.id)?;
        let update = updates::patch(layout, item.patch)?;
        Ok(Write { record, update, idempotency_key })
    }
}

pub struct BatchWrite {
    pub id: Id,
    pub patch: Patch,
    /// Takes the place of any key that covers the whole batch.
    pub idempotency_key: Option<String>,
}

/// What became of a valid item.
pub struct BatchReceipt {
    pub id: Id,
    pub receipt: Result<Receipt>,
}

/// Returns how many values the batch changes and expects, unless they are too many.
fn count_values(items: &[Result<BatchWrite>]) -> Result<usize> {
    let count = items.iter().flatten().map(|item| item.patch.value_count()).sum();
    if count > BATCH_VALUES_MAX {
        return Err(Problem::invalid(format!(
            "a batch changes and expects at most {BATCH_VALUES_MAX} values, not {count}"
        )));
    }
    Ok(count)
}

/// What an update of a mask does, such as `grant read, revoke write`.
fn describe_flags(layout: &Layout, update: &Update) -> String {
    let mut steps = Vec::new();
    if update.replace {
        steps.push("revoke all".to_owned());
    }
    for Change { element, action } in &update.changes {
        let verb = if *action == Action::Set(0) { "revoke" } else { "grant" };
        steps.extend(layout.numbered(element.field).map(|flag| format!("{verb} {}", flag.name)));
    }
    steps.join(", ")
}
