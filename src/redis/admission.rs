//! Bounds the operations that wait for Redis, so that a stall cannot use up the service's memory.

use metrics::gauge;

use super::channel::Channel;
use crate::budget::Budget;

/// Each workload has the whole capacity to itself, so that a flood of one cannot starve another.
#[derive(Clone, Copy)]
pub enum Workload {
    /// Rate limits and reads of one mask, on which callers' own requests wait.
    Checks,
    /// Changes to records, masks and marks.
    Writes,
    /// Reads of one key.
    Reads,
    /// Reads of several keys, such as batches and histories.
    BulkReads,
}

impl Workload {
    const ALL: [Self; 4] = [Self::Checks, Self::Writes, Self::Reads, Self::BulkReads];

    pub fn reading(keys: usize) -> Self {
        if keys > 1 { Self::BulkReads } else { Self::Reads }
    }

    /// The connection for this workload's reads.
    pub fn read_channel(self) -> Channel {
        match self {
            Self::BulkReads => Channel::BulkReads,
            _ => Channel::Reads,
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Checks => "checks",
            Self::Writes => "writes",
            Self::Reads => "reads",
            Self::BulkReads => "bulk_reads",
        }
    }
}

pub struct Admission([Budget; Workload::ALL.len()]);

impl Admission {
    pub fn new(capacity: usize) -> Self {
        Self(Workload::ALL.map(|_| Budget::new(capacity)))
    }

    pub fn of(&self, workload: Workload) -> &Budget {
        &self.0[workload as usize]
    }

    /// Brings the queues' gauges up to date.
    pub fn publish(&self) {
        for workload in Workload::ALL {
            gauge!(
                description: "Operations that wait for Redis, by workload",
                "tallybit_redis_workload_depth",
                "workload" => workload.label(),
            )
            .set(self.of(workload).used() as f64);
        }
        let deepest = self.0.iter().max_by_key(|queue| queue.used()).expect("there are workloads");
        gauge!(
            description: "Operations that wait for Redis, in the workload that has most",
            "tallybit_redis_queue_depth"
        )
        .set(deepest.used() as f64);
        gauge!(
            description: "Operations of one workload that may wait before requests are refused",
            "tallybit_redis_queue_capacity"
        )
        .set(deepest.capacity() as f64);
    }
}
