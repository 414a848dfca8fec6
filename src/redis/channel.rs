//! The choice of a connection.
//!
//! A reply waits for all that was sent before it on its connection, while Redis serves connections in
//! turn. So what is urgent never shares a connection with what may be large.

use super::call::Access;
use super::endpoint::Options;

/// Each server has one connection for each channel, which all callers share. `Pool` is the exception.
#[derive(Clone, Copy, PartialEq)]
pub enum Channel {
    /// Writes are apart from reads, because `WAIT` blocks all that is behind it.
    Writes,
    /// The writes of rate limits.
    CheckWrites,
    /// Writes that no caller waits for.
    BackgroundWrites,
    Reads,
    /// A request's reads of several keys, and the writes of an outbox.
    BulkReads,
    Probes,
    /// A connection that is borrowed from a pool, and that nobody else uses meanwhile. It is for work
    /// of many steps, of which only a few run at once: scans, listings, queries and jobs.
    Pool,
}

impl Channel {
    pub(super) const SHARED_COUNT: usize = Self::Pool as usize;
}

impl Options {
    /// The channel of a call that has asked for `wanted`, or for none.
    pub(super) fn channel_for(&self, access: Access, wanted: Option<Channel>) -> Channel {
        match (wanted, access) {
            _ if self.always_pooled => Channel::Pool,
            (Some(channel), _) => channel,
            (None, Access::Write) => Channel::Writes,
            (None, _) => Channel::Reads,
        }
    }
}
