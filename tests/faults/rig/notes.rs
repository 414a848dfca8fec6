//! What callers have been told so far.

use std::time::Duration;

use super::expected::Expected;
use super::updates::{Retry, Shape, Update};

/// An increment is one field of one update.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// Increments that were sent, not counting their repeats.
    pub sent: u64,
    pub acknowledged: u64,
    /// Increments that got a 503, repeats included.
    pub refused: u64,
    /// Increments that got a 504 or no reply, repeats included.
    pub unknown: u64,
    pub reads: u64,
}

pub struct Notes {
    pub counts: Counts,
    /// By record, and then by field.
    pub expected: Vec<Vec<Expected>>,
    pub violations: Vec<String>,
    /// Of the single increments, from the first try until the last reply.
    pub longest_write: Duration,
}

impl Notes {
    pub fn new(shape: Shape) -> Self {
        let expected = vec![vec![Expected::default(); shape.fields]; shape.records];
        Self {
            counts: Counts::default(),
            expected,
            violations: Vec::new(),
            longest_write: Duration::ZERO,
        }
    }

    /// `day` is `None` unless the update can have been applied on one day only.
    pub fn record(&mut self, update: &Update, status: u16, day: Option<usize>, retry: Retry) {
        for counter in &mut self.expected[update.record][update.fields.clone()] {
            match status {
                200 => counter.acknowledge(day),
                // A caller who retries expects the update to count exactly once in the end.
                504 if retry == Retry::Never => counter.unknown += 1,
                _ => {}
            }
        }
        let increments = update.fields.len() as u64;
        match status {
            200 => self.counts.acknowledged += increments,
            503 => self.counts.refused += increments,
            504 => self.counts.unknown += increments,
            _ => self.violations.push(format!("an update of {} got a {status}", update.id)),
        }
    }
}
