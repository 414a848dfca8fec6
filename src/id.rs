//! Ids, which callers choose, and names, which operators choose.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::bounds::{ID_BYTES_MAX, NAME_BYTES_MAX};
use crate::digest::Digest;

/// The id of a record, a limiter or an actor. Ids are compared byte for byte.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Id(String);

/// Why a text is not an id. The message never quotes the text, which may be a secret.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidId {
    #[error("an id cannot be empty")]
    Empty,
    #[error("an id has at most {ID_BYTES_MAX} bytes, and this one has {0}")]
    TooLong(usize),
    #[error("an id cannot hold a line break or other control characters")]
    Control,
    #[error("an id cannot be `.` or `..`, which clients remove from paths")]
    Dots,
    #[error("this layout has dense ids, which are plain decimal integers below 2^64 (7, not 007)")]
    NotDense,
}

impl Id {
    pub fn new(text: impl Into<String>) -> Result<Self, InvalidId> {
        let text = text.into();
        match text.as_str() {
            "" => Err(InvalidId::Empty),
            "." | ".." => Err(InvalidId::Dots),
            _ if text.len() > ID_BYTES_MAX => Err(InvalidId::TooLong(text.len())),
            _ if text.chars().any(char::is_control) => Err(InvalidId::Control),
            _ => Ok(Self(text)),
        }
    }

    /// The text itself if it is a valid id, and otherwise its hash, as for a long API key.
    pub fn or_hash(bytes: &[u8]) -> Self {
        let as_text = str::from_utf8(bytes).ok().and_then(|text| Self::new(text).ok());
        as_text.unwrap_or_else(|| Self(Digest::of(bytes).hex()))
    }

    /// One spelling for all that differ only in letter case.
    pub fn fold_case(&self) -> Self {
        // Lowering alone would leave `ß` apart from `SS`, and a final sigma apart from the other.
        let upper = self.0.chars().flat_map(char::to_lowercase).flat_map(char::to_uppercase);
        Self::or_hash(upper.flat_map(char::to_lowercase).collect::<String>().as_bytes())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Id {
    type Error = InvalidId;

    fn try_from(text: String) -> Result<Self, InvalidId> {
        Self::new(text)
    }
}

impl From<i128> for Id {
    fn from(number: i128) -> Self {
        Self(number.to_string())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Reads a number in its one plain spelling, so that no two texts mean the same number.
pub fn plain_number(text: &str) -> Option<u64> {
    let is_plain = text == "0" || text.starts_with(|first| matches!(first, '1'..='9'));
    if is_plain { text.parse().ok() } else { None }
}

/// Reads a UUID in its usual spelling only, with hyphens and in lower case.
pub fn uuid_bytes(text: &str) -> Option<[u8; 16]> {
    let bytes = hex::FromHex::from_hex(text.replace('-', "")).ok()?;
    (uuid_text(bytes) == text).then_some(bytes)
}

pub fn uuid_text(bytes: [u8; 16]) -> String {
    const GROUP_DIGITS: [usize; 5] = [8, 4, 4, 4, 12];

    let mut digits = hex::encode(bytes);
    GROUP_DIGITS.map(|length| digits.drain(..length).collect::<String>()).join("-")
}

/// Checks the name of a field, flag, policy or event, or one half of a layout's name.
pub fn check_name(name: &str) -> Result<(), String> {
    let length = name.len();
    if length > NAME_BYTES_MAX {
        return Err(format!(
            "a name has at most {NAME_BYTES_MAX} bytes, and this one has {length}"
        ));
    }
    let starts_with_letter = name.starts_with(|first: char| first.is_ascii_lowercase());
    let all_allowed = name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-'));
    if !starts_with_letter || !all_allowed {
        return Err(format!("the name {name:?} does not match [a-z][a-z0-9_-]*"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_measured_in_bytes() {
        assert!(Id::new("é".repeat(100)).is_ok());
        assert_eq!(Id::new("é".repeat(101)), Err(InvalidId::TooLong(202)));
    }

    #[test]
    fn spellings_that_differ_in_case_fold_to_one_id() {
        let fold = |text: &str| Id::new(text).unwrap().fold_case();
        for spellings in
            [["Kim@Example.org", "kim@example.ORG"], ["STRASSE", "straße"], ["ΟΔΟΣ", "οδος"]]
        {
            assert_eq!(fold(spellings[0]), fold(spellings[1]));
        }
        // Each of these grows by a byte, which takes the id past its limit.
        assert_eq!(fold(&"Ⱥ".repeat(100)).as_str().len(), 32);
    }

    #[test]
    fn a_number_has_one_plain_spelling() {
        assert_eq!(plain_number("0"), Some(0));
        assert_eq!(plain_number("70"), Some(70));
        for other in ["007", "+7", "-7", "7.0", " 7", "", "18446744073709551616"] {
            assert_eq!(plain_number(other), None, "{other:?}");
        }
    }
}
