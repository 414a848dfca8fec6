//! What a record owes its parents: how it was when they last heard of it, and how it is.

use std::sync::Arc;

use bytes::Bytes;

use super::entry::{Entry, parse_parts, unpack_strings};
use crate::calendar::Day;
use crate::id::Id;
use crate::layouts::cells::{Element, Part};
use crate::layouts::codec::{self, Values};
use crate::layouts::layout::{FINGERPRINT_BYTES, RecordId};
use crate::layouts::lineage::Lineage;
use crate::layouts::link::Link;
use crate::layouts::parents::Parent;
use crate::layouts::sums::Term;
use crate::records::store::{placement, report};
use crate::records::update::Snapshot;
use crate::redis::Unreadable;

/// Begins the name of a share in a journal. The record's id follows.
pub const SHARE_PREFIX: &[u8] = b"p:*:";

/// What `lua/records/shares.lua` notes. Each pair is from before and after, and is empty for none.
pub struct StoredShare {
    batch: u64,
    id: Id,
    links: [Bytes; 2],
    /// The images of each part that has changed: the slice of a day, or else the total.
    parts: Vec<(Option<Day>, [Bytes; 2])>,
}

pub struct Share<'a> {
    /// The name of the batch that it is from.
    pub batch: u64,
    pub id: &'a Id,
    pub before: Parents,
    pub after: Parents,
    pub parts: Vec<ChangedPart>,
}

#[derive(Clone)]
pub struct Parents(Option<Arc<Link>>);

pub struct ChangedPart {
    /// `None` for the total.
    pub day: Option<Day>,
    pub before: Image,
    pub after: Image,
}

/// It has no values if the part is gone, or has lost its link.
pub struct Image(Option<Values>);

impl StoredShare {
    /// `None` if tallybit would not have written it.
    pub fn parse(batch: u64, id: &[u8], value: Bytes) -> Option<Self> {
        let id = Id::new(str::from_utf8(id).ok()?).ok()?;
        let items = unpack_strings(value)?;
        let (links, parts) = items.split_first_chunk()?;
        let part = |[label, before, after]: &[Bytes; 3]| {
            let [_, day] = parse_parts(str::from_utf8(label).ok()?)?;
            Some((day, [before.clone(), after.clone()]))
        };
        let parts = parts.as_chunks().0.iter().map(part).collect::<Option<_>>()?;
        Some(Self { batch, id, links: links.clone(), parts })
    }

    /// The ordinary entries that it stands in for.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let parts = self.parts.iter();
        parts.map(|(day, [_, after])| Entry::of_share(self.id.clone(), *day, !after.is_empty()))
    }

    /// Damage is reported, and counts as nothing.
    pub fn read(&self, lineage: &Lineage) -> Share<'_> {
        let parents = |link: &Bytes| {
            Parents(self.decode(lineage, link, || Link::decode(lineage, link)).map(Arc::new))
        };
        let [from, to] = &self.links;
        let before = parents(from);
        let after = if from == to { before.clone() } else { parents(to) };

        let read_part = |&(day, ref images): &(_, [Bytes; 2])| {
            let [before, after] = images.each_ref().map(|image| {
                Image(self.decode(lineage, image, || values_in(lineage, Part::of(day), image)))
            });
            ChangedPart { day, before, after }
        };
        let parts = self.parts.iter().map(read_part).collect();
        Share { batch: self.batch, id: &self.id, before, after, parts }
    }

    fn decode<T>(
        &self,
        lineage: &Lineage,
        bytes: &[u8],
        decode: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        let decoded = (!bytes.is_empty()).then(decode)?;
        if decoded.is_none() {
            report::unreadable(lineage, &RecordId { id: self.id.clone() }, &Unreadable::Malformed);
        }
        decoded
    }
}

fn values_in(lineage: &Lineage, part: Part, image: &Bytes) -> Option<Values> {
    let layout = codec::split_fingerprint(lineage, image).ok()?.0.clone();
    let mut rest = image.slice(FINGERPRINT_BYTES..);
    let body = placement::of(&layout).take_body(&layout, part, &mut rest)?;
    let snapshot = Snapshot { layout, part, exists: true, body };
    rest.is_empty().then(|| snapshot.values_in(lineage.latest()))
}

impl Share<'_> {
    /// Whether only its values have changed.
    pub fn has_stayed(&self) -> bool {
        self.before.iter().eq(self.after.iter())
    }
}

impl Parents {
    pub fn iter(&self) -> impl Iterator<Item = (&Parent, &Id)> {
        self.0.iter().flat_map(|link| link.parents())
    }
}

impl Image {
    pub fn has_values(&self) -> bool {
        self.0.is_some()
    }

    /// That of a dropped field is 0.
    pub fn value(&self, element: Element) -> i64 {
        self.0.as_ref().and_then(|values| values.get(element)).unwrap_or(0)
    }

    pub fn sum(&self, terms: &[Term]) -> i128 {
        let product = |term: &Term| i128::from(self.value(term.element)) * i128::from(term.weight);
        terms.iter().map(product).fold(0, i128::saturating_add)
    }
}
