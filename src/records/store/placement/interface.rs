//! What the store asks of a form of storage, and how that describes itself to `lua/records/placement/`.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use bytes::Bytes;
use redis::Value;
use serde::Serialize;

use crate::calendar::Day;
use crate::id::Id;
use crate::layouts::cells::{Element, Part};
use crate::layouts::codec::Values;
use crate::layouts::layout::{FINGERPRINT_BYTES, Layout, RecordId};
use crate::layouts::lineage::{Lineage, Ranking};
use crate::records::store::keys::{Annex, LayoutKeys, RecordKey, RecordKeys};
use crate::records::update::Body;
use crate::redis::{Access, Call, Redis, Result, Script, Unreadable, parse, script};

static BUCKET_READ: LazyLock<Script> = script!("records/buckets/read");
static BUCKET_UPGRADE: LazyLock<Script> = script!("records/buckets/upgrade");
static RECORD_UPGRADE: LazyLock<Script> = script!("records/upgrade");

/// The field of a bucket that holds its version's fingerprint. No id is empty.
pub const BUCKET_HEADER: &str = "";

/// An "image" is a fingerprint and then one record's values, in the placement's own form.
pub trait Placement: Sync {
    fn container(&self) -> Container;

    fn record_keys(&self, keys: LayoutKeys, record: &RecordId) -> RecordKeys;

    fn place<'a>(&self, record: &'a RecordId) -> Place<'a>;

    /// Whether keys with this hash tag are of this placement, and not of another of the same layout.
    fn owns(&self, tag: &str) -> bool;

    /// Says what a scanned key holds. `None` for a key that tallybit would not have written.
    fn identify(&self, layout: &Layout, keys: LayoutKeys, key: &str) -> Option<KeyKind>;

    /// Describes to scripts the key of the slice of `day`, or else of the total.
    fn shape(&self, layout: &Layout, day: Option<Day>) -> Shape;

    /// Tells scripts where an image has one value: at which bit, or in which column.
    fn position(&self, layout: &Layout, element: Element, part: Part) -> usize;

    /// Redis's work for a small write, where that to a key of its own is 1.
    fn write_weight(&self) -> usize;

    /// Reads `record` from what its [`Container`] fetched, if the record exists.
    fn decode(
        &self,
        lineage: &Lineage,
        part: Part,
        stored: &[u8],
        record: &RecordId,
    ) -> Result<Option<Values>, Unreadable>;

    /// Takes an image's values, which follow its fingerprint, from the front of a script's reply.
    fn take_body(&self, layout: &Layout, part: Part, reply: &mut Bytes) -> Option<Body>;

    /// What follows the fingerprint in an image with these values, and zeros otherwise.
    fn encode_body(&self, layout: &Layout, part: Part, values: &[(Element, i64)]) -> Vec<u8>;

    /// Those of the fetched bytes that belong to `record` alone, if that can be told.
    fn own_bytes<'a>(
        &self,
        written: &Layout,
        part: Part,
        stored: &'a [u8],
        record: &RecordId,
    ) -> Option<&'a [u8]>;

    /// What an operator would call the key of the record's total.
    fn total_title(&self, record: &RecordId) -> String;

    /// Says in words how a part is stored.
    fn describe(&self, layout: &Layout, part: Part) -> String;

    /// The least and the most of Redis's memory that one part of a record with this id takes.
    fn estimate(&self, layout: &Layout, part: Part, sample: &Sample) -> RangeInclusive<usize>;
}

/// A record's place within a key, for scripts.
#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub enum Place<'a> {
    /// 0 unless the key is a page.
    Index(usize),
    Field(&'a str),
}

/// The sizes of a typical record's names.
pub struct Sample {
    pub id_bytes: usize,
    /// Of the key of the part in question.
    pub key_bytes: usize,
}

/// What a key under a layout's prefix holds.
#[derive(Clone, Debug, PartialEq)]
pub enum KeyKind {
    /// The slices of `day`, or else the totals, of the records that can be there.
    Values {
        day: Option<Day>,
        records: Vec<RecordId>,
    },
    /// The same, of records that only the key's contents name.
    Bucket {
        day: Option<Day>,
    },
    Actors(RecordId),
    Viewers(RecordId),
    /// Of records that only the key's contents name.
    Annex(Annex),
    Ranking(Ranking),
    /// A journal, or the state of their draining.
    Journal,
    Feed,
    Marker(RecordId),
    /// A key of another placement, or the changes that a move has to copy.
    Moving,
    /// Any other note that is not part of a record.
    Bookkeeping,
}

