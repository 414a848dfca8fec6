//! The keys of a layout and its records. A placement chooses among these spellings.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::calendar::Day;
use crate::digest::Digest;
use crate::id::Id;
use crate::layouts::buckets::BucketPosition;
use crate::layouts::cells::Element;
use crate::layouts::lineage::Ranking;
use crate::layouts::parents::ParentId;
use crate::redis::{Namespace, escape, unescape};

/// Most stems fit this, and so are built without growing.
const BUCKET_STEM_BYTES: usize = 80;

/// A Hash beside a key of totals, with a field for some of the same records.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Annex {
    Links,
    /// Of a parent: how many children it has.
    Children,
    /// Of actors. Only records that share the key of their totals have these.
    ShortLists,
}

impl Annex {
    fn suffix(self) -> &'static str {
        match self {
            Self::Links => ":p",
            Self::Children => ":c",
            Self::ShortLists => ":l",
        }
    }
}

/// All the keys of one layout share a prefix, so that `forget` can find them.
#[derive(Clone, Copy)]
pub struct LayoutKeys<'a> {
    namespace: &'a str,
    layout: &'a str,
}

impl<'a> LayoutKeys<'a> {
    pub fn new(namespace: &'a Namespace, layout: &'a str) -> Self {
        Self { namespace: namespace.as_str(), layout }
    }

    /// Matches every key of the layout.
    pub fn pattern(self) -> String {
        format!("{}*", self.prefix())
    }

    pub fn capped(self, field: u16) -> String {
        format!("{}capped:{field}", self.prefix())
    }

    /// A Sorted Set of the records that have many actors, by when their `ttl_seconds` end.
    pub fn expiry_schedule(self) -> String {
        format!("{}expiring", self.prefix())
    }

    /// Matches the keys of totals, or with `day`, those of its slices. It may match others too.
    pub fn values_pattern(self, day: Option<Day>, in_buckets: bool) -> String {
        match day {
            Some(day) => format!("{}{{*:{}", self.prefix(), day.number()),
            None if in_buckets => format!("{}{{*}}:t?", self.prefix()),
            None => format!("{}{{*}}", self.prefix()),
        }
    }

    /// All the lists of one parent share a slot.
    pub fn ranking(self, Ranking { within, element, day }: &Ranking) -> String {
        let mut number = itoa::Buffer::new();
        let mut key =
            [self.namespace, ":", self.layout, ":top:", number.format(element.field)].concat();
        key.extend([".", number.format(element.index)]);
        if let Some(parent) = within {
            key.extend([":{", &parent.name, "=", &escape(parent.id.as_str()), "}"]);
        }
        if let Some(day) = day {
            key.extend([":", number.format(day.number())]);
        }
        key
    }

    /// The ranking whose list `key` is, if it is one.
    pub fn ranking_of(self, key: &str) -> Option<Ranking> {
        let mut parts = key.strip_prefix(&self.prefix())?.strip_prefix("top:")?.split(':');
        let (field, index) = parts.next()?.split_once('.')?;
        let element = Element { field: field.parse().ok()?, index: index.parse().ok()? };
        let mut ranking = Ranking::of_all(element, None);
        for part in parts {
            if let Some(tag) = part.strip_prefix('{') {
                let (name, id) = tag.strip_suffix('}')?.split_once('=')?;
                let id = Id::new(unescape(id)?).ok()?;
                ranking.within = Some(Arc::new(ParentId { name: name.to_owned(), id }));
            } else {
                ranking.day = Some(Day::from_number(part.parse().ok()?));
            }
        }
        Some(ranking)
    }

    /// The journal that shares a slot with `tag`. A server without shards has one, without a tag.
    pub fn journal(self, tag: Option<u32>) -> String {
        in_slot_of(tag, [self.namespace, ":", self.layout, ":journal"].concat())
    }

    /// Of the shares that this layout's records in the slot of `tag` have had from one batch.
    pub fn receipts(self, batch: u64, tag: Option<u32>) -> String {
        in_slot_of(tag, format!("{}receipts:{batch:016x}", self.prefix()))
    }

    /// Each slot has one, as with the journals.
    pub fn fence(self, tag: Option<u32>) -> String {
        in_slot_of(tag, [self.namespace, ":", self.layout, ":fence"].concat())
    }

    /// Where writers note what the `migrate` with this claim has to copy again.
    pub fn changes_to_copy(self, claim: u64, tag: Option<u32>) -> String {
        in_slot_of(tag, format!("{}moving:{claim}", self.prefix()))
    }

    /// The batch whose receipts `key` has, if it has any.
    pub fn batch_of(self, key: &str) -> Option<u64> {
        let name =
            key.strip_prefix(&self.prefix())?.strip_prefix("receipts:")?.split(':').next()?;
        u64::from_str_radix(name, 16).ok()
    }

    pub fn annex_of(self, key: &str) -> Option<Annex> {
        let (_, suffix) = self.split_tag(key)?;
        let all = [Annex::Links, Annex::Children, Annex::ShortLists];
        all.into_iter().find(|annex| suffix.ends_with(annex.suffix()))
    }

    pub fn annex_pattern(self, annex: Annex) -> String {
        format!("{}{{*{}", self.prefix(), annex.suffix())
    }

    pub fn actors_pattern(self) -> String {
        format!("{}{{*:a", self.prefix())
    }

    pub fn drain_state(self) -> String {
        format!("{}journal:state", self.prefix())
    }

