//! What every feature's store works with: the client, the namespace of its keys, and the clock.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use super::client::Redis;
use super::slot::ScratchKeys;
use crate::clock::Clock;

#[derive(Clone)]
pub struct Context {
    pub redis: Arc<Redis>,
    pub namespace: Namespace,
    pub clock: Clock,
}

/// What every key starts with. `docs/reference/storage.md` lists the keys, and stored data depends on them never
/// changing.
#[derive(Clone, Debug)]
pub struct Namespace(Arc<str>);

impl FromStr for Namespace {
    type Err = &'static str;

    fn from_str(namespace: &str) -> Result<Self, Self::Err> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_-.:".contains(c);
        if namespace.is_empty() || !namespace.chars().all(allowed) {
            return Err("a namespace is one or more letters, digits, `_`, `-`, `.` or `:`");
        }
        Ok(Self(namespace.into()))
    }
}

impl Namespace {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Matches every key of the namespace.
    pub fn pattern(&self) -> String {
        format!("{self}:*")
    }

    pub fn scratch(&self) -> ScratchKeys {
        ScratchKeys::new(format!("{self}:scratch:"))
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Spells an id for a hash tag. It percent-encodes what would end the tag, start a suffix or
/// match as a pattern.
pub fn escape(id: &str) -> Cow<'_, str> {
    let special = |c| matches!(c, '%' | '{' | '}' | ':' | '#' | '*' | '?' | '[' | ']' | '\\' | ' ');
    if !id.contains(special) {
        return id.into();
    }
    id.chars().map(|c| if special(c) { format!("%{:02X}", c as u32) } else { c.into() }).collect()
}

pub fn unescape(tag: &str) -> Option<Cow<'_, str>> {
    percent_decode_str(tag).decode_utf8().ok()
}
