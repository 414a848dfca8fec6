//! Where a listing goes on. Callers hold it as text, and need not understand it.
//!
//! A cursor is a checksum and a position. The checksum covers what is being listed, so the cursor of
//! another listing, or one that was cut short, is refused. It is no secret: whoever may list can start
//! anywhere.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::domain::digest::Digest;
use crate::service::error::{Result, ServiceError};

/// Names what is being listed.
pub struct Subject(pub String);

impl Subject {
    pub fn write(&self, position: &impl Serialize) -> String {
        let position = rmp_serde::to_vec(position).expect("a position is plain data");
        URL_SAFE_NO_PAD.encode([&self.checksum(&position)[..], &position].concat())
    }

    pub fn read<T: DeserializeOwned>(&self, cursor: &str) -> Result<T> {
        let position = URL_SAFE_NO_PAD.decode(cursor).ok().and_then(|bytes| self.open(&bytes));
        position.ok_or_else(|| ServiceError::invalid("`cursor` is not one that this listing gave"))
    }

    fn open<T: DeserializeOwned>(&self, bytes: &[u8]) -> Option<T> {
        let (checksum, position) = bytes.split_first_chunk()?;
        if *checksum != self.checksum(position) {
            return None;
        }
        rmp_serde::from_slice(position).ok()
    }

    fn checksum(&self, position: &[u8]) -> [u8; 8] {
        Digest::of([self.0.as_bytes(), b"\n", position].concat()).number().to_be_bytes()
    }
}
