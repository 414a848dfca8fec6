//! The policy and the id under which a descriptor is counted. No two descriptors have the same.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_encode};

use super::request::Entry;
use crate::domain::bounds::ID_BYTES_MAX;
use crate::domain::digest::Digest;
use crate::domain::id::Id;

/// No policy of the config file has a full stop in its name.
pub const POLICY_PREFIX: &str = "envoy.";

const ESCAPED_IN_DOMAIN: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const ESCAPED_IN_ENTRY: &AsciiSet = &CONTROLS.add(b'%').add(b',').add(b'=').add(b'~').add(b'#');

/// How much of an overlong id stays readable, before its hash.
const READABLE_BYTES: usize = 100;

pub fn policy_name(domain: &str) -> String {
    format!("{POLICY_PREFIX}{}", percent_encode(domain.as_bytes(), ESCAPED_IN_DOMAIN))
}

/// Such as `user=ann,path~/files/*`. Each entry comes with its rule's pattern, if all the values that
/// match it share one count.
pub fn descriptor_id<'a>(entries: impl Iterator<Item = (&'a Entry, Option<&'a str>)>) -> Id {
    let mut text = String::with_capacity(READABLE_BYTES);
    for (Entry { key, value }, pattern) in entries {
        if !text.is_empty() {
            text.push(',');
        }
        text.extend(percent_encode(key, ESCAPED_IN_ENTRY));
        text.push(if pattern.is_some() { '~' } else { '=' });
        text.extend(percent_encode(pattern.map_or(value, str::as_bytes), ESCAPED_IN_ENTRY));
    }
    if text.len() > ID_BYTES_MAX || text.is_empty() {
        let hash = Digest::of(&text).hex();
        text.truncate(READABLE_BYTES);
        text.extend(["#", &hash]);
    }
    Id::new(text).expect("it is short, and printable ASCII")
}
