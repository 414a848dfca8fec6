//! What one part of a record owes its parents: how it was when they last heard of it, and how it is.

use super::entry::{Entry, StoredSide};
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

pub struct Share<'a> {
    /// The name of the batch that it is from.
    pub batch: u64,
    pub id: &'a Id,
    /// `None` for the total.
    pub day: Option<Day>,
    pub before: Side,
    pub after: Side,
}

/// The default is that of a part that has no link, or is gone.
#[derive(Default)]
pub struct Side {
    link: Option<Link>,
    values: Option<Values>,
}

impl<'a> Share<'a> {
    /// `None` if the entry has no share. Damage is reported, and counts as nothing.
    pub fn read(lineage: &Lineage, batch: u64, entry: &'a Entry) -> Option<Self> {
        let stored = entry.share.as_ref()?;
        let (id, day) = (&entry.id, entry.day());
        let [before, after] = [&stored.before, &stored.after].map(|stored| {
            if stored.image.is_empty() {
                return Side::default();
            }
            let side = Side::decode(lineage, Part::of(day), stored).unwrap_or_default();
            if side.link.is_none() {
                report::unreadable(lineage, &RecordId { id: id.clone() }, &Unreadable::Malformed);
            }
            side
        });
        Some(Self { batch, id, day, before, after })
    }

    /// Whether only its values have changed.
    pub fn has_stayed(&self) -> bool {
        self.before.parents().eq(self.after.parents())
    }
}

impl Side {
    /// With a damaged link, it still has its values.
    fn decode(
        lineage: &Lineage,
        part: Part,
        StoredSide { link, image }: &StoredSide,
    ) -> Option<Self> {
        let layout = codec::split_fingerprint(lineage, image).ok()?.0.clone();
        let mut rest = image.slice(FINGERPRINT_BYTES..);
        let body = placement::of(&layout).take_body(&layout, part, &mut rest)?;
        let values = Snapshot { layout, part, exists: true, body }.values_in(lineage.latest());
        rest.is_empty().then(|| Self { link: Link::decode(lineage, link), values: Some(values) })
    }

    pub fn parents(&self) -> impl Iterator<Item = (&Parent, &Id)> {
        self.link.iter().flat_map(Link::parents)
    }

    pub fn has_values(&self) -> bool {
        self.values.is_some()
    }

    /// That of a dropped field is 0.
    pub fn value(&self, element: Element) -> i64 {
        self.values.as_ref().and_then(|values| values.get(element)).unwrap_or(0)
    }

    pub fn sum(&self, terms: &[Term]) -> i128 {
        let product = |term: &Term| i128::from(self.value(term.element)) * i128::from(term.weight);
        terms.iter().map(product).fold(0, i128::saturating_add)
    }
}