    /// The feed's records, their days, and when they expire.
    pub fn feed(self) -> [String; 3] {
        ["records", "days", "expiries"]
            .map(|part| format!("{}feed:{{{}}}:{part}", self.prefix(), self.layout))
    }

    /// The word after the layout's name in one of its keys, such as `journal` or `feed`.
    pub fn subject(self, key: &str) -> Option<&str> {
        key.strip_prefix(&self.prefix())?.split(':').next()
    }

    pub fn import_checkpoint(self, source: Digest) -> String {
        format!("{}import:{}", self.prefix(), source.hex())
    }

    /// The keys of a record whose total has a key to itself.
    pub fn own(self, id: &Id) -> RecordKeys {
        let stem = [self.namespace, ":", self.layout, ":{", &escape(id.as_str()), "}"].concat();
        RecordKeys { total_length: stem.len(), slice_stem_length: stem.len(), stem }
    }

    /// The keys of a record whose total is in a page. Its id is a number.
    pub fn in_page(self, id: &Id, page: u64) -> RecordKeys {
        let mut stem = self.page(page);
        let total_length = stem.len();
        stem.extend([":", id.as_str()]);
        RecordKeys { total_length, slice_stem_length: stem.len(), stem }
    }

    /// The keys of a record whose total and slices are in buckets.
    pub fn in_buckets(self, id: &Id, position: BucketPosition, tag_suffix: &str) -> RecordKeys {
        let tag = if position.has_long_id { ":{#l" } else { ":{#g" };
        let mut number = itoa::Buffer::new();
        let mut stem = String::with_capacity(BUCKET_STEM_BYTES);
        stem.extend([
            self.namespace,
            ":",
            self.layout,
            tag,
            number.format(position.group),
            tag_suffix,
            "}",
        ]);
        let slice_stem_length = stem.len();
        stem.extend([":t", number.format(position.total)]);
        let total_length = stem.len();
        stem.extend([":", &escape(id.as_str())]);
        RecordKeys { stem, total_length, slice_stem_length }
    }

    fn page(self, page: u64) -> String {
        format!("{}:{}:{{#{page}}}", self.namespace, self.layout)
    }

    /// The hash tag of one of the layout's keys, and what follows it. Only records' keys have one.
    pub fn split_tag(self, key: &str) -> Option<(&str, &str)> {
        key.strip_prefix(&self.prefix())?.strip_prefix('{')?.split_once('}')
    }

    fn prefix(self) -> String {
        format!("{}:{}:", self.namespace, self.layout)
    }
}

fn in_slot_of(tag: Option<u32>, mut key: String) -> String {
    if let Some(tag) = tag {
        key.extend([":{", itoa::Buffer::new().format(tag), "}"]);
    }
    key
}

/// The keys of one record. They share a hash tag, so one script can have them all.
#[derive(Clone, Debug)]
pub struct RecordKeys {
    /// What the keys that are the record's alone start with.
    stem: String,
    /// The total's key is the start of the stem.
    total_length: usize,
    /// A slice's key is this much of the stem, and then the day.
    slice_stem_length: usize,
}

/// One of a record's keys.
pub enum RecordKey {
    Total,
    Slice(Day),
    Actors,
    Marker,
    Viewers,
}

impl RecordKeys {
    pub fn total(&self) -> &str {
        &self.stem[..self.total_length]
    }

    pub fn slice(&self, day: Day) -> String {
        let stem = &self.stem[..self.slice_stem_length];
        [stem, ":", itoa::Buffer::new().format(day.number())].concat()
    }

    /// The slice of `day`, or else the total.
    pub fn values(&self, day: Option<Day>) -> String {
        match day {
            Some(day) => self.slice(day),
            None => self.total().to_owned(),
        }
    }

    pub fn actors(&self) -> String {
        format!("{}:a", self.stem)
    }

    pub fn annex(&self, annex: Annex) -> String {
        [self.total(), annex.suffix()].concat()
    }

    pub fn shares_total(&self) -> bool {
        self.total_length < self.stem.len()
    }

    pub fn short_lists(&self) -> Option<String> {
        self.shares_total().then(|| self.annex(Annex::ShortLists))
    }

    /// `period` tells it from the field's other keys.
    pub fn viewers(&self, field: u16, period: &str) -> String {
        format!("{}:v:{field}:{period}", self.stem)
    }

    pub fn marker(&self, idempotency_key: Digest) -> String {
        format!("{}:k:{}", self.stem, idempotency_key.hex())
    }

    /// What follows the stem in a key that is the record's alone. It is the same in every placement.
    pub fn suffix_of(&self, key: &str) -> String {
        key[self.stem.len()..].to_owned()
    }

    pub fn with_suffix(&self, suffix: &str) -> String {
        [&self.stem, suffix].concat()
    }

    /// `None` if `key` is not one of this record's.
    pub fn identify(&self, key: &str) -> Option<RecordKey> {
        if key == self.total() {
            return Some(RecordKey::Total);
        }
        match key.strip_prefix(&self.stem)?.strip_prefix(':')? {
            "a" => Some(RecordKey::Actors),
            marker if marker.starts_with("k:") => Some(RecordKey::Marker),
            viewers if viewers.starts_with("v:") => Some(RecordKey::Viewers),
            day => Some(RecordKey::Slice(Day::from_number(day.parse().ok()?))),
        }
    }
}
