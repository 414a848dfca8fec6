//! JSON that is taken apart a level at a time, so that any value can tell its column, no number
//! passes through a double, and no repeated member hides another.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::jobs::transfer::rules::quote;

/// One well-formed value, as a part of its line.
#[derive(Clone, Copy)]
pub struct Json<'a>(&'a str);

/// What is wrong, and the part of the line where it is.
pub struct Fault<'a> {
    at: &'a str,
    cause: String,
}

impl<'a> Json<'a> {
    pub fn parse(line: &'a str) -> Result<Self, Fault<'a>> {
        serde_json::from_str(line).map(|raw: &RawValue| Self(raw.get())).map_err(|error| {
            let (message, offset) = (error.to_string(), error.column().saturating_sub(1));
            let cause = message.split(" at line ").next().unwrap_or_default();
            Fault {
                at: &line[line.floor_char_boundary(offset)..],
                cause: format!("{cause}; each line has to be one whole JSON object"),
            }
        })
    }

    pub fn fault(self, cause: impl Into<String>) -> Fault<'a> {
        Fault { at: self.0, cause: cause.into() }
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn members(self) -> Result<Vec<(Cow<'a, str>, Self)>, Fault<'a>> {
        let Members(members) = self.read("an object")?;
        let mut names = HashSet::with_capacity(members.len());
        if let Some((name, value)) = members.iter().find(|(name, _)| !names.insert(name)) {
            return Err(value.fault(format!("{} is given twice", quote(name))));
        }
        Ok(members)
    }

    pub fn items(self) -> Result<impl Iterator<Item = Self>, Fault<'a>> {
        Ok(self.read::<Vec<&RawValue>>("an array")?.into_iter().map(|raw| Self(raw.get())))
    }

    /// A string, or the digits of an integer.
    pub fn id(self) -> Result<Cow<'a, str>, Fault<'a>> {
        if self.0.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
            return Ok(self.0.into());
        }
        self.read("a string or an integer").map(|Text(text)| text)
    }

    /// What a string holds, or anything else as it is written.
    pub fn text(self) -> Result<Cow<'a, str>, Fault<'a>> {
        if self.0.starts_with('"') { self.id() } else { Ok(self.0.into()) }
    }

    fn read<T: Deserialize<'a>>(self, wanted: &str) -> Result<T, Fault<'a>> {
        serde_json::from_str(self.0)
            .map_err(|_| self.fault(format!("expected {wanted}, not {}", quote(self.0))))
    }
}

impl Fault<'_> {
    /// `line` is the text that was parsed.
    pub fn describe(&self, line: &str) -> String {
        let offset = self.at.as_ptr().addr() - line.as_ptr().addr();
        format!("column {}: {}", line[..offset].chars().count() + 1, self.cause)
    }
}

/// Borrowed, unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Members<'a>(Vec<(Cow<'a, str>, Json<'a>)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Text(name), raw)) = map.next_entry::<_, &RawValue>()? {
            self.0.push((name, Json(raw.get())));
        }
        Ok(self)
    }
}
