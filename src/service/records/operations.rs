//! Reads, writes and deletes records, one or many.

use std::slice;
use std::sync::Arc;

use tokio::time::Instant;

use super::idempotency::CallerKey;
use super::reads::{BatchRead, DayRange, DayValues, FieldReading, FieldSelection, History};
use super::updates;
use super::writes::{self, BatchReceipt, BatchWrite};
use crate::domain::id::Id;
use crate::domain::layout::RecordId;
use crate::domain::receipt::{Receipt, WriteResult};
use crate::domain::update::{Update, Write};
use crate::service::access::Caller;
use crate::service::audit::AuditEntry;
use crate::service::budget::{ReplyBudget, Reserved};
use crate::service::error::Result;
use crate::service::layouts::PermittedLayout;
use crate::service::reply_size;
use crate::service::validate::Batch;
use crate::store::Store;
use crate::store::records::{Deletion, Record};

#[derive(Clone)]
pub struct RecordService {
    store: Arc<Store>,
    idempotency_seconds: u32,
    read_replies: ReplyBudget,
    write_replies: ReplyBudget,
}

impl RecordService {
    pub(in crate::service) fn new(store: Arc<Store>, idempotency_seconds: u32) -> Self {
        Self {
            store,
            idempotency_seconds,
            read_replies: ReplyBudget::new(),
            write_replies: ReplyBudget::new(),
        }
    }

    pub async fn read(
        &self,
        layout: &PermittedLayout,
        record: &RecordId,
        deadline: Instant,
    ) -> Result<Record> {
        let ids = slice::from_ref(record);
        let mut records = self.store.records.reader.read(layout.lineage(), ids, deadline).await?;
        Ok(records.swap_remove(0)?)
    }

    pub async fn read_field(
        &self,
        layout: &PermittedLayout,
        record: &RecordId,
        selection: FieldSelection,
        deadline: Instant,
    ) -> Result<FieldReading> {
        let record = self.read(layout, record, deadline).await?;
        selection.read(&record.values)
    }

    /// Returns the records in the order of `ids`.
    pub async fn read_batch(
        &self,
        layout: &PermittedLayout,
        ids: Batch<Id>,
        actor: Option<&Id>,
        deadline: Instant,
    ) -> Result<Reserved<Vec<BatchRead>>> {
        let lineage = layout.lineage();
        let ids = layout.record_ids(ids)?;
        let bytes = reply_size::of_records(layout.latest(), ids.len(), "ids")?;
        let reservation = self.read_replies.reserve(bytes, deadline).await?;

        let records = self.store.records.reader.read(lineage, &ids, deadline).await?;
        let memberships = match actor {
            Some(actor) => {
                self.store.records.actors.memberships(lineage, &ids, actor, deadline).await?
            }
            None => Vec::new(),
        };

        let mut reads = Vec::with_capacity(ids.len());
        for (RecordId { id }, record) in ids.into_iter().zip(records) {
            reads.push(BatchRead { id, record: record.map_err(Into::into), acted: None });
        }
        for (read, memberships) in reads.iter_mut().zip(memberships) {
            read.add_memberships(memberships.map_err(Into::into));
        }
        Ok(reservation.holding(reads))
    }

    pub async fn history(
        &self,
        layout: &PermittedLayout,
        record: &RecordId,
        range: DayRange,
        deadline: Instant,
    ) -> Result<Reserved<History>> {
        let lineage = layout.lineage();
        let zone = lineage.zone().cloned().unwrap_or_default();
        let reader = &self.store.records.reader;
        let now = reader.time(lineage, record, deadline).await?;
        let days = range.days(zone.day_of(now.time))?;
        let bytes = reply_size::of_records(layout.latest(), days.len(), "days")?;
        let reservation = self.read_replies.reserve(bytes, deadline).await?;

        let slices = reader.history(lineage, record, &days, now, deadline).await?;
        let days = days.into_iter().zip(slices).map(|(day, values)| DayValues { day, values });
        Ok(reservation.holding(History { zone, days: days.collect() }))
    }

    /// A write to a mask is logged.
    pub async fn write(
        &self,
        caller: &Caller,
        layout: &PermittedLayout,
        record: RecordId,
        update: Update,
        key: Option<CallerKey<'_>>,
        deadline: Instant,
    ) -> Result<Receipt> {
        let idempotency_key = key.map(|key| key.stored(self.idempotency_seconds));
        let latest = layout.latest();
        let entry = latest.definition.mask.then(|| {
            let entry = AuditEntry::of_record("mask_write", caller, latest.name(), &record.id);
            Box::new(entry.with_detail(writes::describe_flags(latest, &update)))
        });
        let write = Write { record, update, idempotency_key };
        let result = self.store.records.writer.apply(layout.lineage(), write, deadline).await;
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
        batch_key: Option<CallerKey<'_>>,
        deadline: Instant,
    ) -> Result<Reserved<Vec<Result<BatchReceipt>>>> {
        let items = items.into_items();
        let record_bytes = reply_size::of_records(layout.latest(), items.len(), "updates")?;
        let outcome_bytes = reply_size::of_values(writes::count_values(&items)?);
        let reservation =
            self.write_replies.reserve(record_bytes + outcome_bytes, deadline).await?;

        let mut ids = Vec::with_capacity(items.len());
        let mut writes = Vec::with_capacity(items.len());
        for (position, item) in items.into_iter().enumerate() {
            match item.and_then(|item| self.resolve_item(layout, item, batch_key, position)) {
                Ok(write) => {
                    ids.push(Ok(write.record.id.clone()));
                    writes.push(write);
                }
                Err(error) => ids.push(Err(error)),
            }
        }

        let receipts =
            self.store.records.writer.apply_all(layout.lineage(), writes, deadline).await?;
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
        Ok(reservation.holding(results))
    }

    /// Deletes the record with its day slices and actors.
    pub async fn delete(
        &self,
        caller: &Caller,
        layout: &PermittedLayout,
        record: &RecordId,
        key: Option<CallerKey<'_>>,
        deadline: Instant,
    ) -> Result<Deletion> {
        let key = key.map(|key| key.stored(self.idempotency_seconds));
        let entry = AuditEntry::of_record("delete", caller, layout.latest().name(), &record.id);
        let result =
            self.store.records.deleter.delete(layout.lineage(), record, key, deadline).await;
        let result = result.map_err(Into::into);
        entry.finish_if(&result, |deletion| matches!(deletion, Deletion::Done { replayed: false }));
        result
    }

    fn resolve_item(
        &self,
        layout: &PermittedLayout,
        item: BatchWrite,
        batch_key: Option<CallerKey>,
        position: usize,
    ) -> Result<Write> {
        let seconds = self.idempotency_seconds;
        let idempotency_key = match &item.idempotency_key {
            Some(key) => Some(CallerKey::new(key.as_bytes())?.stored(seconds)),
            None => batch_key.map(|key| key.stored_for_item(position, seconds)),
        };
        let record = layout.record_id(item.id)?;
        let update = updates::patch(layout, item.patch)?;
        Ok(Write { record, update, idempotency_key })
    }
}
