//! What Redis says of a hit.

use std::cmp::Reverse;
use std::time::Duration;

use super::window::Span;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Admitted,
    /// A window has no room for the hit yet.
    Deferred {
        retry_after: Duration,
        /// The window that is the last to have room.
        slowest: Span,
    },
    /// The id is blocked, after this refusal or an earlier one.
    Blocked {
        retry_after: Duration,
    },
    /// The hit fits, but its id has as many open reservations as it may.
    TooManyOpen {
        /// Until the next of them expires.
        retry_after: Duration,
    },
    /// The cost is above a limit, so waiting does not help.
    NeverFits,
}

impl Verdict {
    pub fn retry_after(self) -> Option<Duration> {
        match self {
            Self::Deferred { retry_after, .. }
            | Self::Blocked { retry_after }
            | Self::TooManyOpen { retry_after } => Some(retry_after),
            Self::Admitted | Self::NeverFits => None,
        }
    }
}

/// One window, just after a hit was decided.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub span: Span,
    /// The length of the window or of the present period. Slots have none.
    pub seconds: Option<u32>,
    /// The limit of the policy or the tier, or the id's override.
    pub limit: u64,
    /// A debt can take it past the limit.
    pub used: u64,
    /// How long until there is more room than now.
    pub frees_in: Duration,
}

impl Usage {
    pub fn room(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }

    pub fn has_room_for(&self, cost: u64) -> bool {
        self.span.share_of(cost) <= self.room()
    }
}

/// The verdict on one hit, and the state in which it left each window.
#[derive(Clone, Debug)]
pub struct Evaluation {
    pub verdict: Verdict,
    /// That of the request or of the id's plan.
    pub tier: Option<String>,
    /// In the policy's order.
    pub windows: Vec<Usage>,
}

impl Evaluation {
    /// The window with the least room. Of several, it is the one that frees room last.
    pub fn tightest(&self) -> &Usage {
        let tightness = |usage: &&Usage| (usage.room(), Reverse(usage.frees_in));
        self.windows.iter().min_by_key(tightness).expect("a policy has a window")
    }

    /// The windows that have no room for `cost`.
    pub fn exceeded(&self, cost: u64) -> impl Iterator<Item = &Usage> {
        self.windows.iter().filter(move |usage| !usage.has_room_for(cost))
    }

    /// What a caller can spend in a window now.
    pub fn remaining(&self, usage: &Usage) -> u64 {
        match self.verdict {
            Verdict::Blocked { .. } => 0,
            _ => usage.room(),
        }
    }

    /// How long a window holds back a hit of `cost`, or `None` if it does not. The longest of these
    /// is the verdict's wait. For any other window, it is only the time until some room frees.
    pub fn wait_for(&self, usage: &Usage, cost: u64) -> Option<Duration> {
        match self.verdict {
            Verdict::Admitted | Verdict::NeverFits => None,
            Verdict::Blocked { retry_after } | Verdict::TooManyOpen { retry_after } => {
                Some(retry_after)
            }
            Verdict::Deferred { retry_after, slowest } => {
                if usage.span == slowest {
                    return Some(retry_after);
                }
                // An override that ends can make room before any hit leaves the window.
                let wait = usage.frees_in.min(retry_after);
                (!usage.has_room_for(cost)).then_some(wait)
            }
        }
    }
}
