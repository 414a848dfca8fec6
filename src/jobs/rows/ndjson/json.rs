//! JSON that is taken apart a level at a time, so that any value can tell its column, no number
//! passes through a double, and no repeated member hides another.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::jobs::rows::validator::quote;

/// One well-formed value, as a slice of its line.
#[derive(Clone, Copy)]
pub struct RawJson<'a> {
    text: &'a str,
}

/// One name and value of an object.
pub struct JsonMember<'a> {
    pub name: Cow<'a, str>,
    pub value: RawJson<'a>,
}

pub struct JsonError<'a> {
    /// The slice of the line that starts where the error is.
    at: &'a str,
    cause: String,
}

impl<'a> RawJson<'a> {
    pub fn parse(line: &'a str) -> Result<Self, JsonError<'a>> {
        match serde_json::from_str(line) {
            Ok(raw) => Ok(Self::new(raw)),
            Err(error) => Err(JsonError::of_syntax(line, &error)),
        }
    }

    fn new(raw: &'a RawValue) -> Self {
        Self { text: raw.get() }
    }

    /// An error that points at this value.
    pub fn error(self, cause: impl Into<String>) -> JsonError<'a> {
        JsonError { at: self.text, cause: cause.into() }
    }

    pub fn is_null(self) -> bool {
        self.text == "null"
    }

    pub fn is_array(self) -> bool {
        self.text.starts_with('[')
    }

    pub fn members(self) -> Result<Vec<JsonMember<'a>>, JsonError<'a>> {
        let MemberList(members) = self.deserialize("an object")?;
        let mut names = HashSet::with_capacity(members.len());
        for member in &members {
            let is_new = names.insert(&member.name);
            if !is_new {
                return Err(member.value.error(format!("{} is given twice", quote(&member.name))));
            }
        }
        Ok(members)
    }

    pub fn items(self) -> Result<impl Iterator<Item = Self>, JsonError<'a>> {
        let items: Vec<&RawValue> = self.deserialize("an array")?;
        Ok(items.into_iter().map(Self::new))
    }

    /// What a string holds, or the digits of an integer.
    pub fn id(self) -> Result<Cow<'a, str>, JsonError<'a>> {
        let is_integer = self.text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        if is_integer { Ok(self.text.into()) } else { self.string() }
    }

    /// What a string holds, or anything else as it is written.
    pub fn text(self) -> Result<Cow<'a, str>, JsonError<'a>> {
        if self.text.starts_with('"') { self.string() } else { Ok(self.text.into()) }
    }

    fn string(self) -> Result<Cow<'a, str>, JsonError<'a>> {
        let JsonString(text) = self.deserialize("a string or an integer")?;
        Ok(text)
    }

    fn deserialize<T: Deserialize<'a>>(self, expected: &str) -> Result<T, JsonError<'a>> {
        serde_json::from_str(self.text)
            .map_err(|_| self.error(format!("expected {expected}, not {}", quote(self.text))))
    }
}

impl<'a> JsonError<'a> {
    fn of_syntax(line: &'a str, error: &serde_json::Error) -> Self {
        // The parser sees one line at a time, so the position in its message would mislead.
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        let offset = line.floor_char_boundary(error.column().saturating_sub(1));
        Self {
            at: &line[offset..],
            cause: format!("{cause}; each line has to be one whole JSON object"),
        }
    }

    /// Gives the column and the cause. `line` must be the very text that was parsed.
    pub fn describe(&self, line: &str) -> String {
        let offset = self.at.as_ptr().addr() - line.as_ptr().addr();
        let column = line[..offset].chars().count() + 1;
        format!("column {column}: {}", self.cause)
    }
}

/// A string that is borrowed from the line, unless it has escapes.
#[derive(Deserialize)]
struct JsonString<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members in their order, repeated ones included.
struct MemberList<'a>(Vec<JsonMember<'a>>);

struct MemberListVisitor;

impl<'de> Deserialize<'de> for MemberList<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MemberListVisitor)
    }
}

impl<'de> Visitor<'de> for MemberListVisitor {
    type Value = MemberList<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((JsonString(name), raw)) = map.next_entry()? {
            members.push(JsonMember { name, value: RawJson::new(raw) });
        }
        Ok(MemberList(members))
    }
}
