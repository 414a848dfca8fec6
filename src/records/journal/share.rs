//! What one part of a record owes its parents: its values as they last heard of them, and as they are.

use bytes::Bytes;

use super::entry::Entry;
use crate::calendar::Day;
use crate::id::Id;
use crate::layouts::cells::{Element, Part};
use crate::layouts::codec::{self, Values};
use crate::layouts::layout::{FINGERPRINT_BYTES, RecordId};
use crate::layouts::lineage::Lineage;
use crate::layouts::link::Link;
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
    /// `None` if it is damaged.
    pub link: Option<Link>,
    before: Option<Values>,
    after: Option<Values>,
}

impl<'a> Share<'a> {
    /// `None` if the entry has no share, or a damaged one. Damage is reported.
    pub fn read(lineage: &Lineage, batch: u64, entry: &'a Entry) -> Option<Self> {
        let stored = entry.share.as_ref()?;
        let (id, day) = (&entry.id, entry.day());
        let report =
            |cause: &_| _ = report::unreadable(lineage, &RecordId { id: id.clone() }, cause);
        let decode = |image| decode(lineage, Part::of(day), image).inspect_err(report).ok();
        let link = Link::decode(lineage, &stored.link);
        if link.is_none() {
            report(&Unreadable::Malformed);
        }
        Some(Self {
            batch,
            id,
            day,
            link,
            before: decode(&stored.before)?,
            after: decode(&stored.after)?,
        })
    }

    /// Whether the part has been deleted, or has left these parents.
    pub fn is_gone(&self) -> bool {
        self.after.is_none()
    }

    /// One value, before and after. That of a dropped field is 0.
    pub fn values(&self, element: Element) -> [i64; 2] {
        [&self.before, &self.after]
            .map(|values| values.as_ref().and_then(|values| values.get(element)).unwrap_or(0))
    }

    /// By how much the weighted sum of some stored values has changed.
    pub fn change_of(&self, terms: &[Term]) -> i128 {
        let change = |term: &Term| {
            let [before, after] = self.values(term.element).map(i128::from);
            (after - before).saturating_mul(term.weight.into())
        };
        terms.iter().map(change).fold(0, i128::saturating_add)
    }
}

/// An empty image has no values.
fn decode(lineage: &Lineage, part: Part, image: &Bytes) -> Result<Option<Values>, Unreadable> {
    if image.is_empty() {
        return Ok(None);
    }
    let layout = codec::split_fingerprint(lineage, image)?.0.clone();
    let mut rest = image.slice(FINGERPRINT_BYTES..);
    let body = placement::of(&layout).take_body(&layout, part, &mut rest);
    let body = body.filter(|_| rest.is_empty()).ok_or(Unreadable::Malformed)?;
    Ok(Some(Snapshot { layout, part, exists: true, body }.values_in(lineage.latest())))
}