impl KeyKind {
    /// Whether the key holds slices or totals, of a day or none that `is_wanted` accepts.
    pub fn holds_values(&self, is_wanted: impl Fn(Option<Day>) -> bool) -> bool {
        match *self {
            Self::Values { day, .. } | Self::Bucket { day } => is_wanted(day),
            _ => false,
        }
    }

    /// For a key that belongs to one record alone.
    pub(super) fn of_record(key: RecordKey, record: RecordId) -> Self {
        match key {
            RecordKey::Total => Self::Values { day: None, records: vec![record] },
            RecordKey::Slice(day) => Self::Values { day: Some(day), records: vec![record] },
            RecordKey::Actors => Self::Actors(record),
            RecordKey::Viewers => Self::Viewers(record),
            RecordKey::Marker => Self::Marker(record),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Container {
    String,
    /// A Hash from id to entry.
    Bucket,
}

/// What one command fetches. The records of a page share an address.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub key: String,
    /// Within a bucket.
    field: Option<Id>,
}

impl Container {
    pub fn address(self, key: String, record: &RecordId) -> Address {
        Address { key, field: (self == Self::Bucket).then(|| record.id.clone()) }
    }

    /// Asks for a key's fingerprint. The answer is nil or empty if there is none.
    pub fn ask_version(self, redis: &Redis, key: &str) -> Call {
        match self {
            Self::String => redis.command("GETRANGE", key).arg(0).arg(FINGERPRINT_BYTES - 1),
            Self::Bucket => redis.command("HGET", key).arg(BUCKET_HEADER),
        }
    }

    pub fn upgrade_script(self) -> &'static Script {
        match self {
            Self::String => &RECORD_UPGRADE,
            Self::Bucket => &BUCKET_UPGRADE,
        }
    }
}

impl Address {
    /// For [`Access::Read`], the call only reads but counts as a write, so that even a primary that
    /// has just been demoted turns it away.
    pub fn ask(&self, redis: &Redis, access: Access) -> Call {
        let key = &self.key;
        match (&self.field, access) {
            (None, Access::Read) => redis.command("GETEX", key),
            (None, _) => redis.command("GET", key),
            (Some(id), Access::Read) => redis.script(&BUCKET_READ, &[key]).arg(id.as_str()),
            (Some(id), _) => redis.command("HMGET", key).arg(BUCKET_HEADER).arg(id.as_str()),
        }
    }

    /// The bytes in the reply to [`Self::ask`], which start with a fingerprint. For a bucket, the
    /// record's entry follows, if it has one.
    pub fn read(&self, reply: Value) -> Result<Option<Vec<u8>>> {
        if self.field.is_none() {
            return Ok(parse(reply)?);
        }
        let (header, entry): (Option<Vec<u8>>, Option<Vec<u8>>) = parse(reply)?;
        if header.is_none() && entry.is_none() {
            return Ok(None);
        }
        Ok(Some(bucket_image(header.as_deref(), entry.as_deref())?))
    }
}

/// Joins a bucket's header and one of its entries.
pub fn bucket_image(header: Option<&[u8]>, entry: Option<&[u8]>) -> Result<Vec<u8>, Unreadable> {
    let header = header.filter(|header| header.len() == FINGERPRINT_BYTES);
    let header = header.ok_or(Unreadable::Malformed)?;
    match entry {
        None => Ok(header.to_vec()),
        // It would pass for a record that does not exist.
        Some([]) => Err(Unreadable::Malformed),
        Some(entry) => Ok([header, entry].concat()),
    }
}

/// The form of one key under one version.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Shape {
    String(StringShape),
    Bucket(BucketShape),
}

#[derive(Serialize)]
pub struct StringShape {
    /// The name of the Lua module that handles it.
    pub placement: &'static str,
    pub fingerprint: u32,
    /// The size of one record's values.
    pub bytes: usize,
    /// How many records the key has room for.
    pub records: usize,
    /// What comes before the first record.
    pub header_bytes: usize,
    pub key_bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<String>,
}

#[derive(Serialize)]
pub struct BucketShape {
    pub placement: &'static str,
    pub fingerprint: u32,
    /// How many columns have been given out.
    pub columns: usize,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_mask: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<String>,
}

impl StringShape {
    /// Whether the key is a fingerprint and one record's values, with nothing else.
    pub fn is_one_image(&self) -> bool {
        self.key_bytes == FINGERPRINT_BYTES + self.bytes
    }
}

/// For a slice, in Unix seconds. It is text, since Redis may misprint a large Lua number.
pub fn slice_expiry_text(layout: &Layout, day: Option<Day>) -> Option<String> {
    layout.slice_expiry(day?).map(|time| time.to_string())
}
