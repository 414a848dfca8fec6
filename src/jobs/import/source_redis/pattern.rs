//! `--match`: which keys are read, and where their ids are.

use std::fmt;
use std::str::FromStr;

/// A key with `*` in place of the id. Every other character stands for itself.
#[derive(Clone)]
pub struct KeyPattern {
    prefix: String,
    suffix: String,
}

impl KeyPattern {
    /// The pattern as `SCAN` takes it.
    pub(super) fn glob(&self) -> String {
        format!("{}*{}", escape_glob(&self.prefix), escape_glob(&self.suffix))
    }

    pub(super) fn id_in<'a>(&self, key: &'a str) -> Option<&'a str> {
        key.strip_prefix(&self.prefix)?.strip_suffix(&self.suffix)
    }

    pub(super) fn key_of(&self, id: &str) -> String {
        format!("{}{id}{}", self.prefix, self.suffix)
    }
}

fn escape_glob(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if matches!(character, '\\' | '?' | '[' | ']') {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

impl FromStr for KeyPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('*') {
            Some((prefix, suffix)) if !suffix.contains('*') => {
                Ok(Self { prefix: prefix.to_owned(), suffix: suffix.to_owned() })
            }
            _ => Err("it needs exactly one `*`, where the id is"),
        }
    }
}

/// The pattern as it was given. Checkpoints are named by this text, so it must never change.
impl fmt::Display for KeyPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}*{}", self.prefix, self.suffix)
    }
}
