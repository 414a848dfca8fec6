//! A record's link: the ids of its parents, and the version that says what it adds to them.
//!
//! It is MessagePack values in a row: the version's number, and then an id or nil for each of that
//! version's parents. An id takes the shortest form that gives it back exactly.

use std::collections::BTreeMap;
use std::sync::Arc;

use rmp::{Marker, decode, encode};

use super::layout::Layout;
use super::lineage::Lineage;
use super::parents::Parent;
use crate::id::{Id, plain_number, uuid_bytes, uuid_text};

/// A record's parents, by name. One that it lacks is left out.
pub type ParentIds = BTreeMap<String, Id>;

pub struct Link {
    pub version: Arc<Layout>,
    /// One for each of that version's parents.
    ids: Vec<Option<Id>>,
}

impl Link {
    /// `None` if the bytes are no link, or are of a version that `lineage` lacks.
    pub fn decode(lineage: &Lineage, mut bytes: &[u8]) -> Option<Self> {
        let version = Arc::clone(lineage.by_version(decode::read_int(&mut bytes).ok()?)?);
        let ids = version.parents.iter().map(|_| take_id(&mut bytes)).collect::<Option<_>>()?;
        bytes.is_empty().then_some(Self { version, ids })
    }

    /// The link to those of `ids` that `layout` has a parent for. Without any, it is empty.
    pub fn encode(layout: &Layout, ids: &ParentIds) -> Vec<u8> {
        let ids: Vec<_> = layout.parents.iter().map(|parent| ids.get(&parent.name)).collect();
        let mut bytes = Vec::new();
        if ids.iter().any(Option::is_some) {
            write(&mut bytes, layout.parents_since, &ids).expect("a Vec takes any bytes");
        }
        bytes
    }

    pub fn parents(&self) -> impl Iterator<Item = (&Parent, &Id)> {
        let pairs = self.version.parents.iter().zip(&self.ids);
        pairs.filter_map(|(parent, id)| Some((parent, id.as_ref()?)))
    }

    /// The parents that `latest` still has.
    pub fn ids(&self, latest: &Layout) -> ParentIds {
        let kept = self.parents().filter(|(parent, _)| latest.parent(&parent.name).is_ok());
        kept.map(|(parent, id)| (parent.name.clone(), id.clone())).collect()
    }
}

fn write(out: &mut Vec<u8>, version: u32, ids: &[Option<&Id>]) -> std::io::Result<()> {
    encode::write_uint(out, version.into())?;
    for id in ids {
        match id.map(Id::as_str) {
            None => encode::write_nil(out)?,
            Some(text) if let Some(number) = plain_number(text) => {
                _ = encode::write_uint(out, number)?
            }
            Some(text) if let Some(bytes) = uuid_bytes(text) => encode::write_bin(out, &bytes)?,
            Some(text) => encode::write_str(out, text)?,
        }
    }
    Ok(())
}

fn take_id(bytes: &mut &[u8]) -> Option<Option<Id>> {
    let text = match Marker::from_u8(*bytes.first()?) {
        Marker::Null => return decode::read_nil(bytes).ok().map(|()| None),
        Marker::Bin8 => {
            let length = decode::read_bin_len(bytes).ok()?;
            uuid_text(bytes.split_off(..length as usize)?.try_into().ok()?)
        }
        Marker::FixStr(_) | Marker::Str8 => {
            let length = decode::read_str_len(bytes).ok()?;
            str::from_utf8(bytes.split_off(..length as usize)?).ok()?.to_owned()
        }
        _ => decode::read_int::<u64, _>(bytes).ok()?.to_string(),
    };
    Id::new(text).ok().map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_id_comes_back_exactly_and_numbers_and_uuids_are_short() {
        let uuid = "0b7e3c1a-52d4-4f0e-9a61-c3d2e1f00a9b";
        let (upper, bare, long) = (uuid.to_uppercase(), uuid.replace('-', ""), "é".repeat(100));
        for (text, length) in [
            ("7", 1),
            ("007", 4),
            ("-7", 3),
            ("1000000", 5),
            ("18446744073709551615", 9),
            ("18446744073709551616", 21),
            (uuid, 18),
            (&upper, 38),
            (&bare, 34),
            (&long, 202),
        ] {
            let id = Id::new(text).unwrap();
            let mut bytes = Vec::new();
            write(&mut bytes, 1, &[Some(&id)]).unwrap();
            assert_eq!((take_id(&mut &bytes[1..]), bytes.len() - 1), (Some(Some(id)), length));
        }
    }
}
