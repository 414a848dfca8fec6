//! Adds the shares in a journal's batches to the parents, exactly once.
//!
//! A batch is given out until it is finished, so its shares can be delivered again and again. Each
//! write therefore leaves a receipt in its parent's slot, and does nothing if the receipt is there.
//! The receipts stay for as long as the batch does, and then until no write for it can be in time.
//!
//! `amounts` works out what each parent gets, and `planner` turns that into writes.

mod amounts;
mod planner;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;

use self::amounts::Amount;
use self::planner::Planner;
use super::journal::share::Share;
use super::store::fence::MOVED;
use super::store::keys::LayoutKeys;
use super::store::{Records, children, placement, report};
use super::update::{Delivery, WriteResult};
use crate::deadline::Pace;
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::Lineage;
use crate::layouts::registry::catalog::Catalog;
use crate::redis::{
    Access, Channel, Context, Primaries, Result, StoreError, Unreadable, isolate_damage,
};

/// From the taking of a batch. This also allows for a parent's server whose clock is ahead.
const IN_TIME: Duration = Duration::from_secs(30);
/// From the end of a batch. The rest allows for instances that read the clock differently.
const RECEIPTS_KEPT: Duration = Duration::from_secs(40);

/// Parents are all active, so their days' buckets are full, and this many take Redis a millisecond.
const WRITES_PER_CALL: usize = 40;

const DAY_ENDED: StoreError = StoreError::Unavailable("a parent's oldest day ended during a write");

pub struct Deliveries<'a> {
    records: &'a Records,
    /// As they were before any batch was taken.
    primaries: &'a Primaries,
    /// The keys of the receipts for the batches that were delivered last.
    receipts: BTreeSet<String>,
    pace: Pace,
}

impl<'a> Deliveries<'a> {
    pub fn new(records: &'a Records, primaries: &'a Primaries, pace: Pace) -> Self {
        Self { records, primaries, receipts: BTreeSet::new(), pace }
    }

    /// Returns once every parent has its shares, but for those that are damaged or have gone.
    /// `taken_at` and `earlier` are from before their batches were taken.
    pub async fn deliver(
        &mut self,
        child: &Lineage,
        shares: &[Share<'_>],
        taken_at: Timestamp,
        earlier: &Catalog,
    ) -> Result<()> {
        if shares.is_empty() {
            return Ok(());
        }
        let catalog = self.records.registry.catalog()?;
        // Another drain may have finished the batches since, and left its receipts in the old slots.
        let has_moved = |now: &Arc<Lineage>| {
            earlier.get(now.latest().name()).is_some_and(|it| !it.is_placed_as(now))
        };
        if catalog.lineages().any(has_moved) {
            return Err(MOVED);
        }
        let in_time_until = taken_at + IN_TIME;
        let counts = amounts::of_children(shares);
        let (gains, losses) = counts.into_iter().partition::<Vec<_>, _>(|it| it.amount > 0);

        self.outlast_failover().await?;
        // A parent cannot be deleted while it has children, and so not between these steps.
        self.count_children(&catalog, &gains, in_time_until).await?;
        let values = amounts::of_values(child, shares, &catalog);
        self.add_values(&catalog, &values, in_time_until).await?;
        self.count_children(&catalog, &losses, in_time_until).await?;
        self.outlast_failover().await
    }

    /// Comes once the batches that were delivered last have been removed from their journals.
    pub async fn release_receipts(&mut self) -> Result<()> {
        if self.receipts.is_empty() {
            return Ok(());
        }
        self.outlast_failover().await?;
        let Context { redis, clock, .. } = &self.records.context;
        let expires_at = (clock.now() + RECEIPTS_KEPT).as_second();
        let release = |key: String| {
            let call = redis.command("SET", &key).arg("").arg("EXAT").arg(expires_at);
            call.channel(Channel::BackgroundWrites)
        };
        let calls = std::mem::take(&mut self.receipts).into_iter().map(release).collect();
        for reply in redis.run(Access::RepeatableWrite, calls, self.pace.next_deadline()).await {
            reply?;
        }
        Ok(())
    }

    /// A shard can lose its last writes alone. If those were a batch's seal, its shares or its
    /// removal, and the next step had been taken on another shard, a parent would stay wrong.
    async fn outlast_failover(&self) -> Result<()> {
        let redis = &self.records.context.redis;
        if redis.is_cluster() {
            redis.await_replicas(self.primaries, self.pace.next_deadline()).await?;
        }
        Ok(())
    }

    async fn add_values(
        &mut self,
        catalog: &Catalog,
        amounts: &[Amount<'_>],
        in_time_until: Timestamp,
    ) -> Result<()> {
        let Records { context, writer, .. } = self.records;
        let mut calls = Vec::new();
        for (parent, batch, amounts) in amounts::by_delivery(amounts, catalog) {
            let delivery = Delivery { batch, in_time_until };
            let planner = Planner { parent, delivery, now: context.clock.now() };
            let by_record = amounts.chunk_by(|a, b| a.id == b.id);
            let mut writes: Vec<_> =
                by_record.flat_map(|amounts| planner.writes(amounts)).collect();
            self.note_receipts(parent, batch, amounts);
            // A link can be older than its parent's move to dense ids.
            for unfit in
                amounts.iter().filter(|it| parent.latest().record_id(it.id.clone()).is_err())
            {
                report::unreadable(
                    parent,
                    &RecordId { id: unfit.id.clone() },
                    &Unreadable::Malformed,
                );
            }
            // They can apply in any order, so all the calls go at once.
            while !writes.is_empty() {
                let call = writes.split_off(writes.len().saturating_sub(WRITES_PER_CALL));
                calls.push(writer.apply_admitted(parent, call, self.pace.next_deadline()));
            }
        }
        let mut outcome = Ok(());
        for result in join_all(calls).await.into_iter().flatten() {
            // The writer has reported any damage.
            match isolate_damage(result.map(|receipt| receipt.result)) {
                Ok(Ok(WriteResult::Applied(applied))) => {
                    self.records.saturated_parents.note(&applied)
                }
                Ok(Ok(WriteResult::OutsideRetention(_))) => outcome = Err(DAY_ENDED),
                Ok(_) => {}
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    async fn count_children(
        &mut self,
        catalog: &Catalog,
        amounts: &[Amount<'_>],
        in_time_until: Timestamp,
    ) -> Result<()> {
        let mut countings = Vec::new();
        for (parent, batch, amounts) in amounts::by_delivery(amounts, catalog) {
            self.note_receipts(parent, batch, amounts);
            let changes = amounts.iter().map(|it| (it.id, it.amount as i64));
            let (Records { context, registry, .. }, deadline) =
                (self.records, self.pace.next_deadline());
            let delivery = Delivery { batch, in_time_until };
            countings.push(children::count(context, registry, parent, changes, delivery, deadline));
        }
        join_all(countings).await.into_iter().collect()
    }

    fn note_receipts(&mut self, parent: &Lineage, batch: u64, amounts: &[Amount]) {
        let Context { redis, namespace, .. } = &self.records.context;
        let layout = parent.latest();
        // Without shards, any one record gives the only key.
        let amounts = if redis.is_sharded() { amounts } else { &amounts[..1] };
        for record in amounts.iter().filter_map(|amount| layout.record_id(amount.id.clone()).ok()) {
            let slot = redis.slot(placement::record_keys(namespace, layout, &record).total());
            let keys = LayoutKeys::new(namespace, layout.name());
            self.receipts.insert(keys.receipts(batch, redis.tag(slot)));
        }
    }
}
