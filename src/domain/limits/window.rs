//! One of a policy's limits.

use std::fmt;

use super::period::Period;
use crate::domain::bounds::USAGE_MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub limit: u64,
    pub span: Span,
}

/// What a limit counts. No two windows of a policy have the same.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Span {
    /// The hits of the last so many seconds.
    Sliding { seconds: u32 },
    /// The hits since the period began.
    Calendar(Period),
    /// The open reservations. Each takes one slot, whatever its cost.
    Concurrent,
}

impl Span {
    pub fn period(self) -> Option<Period> {
        match self {
            Self::Calendar(period) => Some(period),
            Self::Sliding { .. } | Self::Concurrent => None,
        }
    }

    pub fn limit_max(self) -> u64 {
        match self {
            Self::Calendar(_) => USAGE_MAX,
            Self::Sliding { .. } | Self::Concurrent => u32::MAX.into(),
        }
    }

    /// How much of the limit a hit of `cost` takes.
    pub fn share_of(self, cost: u64) -> u64 {
        if self == Self::Concurrent { 1 } else { cost }
    }

    /// What a stored override calls the window: `60`, `month` or `concurrent`.
    pub fn stored_name(self) -> String {
        match self {
            Self::Sliding { seconds } => seconds.to_string(),
            other => other.to_string(),
        }
    }
}

/// What follows the policy's name in a header: `60s`, `month` or `concurrent`.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sliding { seconds } => write!(f, "{seconds}s"),
            Self::Calendar(period) => f.write_str(period.as_str()),
            Self::Concurrent => f.write_str("concurrent"),
        }
    }
}
