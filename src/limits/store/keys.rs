//! The keys of rate limits.

use crate::digest::Digest;
use crate::limits::policy::{Limiter, Policy, StoredId};
use crate::limits::window::{BillingDate, Period, Span};
use crate::redis::{Namespace, escape, unescape};

/// The keys of one id under one policy. The tag is the id alone, so that its policies share a slot.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LimiterKeys {
    stem: String,
}

impl LimiterKeys {
    pub fn new(namespace: &Namespace, limiter: &Limiter) -> Self {
        // A plain id is on the path of most hits, and so is not copied first.
        if limiter.policy.hash_ids {
            return Self::of_stored(namespace, &limiter.policy, &limiter.stored_id());
        }
        Self::with_tag(namespace, &limiter.policy, &escape(limiter.id.as_str()))
    }

    pub fn of_stored(namespace: &Namespace, policy: &Policy, id: &StoredId) -> Self {
        match id {
            StoredId::Plain(id) => Self::with_tag(namespace, policy, &escape(id.as_str())),
            StoredId::Hashed(_) => Self::with_tag(namespace, policy, &id.to_string()),
        }
    }

    fn with_tag(namespace: &Namespace, policy: &Policy, tag: &str) -> Self {
        Self { stem: [namespace.as_str(), ":rl:", &policy.name, ":{", tag, "}"].concat() }
    }

    /// Hashes to the slot of all the others.
    pub fn stem(&self) -> &str {
        &self.stem
    }

    /// Each billing date has a count of its own.
    pub fn window(&self, span: Span, month_starts: BillingDate) -> String {
        match span {
            Span::Sliding { seconds } => {
                [&self.stem, ":", itoa::Buffer::new().format(seconds)].concat()
            }
            Span::Calendar(Period::Month) => {
                format!("{}:month{}", self.stem, month_starts.number())
            }
            Span::Calendar(period) => [&self.stem, ":", period.as_str()].concat(),
            Span::Concurrent => self.open_reservations(),
        }
    }

    /// The id's override.
    pub fn limits(&self) -> String {
        [&self.stem, ":o"].concat()
    }

    pub fn block(&self) -> String {
        [&self.stem, ":b"].concat()
    }

    pub fn open_reservations(&self) -> String {
        [&self.stem, ":r"].concat()
    }

    pub fn refundable_charges(&self) -> String {
        [&self.stem, ":c"].concat()
    }

    /// The record of one reservation, which all of the id's policies share.
    pub fn reservation(&self, namespace: &Namespace, name: Digest) -> String {
        let (_, tag_and_brace) = self.stem.split_once('{').expect("a stem has a tag");
        format!("{namespace}:res:{{{tag_and_brace}:{}", name.hex())
    }
}

/// What the name of an override's key says.
pub struct OverrideKey<'a> {
    pub policy: &'a str,
    /// The id, or `#` and its hash.
    pub id: String,
    pub is_hashed: bool,
}

impl<'a> OverrideKey<'a> {
    /// Matches the overrides of `policy`, or of every policy.
    pub fn pattern(namespace: &Namespace, policy: Option<&str>) -> String {
        format!("{namespace}:rl:{}:{{*}}:o", policy.unwrap_or("*"))
    }

    pub fn parse(namespace: &Namespace, key: &'a str) -> Option<Self> {
        let name =
            key.strip_prefix(namespace.as_str())?.strip_prefix(":rl:")?.strip_suffix("}:o")?;
        let (policy, tag) = name.split_once(":{")?;
        Some(Self { policy, id: unescape(tag)?.into_owned(), is_hashed: tag.starts_with('#') })
    }
}

/// Hashes have a list of their own, so that turning `hash_ids` on shows no earlier id.
pub fn throttled(namespace: &Namespace, policy: &Policy) -> String {
    let kind = if policy.hash_ids { "hashes" } else { "ids" };
    format!("{namespace}:throttled:{}:{kind}", policy.name)
}

pub fn reservation_tally(namespace: &Namespace, policy: &str) -> String {
    format!("{namespace}:reserved:{policy}")
}
