//! A chunk of a record's actors. `lua/records/actors/` is the twin.
//!
//! A chunk is items in a row. Each is an actor's name, and then a mark for each element in which they
//! are counted. A name starts with one of the bytes 1 to 3, and marks are of the bytes 4 to 31. Nothing
//! else is below 32, so a script finds an actor with one search for their name.

use super::cells::Element;
use crate::id::{Id, plain_number, uuid_bytes, uuid_text};
use crate::redis::Unreadable;

/// What a name starts with. Digits follow the first two, and the id itself follows the last.
const NUMBER: u8 = 1;
const UUID: u8 = 2;
const TEXT: u8 = 3;

/// Some bytes that stand for the digits of a base.
#[derive(Clone, Copy)]
struct Digits {
    zero: u8,
    base: u8,
}

const OF_NAME: Digits = Digits { zero: 32, base: 96 };
/// A mark is a number: the element's index, times 65,536, plus its field's number.
const LEADING_OF_MARK: Digits = Digits { zero: 4, base: 12 };
const LAST_OF_MARK: Digits = Digits { zero: 16, base: 16 };

/// An actor, and the elements in which they are counted. Some may be of fields since dropped.
pub type Actor = (Id, Vec<Element>);

/// The fields of a record's own Hash, for these chunks.
pub fn fields(chunks: &[Vec<u8>]) -> Vec<(String, Vec<u8>)> {
    let count = (chunks.len() > 1).then(|| ("\t".to_owned(), chunks.len().to_string().into()));
    let numbered =
        chunks.iter().enumerate().map(|(number, chunk)| (format!("\t{number}"), chunk.clone()));
    numbered.chain(count).collect()
}

/// The shortest form that gives the id back exactly.
pub fn name(actor: &Id) -> String {
    let text = actor.as_str();
    let (kind, mut number) = match plain_number(text) {
        Some(number) => (NUMBER, number.into()),
        None if let Some(bytes) = uuid_bytes(text) => (UUID, u128::from_be_bytes(bytes)),
        None => return format!("{}{text}", char::from(TEXT)),
    };
    let mut name = String::from(char::from(kind));
    while number > 0 {
        name.insert(1, char::from(OF_NAME.zero + (number % u128::from(OF_NAME.base)) as u8));
        number /= u128::from(OF_NAME.base);
    }
    name
}

pub fn read_chunk(chunk: &[u8]) -> Result<Vec<Actor>, Unreadable> {
    let read_item = |item: &[u8]| {
        let name_length = 1 + item[1..].iter().position(|&byte| byte < OF_NAME.zero)?;
        let (name, marks) = item.split_at(name_length);
        Some((read_name(name)?, read_marks(marks).ok()?))
    };
    let items = chunk.chunk_by(|_, next| !(NUMBER..=TEXT).contains(next));
    items.map(read_item).collect::<Option<_>>().ok_or(Unreadable::Malformed)
}

pub fn read_marks(marks: &[u8]) -> Result<Vec<Element>, Unreadable> {
    let read_mark = |mark: &[u8]| {
        let (leading, last) = mark.split_at(mark.len() - 1);
        let number = LAST_OF_MARK.append(LEADING_OF_MARK.append(0, leading)?, last)?;
        Some(Element::from(u32::try_from(number).ok()?.rotate_left(u16::BITS)))
    };
    let marks = marks.split_inclusive(|&byte| byte >= LAST_OF_MARK.zero);
    marks.map(read_mark).collect::<Option<_>>().ok_or(Unreadable::Malformed)
}

/// Formats 1 and 2 have a field for each actor, with four bytes for each element.
pub fn read_plain(field: Vec<u8>, value: &[u8]) -> Result<Actor, Unreadable> {
    let id = String::from_utf8(field).ok().and_then(|text| Id::new(text).ok());
    let (elements, rest) = value.as_chunks();
    let elements = elements.iter().map(|&bytes| u32::from_be_bytes(bytes).into()).collect();
    Ok((id.filter(|_| rest.is_empty()).ok_or(Unreadable::Malformed)?, elements))
}

fn read_name(name: &[u8]) -> Option<Id> {
    let text = match name.split_first()? {
        (&NUMBER, digits) => OF_NAME.append(0, digits)?.to_string(),
        (&UUID, digits) => uuid_text(OF_NAME.append(0, digits)?.to_be_bytes()),
        (&TEXT, text) => str::from_utf8(text).ok()?.to_owned(),
        _ => return None,
    };
    Id::new(text).ok()
}

impl Digits {
    /// `number`, with these digits written after it.
    fn append(self, number: u128, digits: &[u8]) -> Option<u128> {
        digits.iter().try_fold(number, |number, byte| {
            let digit = byte.checked_sub(self.zero).filter(|&digit| digit < self.base)?;
            number.checked_mul(self.base.into())?.checked_add(digit.into())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_id_comes_back_exactly_and_numbers_and_uuids_are_short() {
        let uuid = "fb7e3c1a-52d4-4f0e-9a61-c3d2e1f00a9b";
        for (text, length) in [
            ("0", 1),
            ("007", 4),
            ("9999999", 5),
            ("18446744073709551615", 11),
            ("18446744073709551616", 21),
            ("00000000-0000-0000-0000-000000000000", 1),
            (uuid, 21),
            (&uuid.to_uppercase(), 37),
            ("é ~", 5),
        ] {
            let id = Id::new(text).unwrap();
            let chunk = format!("{0}\x11{0}\x05\x10\x1f", name(&id));
            let element = |field| Element { field, index: 0 };
            let actors =
                [(id.clone(), vec![element(1)]), (id.clone(), vec![element(16), element(15)])];
            assert_eq!(
                (read_chunk(chunk.as_bytes()), name(&id).len()),
                (Ok(actors.into()), length)
            );
        }
    }

    #[test]
    fn a_chunk_that_is_cut_or_foreign_is_refused() {
        for chunk in ["junk", "\x03ana", "\x03ana\x05", "\x03\x10", "\x03ana\x10x", "\x10"] {
            assert_eq!(read_chunk(chunk.as_bytes()), Err(Unreadable::Malformed), "{chunk:?}");
        }
    }
}
