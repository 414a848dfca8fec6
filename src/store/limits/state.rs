//! What reading a limiter shows.

use std::time::Duration;

use jiff::Timestamp;

use super::target::Target;
use crate::domain::limits::{Span, Window};

/// As in `lua/limits/ring_format.lua`.
const BUCKETS: usize = 61;

pub struct LimiterState {
    /// How long the id stays blocked, or 0 if it is not.
    pub blocked_ms: u64,
    /// In the policy's order.
    pub windows: Vec<WindowState>,
}

pub struct WindowState {
    pub span: Span,
    /// The length of the window or of the present period. Slots have none.
    pub seconds: Option<u32>,
    /// The limit of the policy or the tier, or the id's override.
    pub limit: u64,
    pub used: u64,
    /// Until there is more room than now.
    pub frees_in: Duration,
    /// For a sliding window: the hits in each bucket, oldest first.
    pub buckets: Vec<u64>,
    /// For a period: when the next begins.
    pub resets_at: Option<Timestamp>,
}

impl LimiterState {
    pub(super) fn unused(target: &Target, now: Timestamp) -> Self {
        let windows = target.plan.windows(&target.policy).map(|Window { limit, span }| {
            let (buckets, resets_at) = match span {
                Span::Sliding { .. } => (vec![0; BUCKETS], None),
                Span::Calendar(period) => (Vec::new(), Some(target.bounds(period, now).end)),
                Span::Concurrent => (Vec::new(), None),
            };
            let seconds = target.seconds(span, now);
            WindowState {
                span,
                seconds,
                limit,
                used: 0,
                frees_in: Duration::ZERO,
                buckets,
                resets_at,
            }
        });
        Self { blocked_ms: 0, windows: windows.collect() }
    }
}
