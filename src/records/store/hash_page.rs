//! The argument and the reply of `lua/records/hash_page.lua`.

use std::sync::LazyLock;

use redis::Value;
use serde::{Deserialize, Serialize};

use super::placement::interface::BUCKET_HEADER;
use crate::redis::{Call, Channel, Redis, Result, Script, parse, script};

static RECORD_HASH_PAGE: LazyLock<Script> = script!("records/hash_page");

/// Fields asked for from one Hash at a time. Redis sends a compact Hash whole, whatever is asked.
pub const FIELDS_PER_PAGE: usize = 256;

/// Where a page of a Hash starts. The default is the first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HashPosition {
    cursor: u64,
    /// The server process that gave the cursor.
    server: String,
}

/// A field may come again on a later page.
pub struct HashPage {
    /// For a bucket.
    pub header: Option<Vec<u8>>,
    pub fields: Vec<(Vec<u8>, Vec<u8>)>,
    /// `None` after the last page.
    pub next: Option<HashPosition>,
}

impl HashPosition {
    /// Asks for about `count` fields from here on.
    pub fn ask(&self, redis: &Redis, key: &str, count: usize) -> Call {
        let call = redis.script(&RECORD_HASH_PAGE, &[key]).channel(Channel::Pool);
        call.arg(self.cursor).arg(&self.server).arg(count)
    }
}

impl HashPage {
    pub fn parse(reply: Value) -> Result<Self> {
        let (header, cursor, server, fields) = parse(reply)?;
        let next = (cursor != 0).then_some(HashPosition { cursor, server });
        let mut page = Self { header, fields, next };
        page.fields.retain(|(field, _)| field != BUCKET_HEADER.as_bytes());
        Ok(page)
    }
}
