//! Which server holds which slots, at one moment.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::error::Cause;
use super::node::Node;
use super::slot::{SLOT_COUNT, Slot};

pub struct SlotMap {
    /// Sorted by first slot.
    shards: Vec<Shard>,
    /// Each primary once, in the order of its first slot.
    primaries: Vec<Arc<Node>>,
    /// For each shard, the position of its primary in `primaries`.
    primary_numbers: Vec<usize>,
}

/// One range of slots. A primary may have several.
pub struct Shard {
    pub slots: RangeInclusive<u16>,
    pub primary: Arc<Node>,
    pub replicas: Vec<Arc<Node>>,
}

impl SlotMap {
    pub fn new(mut shards: Vec<Shard>) -> Self {
        shards.sort_by_key(|shard| *shard.slots.start());
        let mut primaries: Vec<Arc<Node>> = Vec::new();
        let mut primary_numbers = Vec::with_capacity(shards.len());
        for shard in &shards {
            let known = primaries.iter().position(|primary| Arc::ptr_eq(primary, &shard.primary));
            primary_numbers.push(known.unwrap_or(primaries.len()));
            if known.is_none() {
                primaries.push(Arc::clone(&shard.primary));
            }
        }
        Self { shards, primaries, primary_numbers }
    }

    /// The map of a server that holds every key.
    pub fn unsharded(primary: Arc<Node>, replicas: Vec<Arc<Node>>) -> Self {
        Self::new(vec![Shard { slots: 0..=SLOT_COUNT - 1, primary, replicas }])
    }

    pub fn shard(&self, slot: Slot) -> Result<&Shard, Cause> {
        match self.position(slot) {
            Some(position) => Ok(&self.shards[position]),
            None => {
                Err(Cause::unreachable(format!("no node of the Cluster serves slot {}", slot.0)))
            }
        }
    }

    /// A small number that is the same for all slots of one primary.
    pub fn primary_number(&self, slot: Slot) -> Option<usize> {
        self.position(slot).map(|position| self.primary_numbers[position])
    }

    pub fn primaries(&self) -> &[Arc<Node>] {
        &self.primaries
    }

    pub fn shards(&self) -> &[Shard] {
        &self.shards
    }

    pub fn has_replicas(&self, primary: &Arc<Node>) -> bool {
        self.shards_of(primary).any(|shard| !shard.replicas.is_empty())
    }

    /// The highest slot of `primary` other than `taken`. `redis-cli` moves the lowest ones first.
    pub fn spare_slot(&self, primary: &Arc<Node>, taken: Slot) -> Option<Slot> {
        let slots = self.shards_of(primary).flat_map(|shard| shard.slots.clone());
        slots.map(Slot).rfind(|&slot| slot != taken)
    }

    pub fn primaries_and_replicas(&self) -> Vec<Arc<Node>> {
        let replicas = self.shards.iter().flat_map(|shard| &shard.replicas);
        self.primaries.iter().chain(replicas).cloned().collect()
    }

    pub fn shards_of(&self, primary: &Arc<Node>) -> impl DoubleEndedIterator<Item = &Shard> {
        self.shards.iter().filter(|shard| Arc::ptr_eq(&shard.primary, primary))
    }

    fn position(&self, Slot(slot): Slot) -> Option<usize> {
        let position = self.shards.partition_point(|shard| *shard.slots.end() < slot);
        self.shards.get(position)?.slots.contains(&slot).then_some(position)
    }
}

impl Shard {
    /// Takes the replicas in turn, passing over those that have just failed.
    pub fn next_replica(&self) -> Option<&Arc<Node>> {
        static READS: AtomicUsize = AtomicUsize::new(0);

        let first = READS.fetch_add(1, Relaxed).checked_rem(self.replicas.len())?;
        let (before, from_first) = self.replicas.split_at(first);
        from_first.iter().chain(before).find(|replica| !replica.is_avoided())
    }
}
