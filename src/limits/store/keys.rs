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

    pub fn window(&self, policy: &Policy, span: Span) -> String {
        match span {
            Span::Sliding { seconds } => {
                [&self.stem, ":", itoa::Buffer::new().format(seconds)].concat()
            }
            Span::Calendar(Period::Month) if !policy.billing_dates => {
                self.dated_month(BillingDate::FIRST)
            }
            Span::Calendar(period) => [&self.stem, ":", period.as_str()].concat(),
            Span::Concurrent => self.open_reservations(),
        }
    }

    /// A month that always begins on `date`. Format 2 stored every month so.
    pub fn dated_month(&self, date: BillingDate) -> String {
        [&self.stem, ":month", itoa::Buffer::new().format(date.number())].concat()
    }

    /// The id's plan and its override.
    pub fn terms(&self) -> String {
        [&self.stem, ":o"].concat()
    }

    pub fn marker(&self, idempotency_key: Digest) -> String {
        marker(&self.stem, idempotency_key)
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

/// The idempotency marker of a limiter, or of a reservation's record.
pub fn marker(owner: &str, idempotency_key: Digest) -> String {
    format!("{owner}:k:{}", idempotency_key.hex())
}

/// What the name of a limiter's key says.
pub struct KeyName<'a> {
    pub policy: &'a str,
    /// The id, or `#` and its hash.
    pub id: String,
    pub is_hashed: bool,
    /// What follows the id, such as `month`.
    pub kind: &'a str,
}

impl<'a> KeyName<'a> {
    /// Matches the keys of `policy`, or of every policy, whose kind matches the pattern `kind`.
    pub fn pattern(namespace: &Namespace, policy: Option<&str>, kind: &str) -> String {
        format!("{namespace}:rl:{}:{{*}}:{kind}", policy.unwrap_or("*"))
    }

    pub fn parse(namespace: &Namespace, key: &'a str) -> Option<Self> {
        let name = key.strip_prefix(namespace.as_str())?.strip_prefix(":rl:")?;
        let (policy, rest) = name.split_once(":{")?;
        let (tag, kind) = rest.split_once("}:")?;
        let id = unescape(tag)?.into_owned();
        Some(Self { policy, id, is_hashed: tag.starts_with('#'), kind })
    }

    /// Whether `policy` still counts under this key. A change of `hash_ids` starts every id afresh.
    pub fn belongs_to(&self, policy: &Policy) -> bool {
        policy.name == self.policy && policy.hash_ids == self.is_hashed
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
