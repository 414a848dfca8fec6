//! Copies a layout's records, catches up with its writers, and switches to the copy in a short pause.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use tokio::time::{Instant, sleep_until};

use super::claim::{Claim, Halt};
use super::forecast::check_room;
use super::source::Source;
use super::target::Target;
use crate::bounds::REGISTRY_LAG_MAX;
use crate::jobs::steps::{
    Damage, Observer, confirm_replicated, deadline, pace, progress, registered,
};
use crate::layouts::definition::Ids;
use crate::layouts::layout::Layout;
use crate::layouts::lineage::{Lineage, Turn};
use crate::records::journal::agenda::Tags;
use crate::records::journal::batches::{self, Batches};
use crate::redis::{Access, Primaries, Unreadable, isolate_damage, parse};

/// A round of catching up that takes no longer than this leaves little enough for a pause.
const SHORT_ROUND: Duration = Duration::from_millis(250);
const ROUNDS_MAX: usize = 100;
/// After this, a writer ends the pause, so that its request still has time.
const PATIENCE: Duration = Duration::from_millis(1_500);
/// On slow shards, it is this many times as long as raising their fences takes.
const PATIENCE_IN_RAISES: u32 = 4;
const PAUSES_MAX: usize = 5;
const RECEIPTS_PER_STEP: usize = 256;

pub struct Switched {
    /// Totals, days, pages of actors and the like, with those that were copied again.
    pub pieces: u64,
    /// In all.
    pub paused: Duration,
}

struct Copier<'a> {
    claim: &'a Claim<'a>,
    lineage: &'a Lineage,
    source: Source<'a, Target<'a>>,
    damage: &'a Damage<'a>,
    /// As they were before anything was noted or copied.
    primaries: Arc<Primaries>,
}

/// `lineage` is as the claim has left it.
pub async fn copy_and_switch(
    claim: &Claim<'_>,
    lineage: &Arc<Lineage>,
    next: &Layout,
    observer: &dyn Observer,
) -> anyhow::Result<Switched> {
    let claimed_at = Instant::now();
    let primaries = claim.store.context.redis.identify_primaries(deadline()).await?;
    claim.raise_fences(lineage.turn(), Duration::ZERO).await?;
    let raise_time = claimed_at.elapsed();
    let patience = PATIENCE.max(raise_time * PATIENCE_IN_RAISES);
    // An earlier copy would pass for part of this one, whether or not the registry knows of it.
    claim.remove_others(lineage.latest(), Some(claim.number), observer).await?;
    check_room(claim.store, lineage, next, observer).await?;

    observer.note(format_args!("{}: copying the records", claim.layout));
    let damage = &Damage::new(observer);
    let progress = progress(observer, claim.layout, "parts of records copied");
    let source =
        Source::new(claim.store, lineage, Target::new(claim, next, progress, damage), damage);
    let copy = Copier { claim, lineage, source, damage, primaries };
    copy.source.read_all().await?;
    copy.source.sink.flush().await?;
    // From then on, every reader knows of the move, or that it may not know.
    sleep_until(claimed_at + REGISTRY_LAG_MAX).await;

    let mut paused = Duration::ZERO;
    for _ in 0..PAUSES_MAX {
        // A pause has to raise the fences and make one more round, which may be twice as long.
        copy.catch_up((patience - raise_time) / 2).await?;
        let now = registered(claim.store, claim.layout).await?;
        ensure!(now.copying_claim() == Some(claim.number), Halt::ClaimLost);

        let pause = Turn::new(now.turn().version(), now.step + 1);
        let paused_at = Instant::now();
        let switched = copy.switch(pause, patience).await;
        if !matches!(switched, Ok(true)) {
            claim.store.registry.end_pause(claim.layout, pause, deadline()).await?;
        }
        paused += paused_at.elapsed();
        if switched? {
            observer
                .note(format_args!("{}: switched, and now removing the old keys", claim.layout));
            return Ok(Switched { pieces: copy.source.sink.progress.done(), paused });
        }
    }
    Err(Halt::Outpaced.into())
}

