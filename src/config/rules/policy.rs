//! One `[policies.NAME]` section.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use serde::Deserialize;
use toml::Spanned;

use super::gate::{self, GateEntry};
use super::windows::{self, WindowEntry};
use crate::config::source::{InvalidSetting, Source};
use crate::domain::calendar::Zone;
use crate::domain::id::{Id, check_name};
use crate::domain::limits::{AddressPrefixes, Exemptions, Gate, Policy, Span, Tier, Window};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicyEntry {
    windows: Option<Spanned<Vec<Spanned<WindowEntry>>>>,
    concurrent: Option<u32>,
    #[serde(default)]
    zone: Zone,
    #[serde(default)]
    tiers: BTreeMap<String, Spanned<Vec<i64>>>,
    block_seconds: Option<Spanned<u32>>,
    #[serde(default)]
    shadow: bool,
    #[serde(default)]
    on_store_failure: OnStoreFailure,
    #[serde(default)]
    hash_ids: bool,
    #[serde(default)]
    fold_case: bool,
    addresses: Option<AddressesEntry>,
    #[serde(default)]
    exempt: Vec<Spanned<String>>,
    gate: Option<Spanned<GateEntry>>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnStoreFailure {
    #[default]
    Error,
    Allow,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { ipv6_prefix = 64 }")]
struct AddressesEntry {
    ipv4_prefix: Option<Spanned<i64>>,
    ipv6_prefix: Option<Spanned<i64>>,
}

pub fn validate(
    source: &Source,
    name: &str,
    section: &Spanned<PolicyEntry>,
) -> anyhow::Result<Policy> {
    policy(name, section).map_err(|InvalidSetting { span, cause }| {
        source.error(span, format!("the policy `{name}`: {cause}"))
    })
}

fn policy(name: &str, section: &Spanned<PolicyEntry>) -> Result<Policy, InvalidSetting> {
    check_name(name).map_err(|cause| InvalidSetting::at(section, cause))?;
    let entry = section.get_ref();
    let gate = entry.gate.as_ref().map(gate::validate).transpose()?;
    if let Some(table) = &entry.gate
        && entry.concurrent.is_some()
    {
        let cause = "`gate` cannot go with `concurrent`: a proxy does not settle its requests";
        return Err(InvalidSetting::at(table, cause));
    }
    let mut policy = Policy {
        name: name.to_owned(),
        windows: all_windows(section)?,
        zone: entry.zone.clone(),
        tiers: Vec::new(),
        block_seconds: entry.block_seconds.as_ref().map(block_seconds).transpose()?,
        shadow: entry.shadow,
        is_alternative: false,
        fail_open: entry.on_store_failure == OnStoreFailure::Allow,
        hash_ids: entry.hash_ids,
        fold_case: entry.fold_case,
        addresses: addresses(entry.addresses.as_ref(), gate.as_ref())?,
        exempt: exemptions(entry)?,
        gate,
    };
    for (name, limits) in &entry.tiers {
        let tier = tier(&policy, name, limits.get_ref());
        policy.tiers.push(tier.map_err(|cause| InvalidSetting::at(limits, cause))?);
    }
    Ok(policy)
}

fn all_windows(section: &Spanned<PolicyEntry>) -> Result<Vec<Window>, InvalidSetting> {
    let entry = section.get_ref();
    let slots =
        entry.concurrent.map(|limit| Window { limit: limit.into(), span: Span::Concurrent });
    let mut all = match &entry.windows {
        Some(list) if slots.is_none() || !list.get_ref().is_empty() => windows::validate(list)?,
        _ => Vec::new(),
    };
    all.extend(slots);
    if all.is_empty() {
        return Err(InvalidSetting::at(section, "it needs `windows`, `concurrent` or both"));
    }
    Ok(all)
}

fn tier(policy: &Policy, name: &str, limits: &[i64]) -> Result<Tier, String> {
    check_name(name)?;
    let limits = policy.check_limits(&format!("tiers.{name}"), limits)?;
    Ok(Tier { name: name.to_owned(), limits })
}

fn exemptions(entry: &PolicyEntry) -> Result<Exemptions, InvalidSetting> {
    let mut exemptions = Exemptions::default();
    for text in &entry.exempt {
        let refuse = |cause| InvalidSetting::at(text, format!("in `exempt`: {cause}"));
        let id = Id::new(text.get_ref()).map_err(|cause| refuse(cause.to_string()))?;
        exemptions.add(if entry.fold_case { id.fold_case() } else { id }).map_err(refuse)?;
    }
    Ok(exemptions)
}

fn block_seconds(entry: &Spanned<u32>) -> Result<u32, InvalidSetting> {
    match *entry.get_ref() {
        0 => Err(InvalidSetting::at(
            entry,
            "`block_seconds` is at least 1; leave it out for no block",
        )),
        seconds => Ok(seconds),
    }
}

fn addresses(
    entry: Option<&AddressesEntry>,
    gate: Option<&Gate>,
) -> Result<Option<AddressPrefixes>, InvalidSetting> {
    let mut prefixes = AddressPrefixes::DEFAULT;
    let Some(entry) = entry else {
        let ids_are_addresses = gate.is_some_and(Gate::reads_forwarded_for);
        return Ok(ids_are_addresses.then_some(prefixes));
    };
    if let Some(length) = &entry.ipv4_prefix {
        prefixes.ipv4 = prefix_length("ipv4_prefix", length, Ipv4Addr::BITS)?;
    }
    if let Some(length) = &entry.ipv6_prefix {
        prefixes.ipv6 = prefix_length("ipv6_prefix", length, Ipv6Addr::BITS)?;
    }
    Ok(Some(prefixes))
}

/// A length of 0 is refused: it reads like "off", but would give all addresses one quota.
fn prefix_length(key: &str, entry: &Spanned<i64>, max: u32) -> Result<u32, InvalidSetting> {
    let length = *entry.get_ref();
    match u32::try_from(length) {
        Ok(length) if (1..=max).contains(&length) => Ok(length),
        _ => Err(InvalidSetting::at(entry, format!("`{key}` is 1 to {max}, not {length}"))),
    }
}
