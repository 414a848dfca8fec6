//! What the config file says of one policy.

use super::address::AddressPrefixes;
use super::exemptions::Exemptions;
use super::window::{Span, Window};
use crate::domain::calendar::Zone;

#[derive(Debug, Default, PartialEq)]
pub struct Policy {
    pub name: String,
    /// There is at least one. If the policy is `concurrent`, its slots come last.
    pub windows: Vec<Window>,
    /// Where its periods begin and end.
    pub zone: Zone,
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
