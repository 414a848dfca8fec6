//! The entries of a journal: how a write names its own, and how a drain reads them.
//!
//! An entry says that some parts of one record have changed. It is a field of a Hash, so the same
//! change to a hot record makes the same entry. `docs/reference/storage.md` describes its bytes.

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
    /// Whether a share has the part's values, as they were when it was sealed.
    pub has_values: bool,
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
        let (parts, rest) = str::from_utf8(name).ok()?.split_once(':')?;
        let (ranked, id) = rest.split_once(':')?;
        let id = Id::new(id).ok()?;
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
        Some(Self { id, parts: parse_parts(parts)?, ranked, risen_to, has_values: false })
    }

    /// For one part in a record's share: the slice of `day`, or else the total.
    pub fn of_share(id: Id, day: Option<Day>, has_values: bool) -> Self {
        Self { id, parts: [day; 2], ranked: Ranked::Any, risen_to: None, has_values }
    }

    pub fn parts(&self) -> &[Option<Day>] {
        if self.parts[0] == self.parts[1] { &self.parts[..1] } else { &self.parts }
    }

    /// The day whose slice has changed, if any.
    pub fn day(&self) -> Option<Day> {
        self.parts[1]
    }
}

pub fn parse_parts(label: &str) -> Option<[Option<Day>; 2]> {
    let day = |number: &str| number.parse().ok().map(Day::from_number);
    match label.split_at_checked(1)? {
        ("t", "") => Some([None, None]),
        ("t", number) => Some([None, Some(day(number)?)]),
        ("s", number) => Some([Some(day(number)?); 2]),
        _ => None,
    }
}

/// Reads a MessagePack list of Lua's strings, which may hold any bytes.
pub fn unpack_strings(packed: Bytes) -> Option<Vec<Bytes>> {
    let mut rest = &packed[..];
    let count = rmp::decode::read_array_len(&mut rest).ok()?;
    let next = |_| {
        let length = rmp::decode::read_str_len(&mut rest).ok()?;
        Some(packed.slice_ref(rest.split_off(..length as usize)?))
    };
    (0..count).map(next).collect()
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

/// How the name of an entry for each of these slices alone begins.
pub fn slice_labels(days: &[Day]) -> Vec<String> {
    days.iter().map(|day| ["s", itoa::Buffer::new().format(day.number())].concat()).collect()
}

/// The names for `lua/records/delete.lua`, which makes an entry for each part that it finds. They
/// are those of [`name_for_part`], with the id given once for up to a thousand days.
#[derive(Serialize)]
pub struct DeletionEntries {
    total: String,
    days: Vec<String>,
    suffix: String,
}

impl DeletionEntries {
    pub fn new(id: &Id, days: &[Day]) -> Self {
        Self {
            total: name_for_part(None, id),
            days: slice_labels(days),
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
                let entry = Entry::parse(name(part, day, ranked, &id).as_bytes(), &[]).unwrap();
                assert_eq!((&entry.id, entry.parts(), entry.day()), (&id, &parts[..], day));
                assert_eq!((entry.ranked, entry.risen_to), (ranked, None));
            }
        }
    }
}
