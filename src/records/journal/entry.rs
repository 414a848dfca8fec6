//! The entries of a journal: how a write names its own, and how a drain reads them.
//!
//! An entry says that some parts of one record have changed. It is a field of a Hash, so the same
//! change to a hot record makes the same entry. `docs/storage.md` describes its bytes.

use std::mem::take;

use bytes::{Buf, Bytes};
use serde::Serialize;

use crate::calendar::Day;
use crate::id::Id;
use crate::layouts::cells::{Element, Field, Part};
use crate::layouts::layout::Layout;
use crate::records::store::prepared::PreparedWrite;
use crate::records::update::Change;

/// Most names have this much or less before their id, and so are built without growing.
const PREFIX_BYTES: usize = 16;

#[derive(Debug, PartialEq)]
pub struct Entry {
    pub id: Id,
    /// The parts that have changed, in order: `None` for the total, and a day for its slice.
    parts: [Option<Day>; 2],
    pub ranked: Ranked,
    /// For each part, the ranked value after the last write, if that was a plain increment.
    pub risen_to: Option<[i64; 2]>,
    /// For one part of a record that has parents.
    pub share: Option<Box<StoredShare>>,
}

/// The two sides that `lua/records/shares.lua` notes. One without a link is empty.
#[derive(Debug, PartialEq)]
pub struct StoredShare {
    pub before: Bytes,
    pub after: Bytes,
}

/// Which of the record's ranked values may have changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ranked {
    None,
    One(Element),
    Any,
}

impl Entry {
    /// `None` if tallybit would not have written it.
    pub fn parse(name: &[u8], mut value: &[u8]) -> Option<Self> {
        let (name, share) = match name.strip_suffix(b"\n") {
            Some(name) => (name, Some(StoredShare::parse(take(&mut value))?)),
            None => (name, None),
        };
        let (parts, rest) = str::from_utf8(name).ok()?.split_once(':')?;
        let (ranked, id) = rest.split_once(':')?;
        let day = |number: &str| number.parse().ok().map(Day::from_number);
        let parts = match parts.split_at_checked(1)? {
            ("t", "") => [None, None],
            ("t", number) => [None, Some(day(number)?)],
            ("s", number) => [Some(day(number)?); 2],
            _ => return None,
        };
        let ranked = match ranked {
            "" => Ranked::None,
            "*" => Ranked::Any,
            element => {
                let (field, index) = element.split_once('.')?;
                Ranked::One(Element { field: field.parse().ok()?, index: index.parse().ok()? })
            }
        };
        let mut next_value = || value.try_get_f64().ok().map(|number| number as i64);
        let risen_to = next_value().zip(next_value()).map(Into::into);
        Some(Self { id: Id::new(id).ok()?, parts, ranked, risen_to, share })
    }

    pub fn parts(&self) -> &[Option<Day>] {
        if self.parts[0] == self.parts[1] { &self.parts[..1] } else { &self.parts }
    }

    /// Whether it has the part's values as they were when it was sealed.
    pub fn has_values(&self) -> bool {
        self.share.as_ref().is_some_and(|share| !share.after.is_empty())
    }

    /// The day whose slice has changed, if any.
    pub fn day(&self) -> Option<Day> {
        self.parts[1]
    }
}

impl StoredShare {
    fn parse(sides: &[u8]) -> Option<Box<Self>> {
        let mut after = Bytes::copy_from_slice(sides);
        let length = after.try_get_u32().ok()? as usize;
        let before = (length <= after.len()).then(|| after.split_to(length))?;
        Some(Box::new(Self { before, after }))
    }
}

/// What the entry for these changes says of the ranked values. `None` if they need no entry.
pub fn needed_for<'a>(
    layout: &Layout,
    changes: impl Iterator<Item = &'a Change>,
    replaces_all: bool,
    is_shared: bool,
) -> Option<Ranked> {
    if !layout.has_journal() {
        return None;
    }
    let ranked = if replaces_all { Ranked::Any } else { ranked(layout, changes) };
    (is_shared || layout.definition.changes.is_some() || ranked != Ranked::None).then_some(ranked)
}

/// `None` if the write needs no entry.
pub fn name_for_write(prepared: &PreparedWrite) -> Option<String> {
    Some(name(prepared.part, prepared.day, prepared.entry?, &prepared.write.record.id))
}

/// For the slice of `day`, or else the total, when all of it is replaced.
pub fn name_for_part(day: Option<Day>, id: &Id) -> String {
    name(Part::of(day), day, Ranked::Any, id)
}

/// The names for a script that makes an entry for each part that it finds of a record. They
/// are those of [`name_for_part`], with the id given once for up to a thousand days.
#[derive(Serialize)]
pub struct PartEntries {
    total: String,
    days: Vec<String>,
    suffix: String,
}

impl PartEntries {
    pub fn new(id: &Id, days: &[Day]) -> Self {
        Self {
            total: name_for_part(None, id),
            days: days.iter().map(|day| format!("s{}", day.number())).collect(),
            suffix: format!(":*:{id}"),
        }
    }
}

fn ranked<'a>(layout: &Layout, changes: impl Iterator<Item = &'a Change>) -> Ranked {
    let with_sums = |change: &Change| {
        let element = change.element;
        let sums =
            layout.sums().filter(move |sum| sum.terms.iter().any(|term| term.element == element));
        sums.flat_map(Field::elements).chain([element])
    };
    let mut ranked = changes.flat_map(with_sums).filter(|&element| layout.is_ranked(element));
    match ranked.next() {
        None => Ranked::None,
        Some(first) if ranked.all(|other| other == first) => Ranked::One(first),
        Some(_) => Ranked::Any,
    }
}

/// With a total, `day` is that of the slice that moves along with it.
fn name(part: Part, day: Option<Day>, ranked: Ranked, id: &Id) -> String {
    let mut name = String::with_capacity(PREFIX_BYTES + id.as_str().len());
    name.push(if part == Part::Total { 't' } else { 's' });
    let mut number = itoa::Buffer::new();
    name.extend([day.map_or("", |day| number.format(day.number())), ":"]);
    match ranked {
        Ranked::None => {}
        Ranked::Any => name.push('*'),
        Ranked::One(Element { field, index }) => {
            name.extend([number.format(field), "."]);
            name.push_str(number.format(index));
        }
    }
    name.extend([":", id.as_str()]);
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_reads_back_as_it_was_written_whatever_its_id_holds() {
        let id = Id::new("t1:*:é, {x}").unwrap();
        let day = Some(Day::from_number(20_812));
        let element = Element { field: 3, index: 17 };
        for (part, day, parts) in [
            (Part::Total, None, vec![None]),
            (Part::Total, day, vec![None, day]),
            (Part::Slice, day, vec![day]),
        ] {
            for ranked in [Ranked::None, Ranked::One(element), Ranked::Any] {
                let entry = Entry::parse(name(part, day, ranked, &id).as_bytes(), b"").unwrap();
                assert_eq!((&entry.id, entry.parts(), entry.day()), (&id, &parts[..], day));
                assert_eq!((entry.ranked, entry.risen_to), (ranked, None));
            }
        }
    }
}
