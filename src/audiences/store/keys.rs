//! The keys of audiences, and where an actor's bit is: a partition, an offset in it, and so a chunk and
//! a bit in that chunk. Stored data depends on none of this changing.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::audiences::event::EventDay;
use crate::id::Id;
use crate::redis::Namespace;

/// How many actors one key of a bitmap holds. That is only 32 KiB, because Redis may allocate twice
/// a string's length as it grows.
pub const CHUNK_ACTORS: u64 = 1 << 18;

/// A Sorted Set of the event names in use, by when their last marks expire.
pub fn event_names(namespace: &Namespace) -> String {
    format!("{namespace}:event_names")
}

/// The keys of one partition. They share a hash tag, so one script can have them all.
#[derive(Clone, Debug)]
pub struct PartitionKeys {
    stem: String,
}

impl PartitionKeys {
    pub fn new(namespace: &Namespace, partition: Partition) -> Self {
        Self { stem: format!("{namespace}:aud:{{{:x}}}", partition.number()) }
    }

    /// A Hash from actor to offset.
    pub fn offsets(&self) -> String {
        format!("{}:offsets", self.stem)
    }

    /// A List of actors by offset. It only grows, so its length is the next offset.
    pub fn actors(&self) -> String {
        format!("{}:actors", self.stem)
    }

    /// A Set of the events that have been marked.
    pub fn events(&self) -> String {
        format!("{}:events", self.stem)
    }

    /// A Sorted Set of the bounds of each day that has marks, scored by day.
    pub fn days(&self) -> String {
        format!("{}:days", self.stem)
    }

    /// A bitmap of the actors who have not been erased.
    pub fn everyone(&self, chunk: u64) -> String {
        format!("{}:all:{chunk}", self.stem)
    }

    pub fn marks(&self, of: &EventDay, chunk: u64) -> String {
        format!("{}:e:{}:{}:{chunk}", self.stem, of.event.as_str(), of.day.number())
    }

    /// Matches [`Self::marks`] for every event and day.
    pub fn marks_pattern(&self, chunk: u64) -> String {
        format!("{}:e:*:{chunk}", self.stem)
    }
}

/// An actor's place in every bitmap, and in the order of listing. It never changes, so no page of a
/// list repeats or skips anyone.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Position {
    pub partition: Partition,
    pub offset: u64,
}

impl Position {
    pub(super) fn chunk(self) -> u64 {
        self.offset / CHUNK_ACTORS
    }

    pub(super) fn bit(self) -> u64 {
        self.offset % CHUNK_ACTORS
    }
}

/// An actor who has been given an offset.
pub struct KnownActor<'a> {
    pub(super) id: &'a Id,
    pub(super) position: Position,
}

/// A range of one partition's offsets, which takes one key of each bitmap.
#[derive(Clone, Copy)]
pub struct Chunk {
    pub partition: Partition,
    pub number: u64,
    /// How many of its offsets have been given.
    pub actor_count: u64,
}

impl Chunk {
    /// The chunks of a partition that has given this many offsets.
    pub fn in_use(partition: Partition, offsets_given: u64) -> impl Iterator<Item = Self> {
        (0..offsets_given.div_ceil(CHUNK_ACTORS)).map(move |number| {
            let actor_count = CHUNK_ACTORS.min(offsets_given - number * CHUNK_ACTORS);
            Self { partition, number, actor_count }
        })
    }

    pub fn position(self, bit: u64) -> Position {
        Position { partition: self.partition, offset: self.number * CHUNK_ACTORS + bit }
    }

    /// The position just after its last actor.
    pub fn end(self) -> Position {
        self.position(self.actor_count)
    }
}

/// One sixteenth of all actors. It gives them offsets from 0, in order of arrival, and never gives
/// one twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Partition(u8);

impl Partition {
    pub const COUNT: usize = 16;

    /// An actor's partition is the first hex digit of the id's SHA-256.
    pub fn of(actor: &Id) -> Self {
        Self(Sha256::digest(actor.as_str())[0] >> 4)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u8).map(Self)
    }

    pub fn number(self) -> usize {
        self.0.into()
    }
}
