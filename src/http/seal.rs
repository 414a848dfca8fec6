//! Turns a cursor or a reservation token into text that callers hold, and need not understand. It
//! also has what all paged listings share.
//!
//! The text is a checksum and a value. The checksum covers what the value is for, so a text from
//! somewhere else, or one that was cut short, is refused. It is no secret.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::problem::{Problem, Result};
use crate::digest::Digest;
use crate::redis::Namespace;

/// What the OpenAPI document says of every listing.
pub const PAGING: &str = "Send each reply's `cursor` back until it is null. A page may be short or \
                          empty, and has no useful order. What exists throughout is listed at least \
                          once.";

pub struct Seal(String);

impl Seal {
    /// `purpose` names what the value is for.
    pub fn new(namespace: &Namespace, purpose: &str) -> Self {
        Self(format!("{purpose} in {namespace}"))
    }

    pub fn write(&self, value: &impl Serialize) -> String {
        let value = rmp_serde::to_vec(value).expect("the value is plain data");
        URL_SAFE_NO_PAD.encode([&self.checksum(&value)[..], &value].concat())
    }

    pub fn read<T: DeserializeOwned>(&self, text: &str) -> Option<T> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
        let (checksum, value) = bytes.split_first_chunk()?;
        if *checksum != self.checksum(value) {
            return None;
        }
        rmp_serde::from_slice(value).ok()
    }

    /// Where a listing goes on, if the request has a cursor.
    pub fn read_cursor<T: DeserializeOwned>(&self, cursor: Option<&str>) -> Result<Option<T>> {
        let refusal = || Problem::invalid("`cursor` is not one that this listing gave");
        cursor.map(|cursor| self.read(cursor).ok_or_else(refusal)).transpose()
    }

    fn checksum(&self, value: &[u8]) -> [u8; 8] {
        Digest::of([self.0.as_bytes(), b"\n", value].concat()).number().to_be_bytes()
    }
}

/// One page of a listing.
pub struct Page<T> {
    pub items: Vec<T>,
    /// `None` on the last page.
    pub cursor: Option<String>,
}
