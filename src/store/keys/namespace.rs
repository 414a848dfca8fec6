//! The prefix of every key.

use std::str::FromStr;
use std::sync::Arc;

use super::audiences::PartitionKeys;
use super::limits::{LimiterKeys, OverrideKey};
use super::owner::Owner;
use super::records::LayoutKeys;
use crate::domain::audiences::Partition;
use crate::domain::digest::Digest;
use crate::domain::limits::{Limiter, Policy, StoredId};
use crate::redis::ScratchKeys;

/// The keys of one namespace.
#[derive(Clone, Debug)]
pub struct Keys {
    namespace: Arc<str>,
}

impl FromStr for Keys {
    type Err = &'static str;

    fn from_str(namespace: &str) -> Result<Self, Self::Err> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_-.:".contains(c);
        if namespace.is_empty() || !namespace.chars().all(allowed) {
            return Err("a namespace is one or more letters, digits, `_`, `-`, `.` or `:`");
        }
        Ok(Self { namespace: namespace.into() })
    }
}

impl Keys {
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Matches every key of the namespace.
    pub fn pattern(&self) -> String {
        format!("{}:*", self.namespace)
    }

    pub fn owner<'a>(&self, key: &'a str) -> Owner<'a> {
        let name = key.strip_prefix(&*self.namespace).and_then(|rest| rest.strip_prefix(':'));
        name.map_or(Owner::Unknown, Owner::of)
    }

    pub fn registry(&self) -> String {
        format!("{}:layouts", self.namespace)
    }

    pub fn scratch(&self) -> ScratchKeys {
        ScratchKeys::new(format!("{}:scratch:", self.namespace))
    }

    pub fn layout<'a>(&'a self, layout: &'a str) -> LayoutKeys<'a> {
        LayoutKeys { namespace: &self.namespace, layout }
    }

    pub fn limiter(&self, limiter: &Limiter) -> LimiterKeys {
        LimiterKeys::new(&self.namespace, limiter)
    }

    pub fn stored_limiter(&self, policy: &Policy, id: &StoredId) -> LimiterKeys {
        LimiterKeys::of_stored(&self.namespace, policy, id)
    }

    pub fn reservation(&self, limiter: &LimiterKeys, name: Digest) -> String {
        limiter.reservation(&self.namespace, name)
    }

    pub fn overrides_pattern(&self, policy: Option<&str>) -> String {
        OverrideKey::pattern(&self.namespace, policy)
    }

    /// `None` unless `key` is an override's.
    pub fn parse_override<'a>(&self, key: &'a str) -> Option<OverrideKey<'a>> {
        OverrideKey::parse(&self.namespace, key)
    }

    /// Hashes have a list of their own, so that turning `hash_ids` on shows no earlier id.
    pub fn throttled(&self, policy: &Policy) -> String {
        let kind = if policy.hash_ids { "hashes" } else { "ids" };
        format!("{}:throttled:{}:{kind}", self.namespace, policy.name)
    }

    pub fn reservation_tally(&self, policy: &str) -> String {
        format!("{}:reserved:{policy}", self.namespace)
    }

    pub fn partition(&self, partition: Partition) -> PartitionKeys {
        PartitionKeys::new(&self.namespace, partition)
    }
}
