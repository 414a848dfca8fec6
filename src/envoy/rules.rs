//! A domain's tree of rules, the search for a descriptor's rule, and the id that it is counted under.

use std::collections::HashMap;

use memchr::memmem;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::request::{Entry, Limit, Metadata};
use crate::bounds::ID_BYTES_MAX;
use crate::digest::Digest;
use crate::id::Id;

/// No policy of the config file has a full stop in its name.
pub const POLICY_PREFIX: &str = "envoy.";
const ESCAPED_IN_DOMAIN: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const ESCAPED_IN_ENTRY: &AsciiSet = &CONTROLS.add(b'%').add(b',').add(b'=').add(b'~').add(b'#');
/// How much of an overlong id stays readable, before its hash.
const READABLE_BYTES: usize = 100;

pub struct Domain {
    pub name: String,
    pub top: Level,
    /// In the order of the files.
    pub rules: Vec<Rule>,
}

pub struct Rule {
    /// What metrics and `check` call it: its name, or else such as `status.user#3`.
    pub label: String,
    /// `None` if it is unlimited.
    pub limit: Option<Limit>,
    /// Empty if it has none.
    pub name: String,
    /// The names of the rules that do not apply to a request which matches this one.
    pub replaces: Vec<String>,
    pub shadow_mode: bool,
    pub quota_mode: bool,
    pub metadata: Metadata,
}

/// The nodes that one entry of a descriptor chooses among.
#[derive(Default)]
pub struct Level {
    /// By `key_value`, or by the key alone.
    nodes: HashMap<Vec<u8>, Node>,
    /// The names that have a `*`, in the order of the files.
    wildcards: Vec<Vec<u8>>,
}

pub struct Node {
    pub key: String,
    /// A position among the domain's rules.
    pub rule: Option<usize>,
    /// Its pattern, if all the values that match share one count.
    pub shared_as: Option<String>,
    pub below: Level,
}

impl Domain {
    /// The position of the rule that is as deep as `entries`, and the id that they count under. An
    /// entry takes its best node, even if nothing below that node matches.
    pub fn find(&self, entries: &[Entry]) -> Option<(usize, Id)> {
        let mut level = &self.top;
        let mut nodes = Vec::new();
        for entry in entries {
            let node = level.find(entry)?;
            nodes.push(node);
            level = &node.below;
        }
        let rule = nodes.last()?.rule?;
        let patterns = nodes.iter().map(|node| node.shared_as.as_deref());
        Some((rule, descriptor_id(entries.iter().zip(patterns))))
    }
}

impl Level {
    pub fn has(&self, name: &str) -> bool {
        self.nodes.contains_key(name.as_bytes())
    }

    pub fn add(&mut self, name: String, node: Node) {
        if name.contains('*') {
            self.wildcards.push(name.clone().into());
        }
        self.nodes.insert(name.into(), node);
    }

    /// The exact value, then the first wildcard that fits, then the bare key.
    fn find(&self, Entry { key, value }: &Entry) -> Option<&Node> {
        // A name does not show where its key ends, and `user=id` must not get the rule of `user_id`.
        let is_for_key = |node: &&Node| node.key.as_bytes() == key || node.key.contains('*');
        let named = |name: &[u8]| self.nodes.get(name).filter(is_for_key);

        let name = [key, &b"_"[..], value].concat();
        let mut fitting = self.wildcards.iter().filter(|pattern| fits(pattern, &name));
        named(&name).or_else(|| fitting.find_map(|pattern| named(pattern))).or_else(|| named(key))
    }
}

/// Each `*` of `pattern` stands for any bytes, or none. It has at least one.
fn fits(pattern: &[u8], text: &[u8]) -> bool {
    let mut parts = pattern.split(|&byte| byte == b'*');
    let (Some(first), Some(last)) = (parts.next(), parts.next_back()) else { return false };
    let Some(middle) = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last)) else {
        return false;
    };
    parts
        .try_fold(middle, |rest, part| Some(&rest[memmem::find(rest, part)? + part.len()..]))
        .is_some()
}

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

/// The entries that [`descriptor_id`] made `id` from, unless it had to shorten them.
pub fn entries_of(id: &Id) -> Option<Vec<Entry>> {
    let decoded = |text| percent_decode_str(text).collect::<Vec<_>>().into();
    let entry = |text| {
        let (key, value) = str::split_once(text, ['=', '~'])?;
        Some(Entry { key: decoded(key), value: decoded(value) })
    };
    let text = Some(id.as_str()).filter(|text| !text.contains('#'))?;
    text.split(',').map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_wildcard_stands_for_any_bytes_and_its_neighbours_do_not_overlap() {
        for (pattern, text) in
            [("a*", "a"), ("a*", "ab*"), ("*", ""), ("a*c*e", "abcde"), ("a**b", "ab")]
        {
            assert!(fits(pattern.as_bytes(), text.as_bytes()), "{pattern} {text}");
        }
        for (pattern, text) in [("a*", "ba"), ("ab*ba", "aba"), ("a*b*b", "ab"), ("a*c*b*", "abc")]
        {
            assert!(!fits(pattern.as_bytes(), text.as_bytes()), "{pattern} {text}");
        }
    }
}
