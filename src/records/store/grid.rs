//! Reads the totals, or the same days, of many records. It goes in short steps, so that neither Redis
//! nor the serving thread is kept from other work, and it holds only one step's values at a time.

use std::ops::Range;
use std::sync::Arc;

use super::placement::interface::Address;
use super::{fence, placement, report};
use crate::calendar::Day;
use crate::deadline::Pace;
use crate::layouts::cells::{Element, Part};
use crate::layouts::codec::{self, Values};
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::{Lineage, Retention};
use crate::layouts::registry::Registry;
use crate::redis::{
    Access, Channel, Context, Result, ServerTime, Slot, Unreadable, isolate_damage,
};

/// A step of this many keys takes Redis, and then the service, about half a millisecond.
const STEP_KEYS_MAX: usize = 256;
/// Wide records take longer to decode, so a step also ends at this many values.
const STEP_VALUES_MAX: usize = 16_384;

/// One part of one record.
pub struct Cell {
    /// Positions in the lists that were asked for.
    pub record: usize,
    pub day: usize,
    /// `None` if nothing is stored.
    pub values: Result<Option<Values>, Unreadable>,
}

impl Cell {
    /// 0 if nothing is stored. `None` if the record is damaged, or the field has just been dropped.
    pub fn get(&self, element: Element) -> Option<i64> {
        match self.values.as_ref().ok()? {
            Some(values) => values.get(element),
            None => Some(0),
        }
    }
}

pub struct Grid<'a> {
    context: &'a Context,
    registry: &'a Registry,
    /// It gains the versions that the keys turn out to be written in.
    lineage: Arc<Lineage>,
    access: Access,
    pace: Pace,
    /// The clock that is furthest ahead, of the servers that have been asked.
    latest_time: Option<ServerTime>,
}

impl<'a> Grid<'a> {
    pub fn new(
        context: &'a Context,
        registry: &'a Registry,
        lineage: &Arc<Lineage>,
        access: Access,
        pace: Pace,
    ) -> Self {
        Self { context, registry, lineage: Arc::clone(lineage), access, pace, latest_time: None }
    }

    /// Gives `take` each of `days` of each record. A day of `None` is the total.
    pub async fn read(
        &mut self,
        records: &[RecordId],
        days: &[Option<Day>],
        take: impl FnMut(Cell),
    ) -> Result<()> {
        self.read_some(records, days, |_| 0..days.len(), take).await
    }

    /// As [`Self::read`], but only the positions in `days` that `wanted` gives for a record's position.
    pub async fn read_some(
        &mut self,
        records: &[RecordId],
        days: &[Option<Day>],
        wanted: impl Fn(usize) -> Range<usize>,
        mut take: impl FnMut(Cell),
    ) -> Result<()> {
        let step_keys =
            (STEP_VALUES_MAX / self.lineage.latest().value_count()).clamp(1, STEP_KEYS_MAX);
        let mut step = Vec::with_capacity(step_keys);
        for record in 0..records.len() {
            for day in wanted(record) {
                step.push((record, day));
                if step.len() == step_keys {
                    self.read_step(&step, records, days, &mut take).await?;
                    step.clear();
                }
            }
        }
        self.read_step(&step, records, days, &mut take).await
    }

    /// One value of each record's total, or of its slice of `day`. A damaged record has none.
    pub async fn column(
        &mut self,
        records: &[RecordId],
        element: Element,
        day: Option<Day>,
    ) -> Result<Vec<Option<i64>>> {
        let mut column = Vec::with_capacity(records.len());
        self.read(records, &[day], |cell| column.push(cell.get(element))).await?;
        Ok(column)
    }

    /// Reads the clocks of the servers that hold `records`, for [`Self::retention`].
    pub async fn ask_time(&mut self, records: &[RecordId]) -> Result<()> {
        let Context { redis, namespace, .. } = self.context;
        let layout = self.lineage.latest();
        let slot = |record| redis.slot(placement::record_keys(namespace, layout, record).total());
        let slots: Vec<_> = records.iter().map(slot).collect();
        self.ask_time_at(&slots).await
    }

