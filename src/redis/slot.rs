//! Cluster hash slots, and a key name for each.

use std::sync::LazyLock;

pub(super) const SLOT_COUNT: u16 = 16_384;

/// Keys of one slot can share a script call. Without shards, every key has the default slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(pub(super) u16);

impl Slot {
    pub(super) fn of(key: &str) -> Self {
        let hashed = hash_tag(key).unwrap_or(key);
        Self(crc16::State::<crc16::XMODEM>::calculate(hashed.as_bytes()) % SLOT_COUNT)
    }

    /// A number that puts a key into this slot, as its hash tag.
    pub(super) fn tag(self) -> u32 {
        TAGS[usize::from(self.0)]
    }
}

/// The text between the first `{` and the next `}`, unless it is empty.
fn hash_tag(key: &str) -> Option<&str> {
    let (_, rest) = key.split_once('{')?;
    let (tag, _) = rest.split_once('}')?;
    (!tag.is_empty()).then_some(tag)
}

/// For each slot, the lowest number that hashes to it.
static TAGS: LazyLock<Vec<u32>> = LazyLock::new(find_tags);

/// Names keys that never hold anything. They serve to put a question to one slot.
pub struct ScratchKeys {
    prefix: String,
}

impl ScratchKeys {
    /// The Redis user must be allowed the keys that start with `prefix`, which has no braces.
    pub fn new(prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into() }
    }

    /// Finds each slot's tag now, which takes over 100,000 hashes, so that no write waits for that.
    pub(super) fn prepare() {
        LazyLock::force(&TAGS);
    }

    pub(super) fn with_tag(&self, tag: &str) -> String {
        format!("{}{{{tag}}}", self.prefix)
    }

    pub(super) fn in_slot(&self, slot: Slot) -> String {
        self.with_tag(itoa::Buffer::new().format(slot.tag()))
    }
}

fn find_tags() -> Vec<u32> {
    let mut tags = vec![None; SLOT_COUNT.into()];
    let mut missing = tags.len();
    let mut number = 0;
    while missing > 0 {
        let Slot(slot) = Slot::of(itoa::Buffer::new().format(number));
        let tag = &mut tags[usize::from(slot)];
        if tag.is_none() {
            *tag = Some(number);
            missing -= 1;
        }
        number += 1;
    }
    tags.into_iter().flatten().collect()
}
