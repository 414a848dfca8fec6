//! One id under one policy, and a hit on it.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::period::BillingDate;
use super::policy::Policy;
use super::window::Window;
use crate::domain::digest::Digest;
use crate::domain::id::Id;

/// One id under one policy.
#[derive(Clone, Debug)]
pub struct Limiter {
    pub policy: Arc<Policy>,
    pub plan: Plan,
    pub id: Id,
}

/// What a request says of its id's subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Plan {
    /// A position among the policy's tiers.
    pub tier: Option<usize>,
    pub month_starts: BillingDate,
}

/// What Redis, a log or a reservation may hold of an id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StoredId {
    Plain(Id),
    Hashed(Digest),
}

#[derive(Clone, Debug)]
pub struct Hit {
    pub limiter: Limiter,
    /// A cost of 0 is decided as a cost of 1 would be, but charges nothing.
    pub cost: u64,
}

impl Limiter {
    /// Whether the two have the same counts, whatever their plans.
    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.policy, &other.policy) && self.id == other.id
    }

    pub fn stored_id(&self) -> StoredId {
        StoredId::new(&self.policy, &self.id)
    }
}

impl Plan {
    pub const DEFAULT: Self = Self { tier: None, month_starts: BillingDate::FIRST };

    /// The policy's windows, with the tier's limits.
    pub fn windows(self, policy: &Policy) -> impl Iterator<Item = Window> {
        let limits = self.tier.map_or(&[][..], |tier| &policy.tiers[tier].limits);
        policy.windows.iter().enumerate().map(move |(position, &Window { limit, span })| Window {
            limit: limits.get(position).copied().unwrap_or(limit),
            span,
        })
    }
}

impl StoredId {
    pub fn new(policy: &Policy, id: &Id) -> Self {
        if policy.hash_ids {
            Self::Hashed(Digest::of(id.as_str()))
        } else {
            Self::Plain(id.clone())
        }
    }
}

impl fmt::Display for StoredId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(id) => id.fmt(f),
            Self::Hashed(digest) => write!(f, "#{}", digest.hex()),
        }
    }
}

impl Hit {
    /// The room that the hit needs in each window.
    pub fn evaluated_cost(&self) -> u64 {
        self.cost.max(1)
    }
}
