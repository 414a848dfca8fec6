//! Tells whether a replica is current enough to answer, from the replies to `ROLE`.
//!
//! A replica cannot tell that by itself. If its link goes silent, it calls itself connected until
//! `repl-timeout`, and the link of an idle primary is silent for ten seconds at a time anyway. So its
//! offset is compared with those that its primary has lately had.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use redis::Value;
use tokio::time::Instant;

use super::error::parse;

/// A read from a replica shows every write that was acknowledged this long before it.
const REPLICA_LAG_MAX: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct RecentOffsets {
    /// Oldest first.
    samples: Mutex<VecDeque<OffsetSample>>,
}

struct OffsetSample {
    /// The offset covers all that the primary had done by then.
    asked_at: Instant,
    offset: i64,
}

impl RecentOffsets {
    pub fn record(&self, asked_at: Instant, offset: i64) {
        let mut samples = self.samples.lock().unwrap_or_else(PoisonError::into_inner);
        samples.retain(OffsetSample::is_recent);
        samples.push_back(OffsetSample { asked_at, offset });
    }

    /// The offset that a replica must have reached to answer a read now. If the primary has not
    /// given one lately, nothing shows that any replica is current.
    pub fn required(&self) -> Option<i64> {
        let samples = self.samples.lock().unwrap_or_else(PoisonError::into_inner);
        samples.iter().find(|sample| sample.is_recent()).map(|sample| sample.offset)
    }
}

impl OffsetSample {
    fn is_recent(&self) -> bool {
        self.asked_at.elapsed() <= REPLICA_LAG_MAX
    }
}

pub struct PrimaryRole {
    /// How far its replication stream has come.
    pub offset: i64,
    /// The host and port of each replica that is connected.
    pub replicas: Vec<(String, u16)>,
}

impl PrimaryRole {
    /// A replica's reply has five members, so it gives `None`.
    pub fn parse(reply: Value) -> Option<Self> {
        let (_role, offset, listed): (String, i64, Vec<Vec<String>>) = parse(reply).ok()?;
        let mut replicas = Vec::new();
        for replica in listed {
            if let [host, port, ..] = replica.as_slice()
                && let Ok(port) = port.parse()
            {
                replicas.push((host.clone(), port));
            }
        }
        Some(Self { offset, replicas })
    }
}

/// A replica that has lost its primary, has not yet copied it, or is short of `required_offset`
/// would answer with old values or zeros.
pub fn is_in_sync(reply: &Value, required_offset: i64) -> bool {
    match reply.as_sequence() {
        Some([_role, _host, _port, Value::BulkString(state), Value::Int(offset)]) => {
            state == b"connected" && *offset >= required_offset
        }
        _ => false,
    }
}