impl Copier<'_> {
    /// Returns once little is left to copy, and the replicas have the rest. Under heavy traffic no round is
    /// short. So it also returns after a round that is no shorter than the one before, and below `round_max`.
    async fn catch_up(&self, round_max: Duration) -> anyhow::Result<()> {
        let redis = &self.claim.store.context.redis;
        let (store, next) = (self.claim.store, self.source.sink.layout);
        let mut round_before = Duration::MAX;
        for _ in 0..ROUNDS_MAX {
            if next.definition.ids == Ids::Dense {
                // A parent that is no number may so far be only in a child's journal.
                store.journal.catch_up_parent(self.lineage.latest(), |_| true, deadline()).await?;
            }
            let tags = batches::existing(redis, |tag| self.claim.changes_key(tag), pace()).await?;
            let began_at = Instant::now();
            self.copy_changes(&tags).await?;
            self.read_open_receipts().await?;
            self.confirm().await?;
            let round = began_at.elapsed();
            if round < SHORT_ROUND || (round_before..round_max).contains(&round) {
                return Ok(());
            }
            round_before = round;
        }
        Err(Halt::Outpaced.into())
    }

    /// Returns false if a writer has ended the pause.
    async fn switch(&self, pause: Turn, patience: Duration) -> anyhow::Result<bool> {
        let tags = self.claim.raise_fences(pause, patience).await?;
        self.copy_changes(&tags).await?;
        for (batch, names) in self.read_open_receipts().await? {
            self.source.sink.put_receipts(batch, &names).await?;
        }
        self.confirm().await?;
        let (registry, next) = (&self.claim.store.registry, &self.source.sink.layout.definition);
        Ok(registry.switch(self.claim.number, pause, next, deadline()).await?.is_some())
    }

    async fn copy_changes(&self, tags: &Tags) -> anyhow::Result<()> {
        let keys = tags.iter().map(|&tag| self.claim.changes_key(tag));
        let mut batches = Batches::of_keys(&self.claim.store.context, self.lineage, keys, pace());
        while let Some(step) = batches.next().await? {
            let names = step.iter().flat_map(|batch| batch.fields.iter().step_by(2));
            let changes =
                names.map(|name| serde_json::from_slice(name).map_err(|_| Unreadable::Malformed));
            self.source.read_changed(changes.collect::<Result<_, _>>()?).await?;
            self.source.sink.flush().await?;
        }
        Ok(())
    }

    /// The receipts of each batch that a drain has not finished. It forgets the keys of all others.
    /// Without shards, a batch has one key for every placement.
    async fn read_open_receipts(&self) -> anyhow::Result<Vec<(u64, Vec<String>)>> {
        let redis = &self.claim.store.context.redis;
        let keys = self.source.receipts.take().into_iter().filter(|_| redis.is_sharded());
        let mut open = Vec::new();
        for keys in Vec::from_iter(keys).chunks(RECEIPTS_PER_STEP) {
            let calls = keys.iter().map(|key| redis.command("SMEMBERS", key)).collect();
            for (key, reply) in keys.iter().zip(redis.run(Access::Read, calls, deadline()).await) {
                // A finished batch has a String in their place.
                let names: Vec<String> = isolate_damage(reply)?.map_or(Ok(Vec::new()), parse)?;
                if let Some(batch) = self.claim.keys().batch_of(key).filter(|_| !names.is_empty()) {
                    self.source.receipts.borrow_mut().insert(key.clone());
                    open.push((batch, names));
                }
            }
        }
        Ok(open)
    }

    /// Fails unless all that has been read was whole, and all that has been written will stay.
    async fn confirm(&self) -> anyhow::Result<()> {
        ensure!(self.damage.count() == 0, Halt::Unreadable);
        confirm_replicated(self.claim.store).await?;
        Ok(self.claim.store.context.redis.await_replicas(&self.primaries, deadline()).await?)
    }
}
