//! A record's values, and their form as bits.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cells::{Element, Field, Part};
use super::field::FieldType;
use super::layout::Layout;
use super::lineage::Lineage;
use super::sums::Term;
use crate::redis::Unreadable;

/// Every value of one part of a record, under one version.
#[derive(Clone, Debug)]
pub struct Values {
    pub layout: Arc<Layout>,
    numbers: Vec<i64>,
}

impl Values {
    pub fn zeros(layout: &Arc<Layout>) -> Self {
        Self { layout: Arc::clone(layout), numbers: vec![0; layout.value_count()] }
    }

    /// Reads `body`, which version `written` packed, as the same or a later version sees it.
    pub fn unpack(layout: &Arc<Layout>, written: &Layout, part: Part, body: &[u8]) -> Self {
        let mut values = Self::zeros(layout);
        for old in &written.fields {
            let Some(field) = layout.numbered(old.number) else { continue };
            let Some(cells) = old.cells(part) else { continue };
            for index in 0..old.count() {
                values.numbers[field.first + index] =
                    read(body, cells.offset_of(index), cells.kind);
            }
        }
        values.work_out_sums();
        values
    }

    /// The given values, and zeros otherwise. Those without a place in `part` are left out.
    pub fn sparse(layout: &Arc<Layout>, part: Part, given: &BTreeMap<Element, i64>) -> Self {
        let mut values = Self::zeros(layout);
        let placed = given.iter().filter(|&(&element, _)| layout.cells(element, part).is_some());
        values.set(placed.map(|(&element, &value)| (element, value)));
        values
    }

    /// Refuses values that no write could have stored.
    pub fn checked(self, part: Part) -> Result<Self, Unreadable> {
        for field in &self.layout.fields {
            if let Some(cells) = field.cells(part)
                && !self.of(field).iter().all(|&value| cells.holds(value))
            {
                return Err(Unreadable::OutOfRange(field.name.clone()));
            }
        }
        Ok(self)
    }

    pub fn of(&self, field: &Field) -> &[i64] {
        &self.numbers[field.first..field.first + field.count()]
    }

    pub fn get(&self, element: Element) -> Option<i64> {
        let field = self.layout.numbered(element.field)?;
        self.of(field).get(usize::from(element.index)).copied()
    }

    /// Takes stored values, and leaves out those of dropped fields.
    pub fn set(&mut self, values: impl IntoIterator<Item = (Element, i64)>) {
        for (element, value) in values {
            if let Some(field) = self.layout.numbered(element.field) {
                self.numbers[field.first + usize::from(element.index)] = value;
            }
        }
        self.work_out_sums();
    }

    /// A sum fits 64 bits unless a term is out of range, which [`Self::checked`] refuses.
    fn work_out_sums(&mut self) {
        for field in self.layout.sums() {
            let product =
                |term: &Term| self.get(term.element).unwrap_or(0).wrapping_mul(term.weight);
            self.numbers[field.first] = field.terms.iter().map(product).fold(0, i64::wrapping_add);
        }
    }

    /// For a mask: the flags that are held, with their bit numbers.
    pub fn flags(&self) -> impl Iterator<Item = (usize, &str)> {
        let held = self.layout.fields.iter().filter(|flag| !flag.retired && self.of(flag) == [1]);
        held.map(|flag| (flag.first, flag.name.as_str()))
    }
}

/// Splits a stored string into the version that wrote it and the bytes after the fingerprint.
pub fn split_fingerprint<'a>(
    lineage: &'a Lineage,
    stored: &'a [u8],
) -> Result<(&'a Arc<Layout>, &'a [u8]), Unreadable> {
    let (fingerprint, body) = stored.split_first_chunk().ok_or(Unreadable::Malformed)?;
    let fingerprint = u32::from_be_bytes(*fingerprint);
    match lineage.by_fingerprint(fingerprint) {
        Some(written) => Ok((written, body)),
        None => Err(Unreadable::UnknownFingerprint(fingerprint)),
    }
}

/// The bits of a `part` with these values, and zeros otherwise. Each must have a place there.
pub fn pack(layout: &Layout, part: Part, values: &[(Element, i64)]) -> Vec<u8> {
    let mut body = vec![0; layout.bytes(part)];
    for &(element, value) in values {
        let cells = layout.cells(element, part).expect("the element has a place");
        let offset = cells.offset_of(element.index.into());
        let at_top = u128::from(value.cast_unsigned()) << (128 - cells.kind.bits());
        let window = (at_top >> (offset % 8)).to_be_bytes();
        for (byte, bits) in body[offset / 8..].iter_mut().zip(window) {
            *byte |= bits;
        }
    }
    body
}

/// Reads as `BITFIELD GET` does: most significant bit first, and zeros past the end.
pub fn read(bytes: &[u8], offset: usize, kind: FieldType) -> i64 {
    let rest = bytes.get(offset / 8..).unwrap_or_default();
    let mut window = [0; 16];
    let length = rest.len().min(window.len());
    window[..length].copy_from_slice(&rest[..length]);
    let at_top = u128::from_be_bytes(window) << (offset % 8);
    let bits_below = 128 - kind.bits();
    if kind.signed() {
        (at_top.cast_signed() >> bits_below) as i64
    } else {
        (at_top >> bits_below) as i64
    }
}
