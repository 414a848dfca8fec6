//! Reads and removes one actor's marks. None of this creates a key or gives out an offset.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::Instant;

use super::keys::{KnownActor, Partition, PartitionKeys, Position};
use super::{inventory, protocol};
use crate::audiences::days::{Calendar, DayBounds, OutsideRetention};
use crate::audiences::event::{Activity, EventDay, Mark};
use crate::id::Id;
use crate::redis::{Access, Context, Namespace, Redis, Result, Scan, ServerTime, Workload};

pub struct ActorStore {
    redis: Arc<Redis>,
    namespace: Namespace,
}

/// What must be read before a mark's bit can be found and trusted.
struct MarkLookup<'a> {
    actor: Option<KnownActor<'a>>,
    stored_bounds: Vec<DayBounds>,
}

impl ActorStore {
    pub(super) fn new(context: &Context) -> Self {
        Self { redis: Arc::clone(&context.redis), namespace: context.namespace.clone() }
    }

    pub async fn is_marked(
        &self,
        calendar: &Calendar,
        activity: Activity,
        deadline: Instant,
    ) -> Result<Result<bool, OutsideRetention>> {
        let _admission = self.redis.admit(Workload::Reads, 1)?;
        let now = self.time(&activity.actor, Access::ReplicaRead, deadline).await?;
        let mark = match activity.into_mark(calendar, now.time) {
            Ok(mark) => mark,
            Err(outside) => return Ok(Err(outside)),
        };
        let lookup = self.look_up(&mark, Access::ReplicaRead, deadline).await?;
        let mut is_marked = false;
        if let Some(actor) = &lookup.actor {
            let bitmap = self.bitmap_key(actor, &mark.of);
            let call = self.redis.command("GETBIT", &bitmap).arg(actor.position.bit());
            is_marked = self.redis.query(Access::ReplicaRead, call, deadline).await?;
        }
        // The day is checked last, so that a bitmap that has just expired is not read as a zero.
        Ok(lookup.check_day(calendar, &mark, now).map(|()| is_marked))
    }

    pub async fn unmark(
        &self,
        calendar: &Calendar,
        activity: Activity,
        deadline: Instant,
    ) -> Result<Result<(), OutsideRetention>> {
        let _admission = self.redis.admit(Workload::Writes, 1)?;
        let now = self.time(&activity.actor, Access::Read, deadline).await?;
        let mark = match activity.into_mark(calendar, now.time) {
            Ok(mark) => mark,
            Err(outside) => return Ok(Err(outside)),
        };
        let lookup = self.look_up(&mark, Access::Read, deadline).await?;
        if let Err(outside) = lookup.check_day(calendar, &mark, now) {
            return Ok(Err(outside));
        }
        if let Some(actor) = &lookup.actor {
            let bitmap = self.bitmap_key(actor, &mark.of);
            self.clear_bits(actor, [bitmap], deadline).await?;
        } else {
            // The actor may be unknown only by an erasure that no replica has yet.
            let offsets = PartitionKeys::new(&self.namespace, Partition::of(&mark.actor)).offsets();
            self.redis.confirm_replicated(&offsets, deadline).await?;
        }
        Ok(Ok(()))
    }

    /// Finds an actor who has been marked, and not erased since.
    pub async fn find<'a>(
        &self,
        id: &'a Id,
        access: Access,
        deadline: Instant,
    ) -> Result<Option<KnownActor<'a>>> {
        let partition = Partition::of(id);
        let offsets = PartitionKeys::new(&self.namespace, partition).offsets();
        let call = self.redis.command("HGET", &offsets).arg(id.as_str());
        let offset: Option<u64> = self.redis.query(access, call, deadline).await?;
        Ok(offset.map(|offset| KnownActor { id, position: Position { partition, offset } }))
    }

    /// Finds every bitmap that can hold a mark of the actor, under whatever config it was written.
    pub async fn scan_bitmaps(&self, actor: &KnownActor<'_>, deadline: Instant) -> Result<Scan> {
        let keys = PartitionKeys::new(&self.namespace, actor.position.partition);
        let pattern = keys.marks_pattern(actor.position.chunk());
        Ok(Scan::start(&self.redis, pattern, deadline).await?)
    }

    /// Returns in how many of the bitmaps the bit had been set.
    pub async fn clear_bits(
        &self,
        actor: &KnownActor<'_>,
        bitmaps: impl IntoIterator<Item = String>,
        deadline: Instant,
    ) -> Result<u64> {
        let calls = bitmaps
            .into_iter()
            .map(|bitmap| protocol::unmark_call(&self.redis, &self.namespace, actor, bitmap))
            .collect();
        let mut cleared = 0;
        for reply in self.redis.run(Access::Write, calls, deadline).await {
            if protocol::was_cleared(reply?) {
                cleared += 1;
            }
        }
        Ok(cleared)
    }

    /// Removes the id. From then on no query counts the actor, even if a bit of theirs is still set.
    pub async fn erase(&self, actor: &KnownActor<'_>, deadline: Instant) -> Result<()> {
        let call = protocol::erase_call(&self.redis, &self.namespace, actor);
        self.redis.call(Access::Write, call, deadline).await?;
        Ok(())
    }

    async fn look_up<'a>(
        &self,
        mark: &'a Mark,
        access: Access,
        deadline: Instant,
    ) -> Result<MarkLookup<'a>> {
        let keys = PartitionKeys::new(&self.namespace, Partition::of(&mark.actor));
        let bounds_call = inventory::day_bounds_call(&self.redis, &keys, mark.of.day..=mark.of.day);
        let (actor, stored_bounds) = tokio::join!(
            self.find(&mark.actor, access, deadline),
            self.redis.query::<Vec<String>>(access, bounds_call, deadline),
        );
        Ok(MarkLookup {
            actor: actor?,
            stored_bounds: inventory::decode_day_bounds(stored_bounds?)?,
        })
    }

    /// The time, by the server that holds the actor's partition.
    async fn time(&self, actor: &Id, access: Access, deadline: Instant) -> Result<ServerTime> {
        let slot =
            self.redis.slot(&PartitionKeys::new(&self.namespace, Partition::of(actor)).offsets());
        Ok(ServerTime::of(&self.redis, slot, access, deadline).await?)
    }

    fn bitmap_key(&self, actor: &KnownActor, event_day: &EventDay) -> String {
        PartitionKeys::new(&self.namespace, actor.position.partition)
            .marks(event_day, actor.position.chunk())
    }
}

impl MarkLookup<'_> {
    fn check_day(
        &self,
        calendar: &Calendar,
        mark: &Mark,
        now: ServerTime,
    ) -> Result<(), OutsideRetention> {
        let days = BTreeSet::from([mark.of.day]);
        calendar.check_days(&days, &self.stored_bounds, now.now_at_most())
    }
}
