//! A policy, one id under it, and a hit on that id.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::address::{AddressPrefixes, Exemptions};
use super::window::{BillingDate, Period, Span, Window};
use crate::calendar::Zone;
use crate::digest::Digest;
use crate::id::Id;

/// The status of a denial, unless a policy's `gate` names another.
pub const DENY_STATUS: u16 = 429;

#[derive(Debug, Default, PartialEq)]
pub struct Policy {
    pub name: String,
    /// There is at least one. If the policy is `concurrent`, its slots come last.
    pub windows: Vec<Window>,
    /// Where its periods begin and end.
    pub zone: Zone,
    /// Whether each id's month begins on a date of its own. Otherwise it is that of the calendar.
    pub billing_dates: bool,
    /// Whether a charge that no limit refuses leaves a sliding window as soon as the present unit of
    /// time ends, such as the minute. Hits slide either way.
    pub fixed_charges: bool,
    pub tiers: Vec<Tier>,
    /// For how long a refused hit blocks its id.
    pub block_seconds: Option<u32>,
    /// Whether hits are decided and counted, but never refused.
    pub shadow: bool,
    /// Whether its refusal counts only if every alternative of the request refuses too.
    pub is_alternative: bool,
    /// Whether hits are admitted when Redis cannot decide them.
    pub fail_open: bool,
    /// Whether keys hold a hash of the id, and not the id itself.
    pub hash_ids: bool,
    /// Whether ids that differ only in letter case are one.
    pub fold_case: bool,
    /// With these, an id that is an IP address counts as its network.
    pub addresses: Option<AddressPrefixes>,
    pub exempt: Exemptions,
    pub gate: Option<Gate>,
}

/// Other limits for the same windows.
#[derive(Debug, PartialEq)]
pub struct Tier {
    pub name: String,
    /// As [`Policy::check_limits`] takes them.
    pub limits: Vec<u64>,
}

/// How `/gate` finds a proxied request's id, and refuses it.
#[derive(Debug, PartialEq)]
pub struct Gate {
    /// The name of the header that holds the id, in lower case.
    pub header: String,
    pub deny_status: u16,
    pub trusted_hops: usize,
    /// Whether CORS preflights are exempt, and a page of any origin may read a refusal.
    pub free_preflights: bool,
}

impl Policy {
    /// How many reservations an id may have open, if that is limited.
    pub fn concurrent(&self) -> Option<u64> {
        self.windows.last().filter(|last| last.span == Span::Concurrent).map(|last| last.limit)
    }

    /// The windows without the slots.
    pub fn timed_windows(&self) -> &[Window] {
        &self.windows[..self.windows.len() - usize::from(self.concurrent().is_some())]
    }

    pub fn has_periods(&self) -> bool {
        self.windows.iter().any(|window| window.span.period().is_some())
    }

    /// A policy that counts as this one does and under the same keys, but enforces only `windows`.
    pub fn with_windows(&self, windows: Vec<Window>) -> Self {
        let Self { hash_ids, billing_dates, fixed_charges, .. } = *self;
        let (name, zone) = (self.name.clone(), self.zone.clone());
        Self { name, windows, zone, hash_ids, billing_dates, fixed_charges, ..Self::default() }
    }

    pub fn has_billing_month(&self) -> bool {
        let is_month = |window: &Window| window.span == Span::Calendar(Period::Month);
        self.billing_dates && self.windows.iter().any(is_month)
    }

    /// Where the tier stands among the policy's.
    pub fn tier_position(&self, name: &str) -> Option<usize> {
        self.tiers.iter().position(|tier| tier.name == name)
    }

    /// Checks the limits of a tier or an override: one for each window, and perhaps one more for
    /// `concurrent`. `name` is what its author calls the list.
    pub fn check_limits(&self, name: &str, limits: &[i64]) -> Result<Vec<u64>, String> {
        let timed = self.timed_windows().len();
        if !(timed.max(1)..=self.windows.len()).contains(&limits.len()) {
            let slots = match (self.concurrent(), timed) {
                (None, _) => "",
                (Some(_), 0) => ", and one for `concurrent`",
                (Some(_), _) => "; one more may follow, for `concurrent`",
            };
            let policy = &self.name;
            return Err(format!(
                "`{name}` needs one for each window, and `{policy}` has {timed}{slots}"
            ));
        }
        let check = |(window, &limit): (&Window, &i64)| {
            let max = window.span.limit_max();
            let valid = u64::try_from(limit).ok().filter(|&limit| limit <= max);
            valid.ok_or_else(|| format!("`{name}` is 0 to {max}, not {limit}"))
        };
        self.windows.iter().zip(limits).map(check).collect()
    }
}

/// Whether a request is refused, given each hit's policy and whether that hit is over its limit.
pub fn is_refused<'a>(hits: impl Iterator<Item = (&'a Policy, bool)>) -> bool {
    let mut all_alternatives_refuse = None;
    for (policy, is_over) in hits {
        let refuses = is_over && !policy.shadow;
        if policy.is_alternative {
            *all_alternatives_refuse.get_or_insert(true) &= refuses;
        } else if refuses {
            return true;
        }
    }
    all_alternatives_refuse.unwrap_or(false)
}

impl Gate {
    /// Whether the header is the list of addresses that proxies append to.
    pub fn reads_forwarded_for(&self) -> bool {
        self.header == "x-forwarded-for"
    }
}

/// One id under one policy.
#[derive(Clone, Debug)]
pub struct Limiter {
    pub policy: Arc<Policy>,
    pub plan: Plan,
    pub id: Id,
}

/// What a request says of its id's subscription. The id's [`StoredPlan`] fills in the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Plan {
    /// A position among the policy's tiers.
    pub tier: Option<usize>,
    pub month_starts: Option<BillingDate>,
}

/// The subscription that is kept with an id. Its policy may since have lost the tier.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredPlan {
    pub tier: Option<String>,
    pub month_starts: Option<BillingDate>,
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
    pub const DEFAULT: Self = Self { tier: None, month_starts: None };

    pub fn tier_name(self, policy: &Policy) -> Option<&str> {
        self.tier.map(|position| policy.tiers[position].name.as_str())
    }

    /// The policy's windows, with the tier's limits.
    pub fn windows(self, policy: &Policy) -> impl Iterator<Item = Window> {
        let limits = self.tier.map_or(&[][..], |tier| &policy.tiers[tier].limits);
        policy.windows.iter().enumerate().map(move |(position, &window)| Window {
            limit: limits.get(position).copied().unwrap_or(window.limit),
            ..window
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

    /// Reads an id as the lists for operators show it under `policy`.
    pub fn listed(policy: &Policy, text: &str) -> Option<Self> {
        if policy.hash_ids {
            Digest::from_hex(text.strip_prefix('#')?).map(Self::Hashed)
        } else {
            Id::new(text).ok().map(Self::Plain)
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
