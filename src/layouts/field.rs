//! A field's integer type, and what happens at the ends of its range.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::id::plain_number;

/// One of `BITFIELD`'s types: `u1` to `u63`, or `i1` to `i64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct FieldType {
    signed: bool,
    bits: u8,
}

impl FieldType {
    pub const FLAG: Self = Self { signed: false, bits: 1 };

    /// The type with the fewest bits that holds both `min` and `max`.
    pub fn narrowest(min: i64, max: i64) -> Self {
        if min >= 0 {
            return Self { signed: false, bits: bits_to_hold(max).max(1) };
        }
        // In two's complement, a negative number needs as many bits as its inverse, and the sign.
        let magnitude_bits = bits_to_hold(!min).max(bits_to_hold(max));
        Self { signed: true, bits: magnitude_bits + 1 }
    }

    /// The type of a day's net change, which can be the whole range in either direction.
    pub fn for_slice(self) -> Self {
        Self { signed: true, bits: (self.bits + 1).min(64) }
    }

    pub fn signed(self) -> bool {
        self.signed
    }

    pub fn bits(self) -> usize {
        self.bits.into()
    }

    pub fn min(self) -> i64 {
        if self.signed { i64::MIN >> (64 - self.bits) } else { 0 }
    }

    pub fn max(self) -> i64 {
        let magnitude_bits = if self.signed { self.bits - 1 } else { self.bits };
        i64::MAX >> (63 - magnitude_bits)
    }
}

/// How many bits `value` takes without a sign. Zero and negative values take none.
fn bits_to_hold(value: i64) -> u8 {
    (i64::BITS - value.max(0).leading_zeros()) as u8
}

impl FromStr for FieldType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (sign, digits) = text.split_at_checked(1).unwrap_or_default();
        match (sign, plain_number(digits)) {
            ("u", Some(bits @ 1..=63)) => Ok(Self { signed: false, bits: bits as u8 }),
            ("i", Some(bits @ 1..=64)) => Ok(Self { signed: true, bits: bits as u8 }),
            _ => Err(format!("{text:?} is not a type: use u1 to u63, or i1 to i64")),
        }
    }
}

impl TryFrom<String> for FieldType {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<FieldType> for String {
    fn from(kind: FieldType) -> Self {
        kind.to_string()
    }
}

impl fmt::Display for FieldType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.signed { 'i' } else { 'u' };
        write!(f, "{sign}{}", self.bits)
    }
}

/// What a write does when its result would leave the field's range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Overflow {
    /// Stop at the end of the range.
    Sat,
    /// Refuse the write.
    Fail,
    /// Continue from the other end of the range.
    Wrap,
}

impl Overflow {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Sat => "sat",
            Self::Fail => "fail",
            Self::Wrap => "wrap",
        }
    }
}

/// One end of a field's range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bound {
    Min,
    Max,
}

impl Bound {
    pub const BOTH: [Self; 2] = [Self::Min, Self::Max];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Min => "min",
            Self::Max => "max",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_narrowest_type_holds_the_range_and_no_narrower_one_does() {
        let cases = [
            (0, 0, "u1"),
            (0, 10_000, "u14"),
            (0, i64::MAX, "u63"),
            (-1, 0, "i1"),
            (-128, 127, "i8"),
            (-129, 0, "i9"),
            (-1, 128, "i9"),
            (i64::MIN, 0, "i64"),
        ];
        for (min, max, name) in cases {
            assert_eq!(FieldType::narrowest(min, max).to_string(), name);
        }
    }

    #[test]
    fn ranges_are_exact_at_both_extremes() {
        let range = |name: &str| name.parse().map(|kind: FieldType| (kind.min(), kind.max()));
        assert_eq!(range("u1"), Ok((0, 1)));
        assert_eq!(range("i1"), Ok((-1, 0)));
        assert_eq!(range("u63"), Ok((0, i64::MAX)));
        assert_eq!(range("i64"), Ok((i64::MIN, i64::MAX)));
    }

    #[test]
    fn a_type_that_bitfield_lacks_is_refused() {
        for name in ["u64", "i0", "é", ""] {
            assert!(name.parse::<FieldType>().is_err(), "{name:?}");
        }
    }
}
