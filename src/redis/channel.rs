//! The connections to one server that all callers share.

use super::admission::Workload;

/// A reply waits for all that was sent before it on its connection, while Redis serves connections
/// in turn. So what is urgent never shares one with what may be large.
#[derive(Clone, Copy)]
pub enum Channel {
    /// Writes are apart from reads, because `WAIT` blocks all that is behind it.
    Writes,
    CheckWrites,
    /// For writes that no caller waits for. Their calls name the workload of bulk reads.
    BackgroundWrites,
    Reads,
    BulkReads,
    Probes,
}

impl Channel {
    pub const COUNT: usize = 6;

    pub fn for_writes(workload: Option<Workload>) -> Self {
        match workload {
            Some(Workload::Checks) => Self::CheckWrites,
            Some(Workload::BulkReads) => Self::BackgroundWrites,
            _ => Self::Writes,
        }
    }

    pub fn for_reads(workload: Option<Workload>) -> Self {
        match workload {
            Some(Workload::BulkReads) => Self::BulkReads,
            _ => Self::Reads,
        }
    }
}