    pub async fn ask_time_at(&mut self, slots: &[Slot]) -> Result<()> {
        let deadline = self.pace.next_deadline();
        let readings =
            ServerTime::of_each(&self.context.redis, slots, self.access, deadline).await?;
        let known = readings.into_iter().chain(self.latest_time);
        self.latest_time = known.max_by_key(|reading| reading.now_at_most());
        Ok(())
    }

    /// What a missing slice of `day` means by now. Ask after the read, since a slice that expired
    /// during it must not pass for a quiet day.
    pub fn retention(&self, day: Day) -> Retention {
        match self.today() {
            Some(today) => self.lineage.retention(day, today),
            None => Retention::Gone,
        }
    }

    /// The values of a record that has none stored.
    pub fn zeros(&self) -> Values {
        Values::zeros(self.lineage.latest())
    }

    /// `None` for a layout without days.
    pub fn today(&self) -> Option<Day> {
        let now = match self.latest_time {
            Some(reading) => reading.now_at_most(),
            None => self.context.clock.now(),
        };
        Some(self.lineage.zone()?.day_of(now))
    }

    async fn read_step(
        &mut self,
        step: &[(usize, usize)],
        records: &[RecordId],
        days: &[Option<Day>],
        take: &mut impl FnMut(Cell),
    ) -> Result<()> {
        let Self { context, registry, access, pace, .. } = *self;
        let redis = &context.redis;
        let (addresses, replies) = loop {
            let addresses = self.addresses(step, records, days);
            let Some(slot) = addresses.first().map(|first| redis.slot(&first.key)) else {
                return Ok(());
            };
            let ask =
                |address: &Address| address.ask(redis, Access::ReplicaRead).channel(Channel::Pool);
            let replies =
                redis.run(access, addresses.iter().map(ask).collect(), pace.next_deadline()).await;
            let lineage = &mut self.lineage;
            if !fence::has_moved(context, registry, lineage, (slot, access), pace.next_deadline())
                .await?
            {
                break (addresses, replies);
            }
        };

        let mut has_renewed = false;
        for ((&(record, day), address), reply) in step.iter().zip(addresses).zip(replies) {
            let stored = reply.map_err(Into::into).and_then(|reply| address.read(reply));
            let stored = isolate_damage(stored)?;
            if !has_renewed && self.is_of_unknown_version(&stored) {
                let renewed = registry.renew(&self.lineage, pace.next_deadline()).await?;
                // What has been read is of the old placement, and was current when it was checked.
                if renewed.is_placed_as(&self.lineage) {
                    self.lineage = renewed;
                }
                has_renewed = true;
            }
            let values = self.decode(stored, &records[record], Part::of(days[day]));
            take(Cell { record, day, values });
        }
        Ok(())
    }

    fn addresses(
        &self,
        step: &[(usize, usize)],
        records: &[RecordId],
        days: &[Option<Day>],
    ) -> Vec<Address> {
        let layout = self.lineage.latest();
        let container = placement::of(layout).container();
        let mut addresses = Vec::with_capacity(step.len());
        for cells in step.chunk_by(|a, b| a.0 == b.0) {
            let record = &records[cells[0].0];
            let keys = placement::record_keys(&self.context.namespace, layout, record);
            addresses.extend(
                cells.iter().map(|&(_, day)| container.address(keys.values(days[day]), record)),
            );
        }
        addresses
    }

    fn is_of_unknown_version(&self, stored: &Result<Option<Vec<u8>>, Unreadable>) -> bool {
        let Ok(Some(stored)) = stored else { return false };
        let version = codec::split_fingerprint(&self.lineage, stored);
        matches!(version, Err(Unreadable::UnknownFingerprint(_)))
    }

    fn decode(
        &self,
        stored: Result<Option<Vec<u8>>, Unreadable>,
        record: &RecordId,
        part: Part,
    ) -> Result<Option<Values>, Unreadable> {
        let placement = placement::of(self.lineage.latest());
        let values = stored.and_then(|stored| match stored {
            Some(stored) => placement.decode(&self.lineage, part, &stored, record),
            None => Ok(None),
        });
        if let Err(cause) = &values {
            report::unreadable(&self.lineage, record, cause);
        }
        values
    }
}
