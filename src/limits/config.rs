//! Reads one `[policies.NAME]` section of the config file.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use axum::http::HeaderName;
use serde::Deserialize;
use toml::Spanned;

use super::address::{AddressPrefixes, Exemptions};
use super::policy::{DENY_STATUS, Gate, Policy, Tier};
use super::window::{Period, Span, Window};
use crate::bounds::{KEPT_PERIODS_MAX, WINDOW_SECONDS_MAX, WINDOWS_MAX};
use crate::calendar::Zone;
use crate::id::{Id, check_name};
use crate::source::{InvalidSetting, Source};

/// So that the last period can be billed throughout the next.
const DEFAULT_KEEP_PERIODS: u8 = 1;

/// The headers in which proxies and CDNs pass on a client's address.
const ADDRESS_HEADERS: [&str; 7] = [
    "x-forwarded-for",
    "x-real-ip",
    "x-client-ip",
    "x-envoy-external-address",
    "cf-connecting-ip",
    "fastly-client-ip",
    "true-client-ip",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicyEntry {
    windows: Option<Spanned<Vec<Spanned<WindowEntry>>>>,
    concurrent: Option<u32>,
    #[serde(default)]
    zone: Zone,
    /// For each period that does not say.
    keep_periods: Option<Spanned<i64>>,
    #[serde(default)]
    tiers: BTreeMap<String, Spanned<Vec<i64>>>,
    block_seconds: Option<Spanned<u32>>,
    #[serde(default)]
    shadow: bool,
    #[serde(default)]
    on_store_failure: OnStoreFailure,
    hash_ids: Option<bool>,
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
    let gate = entry.gate.as_ref().map(gate).transpose()?;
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
        billing_dates: true,
        fixed_charges: false,
        tiers: Vec::new(),
        block_seconds: entry.block_seconds.as_ref().map(block_seconds).transpose()?,
        shadow: entry.shadow,
        is_alternative: false,
        fail_open: entry.on_store_failure == OnStoreFailure::Allow,
        hash_ids: hash_ids(entry)?,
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

/// For a gate that may read secrets, neither default would be safe. One stores API keys in the clear,
/// and the other starts the counts of an existing policy afresh.
fn hash_ids(entry: &PolicyEntry) -> Result<bool, InvalidSetting> {
    let (None, Some(gate)) = (entry.hash_ids, &entry.gate) else {
        return Ok(entry.hash_ids == Some(true));
    };
    let header = gate.get_ref().header.to_ascii_lowercase();
    if ADDRESS_HEADERS.contains(&header.as_str()) {
        return Ok(false);
    }
    let cause = format!(
        "its gate reads `{header}`, which may hold secrets. Add `hash_ids = true` to store only \
         their hashes, which starts every id afresh. Or add `hash_ids = false` to store them as they \
         are, in Redis and in /_/throttled"
    );
    Err(InvalidSetting::at(gate, cause))
}

fn all_windows(section: &Spanned<PolicyEntry>) -> Result<Vec<Window>, InvalidSetting> {
    let entry = section.get_ref();
    let slots = entry.concurrent.map(|limit| Window::new(limit.into(), Span::Concurrent));
    let keep_periods = match &entry.keep_periods {
        Some(count) => {
            keep_periods(*count.get_ref()).map_err(|cause| InvalidSetting::at(count, cause))?
        }
        None => DEFAULT_KEEP_PERIODS,
    };
    let mut all = match &entry.windows {
        Some(list) if slots.is_none() || !list.get_ref().is_empty() => {
            timed_windows(list, keep_periods)?
        }
        _ => Vec::new(),
    };
    all.extend(slots);
    if all.is_empty() {
        return Err(InvalidSetting::at(section, "it needs `windows`, `concurrent` or both"));
    }
    if let Some(count) = &entry.keep_periods
        && all.iter().all(|window| window.span.period().is_none())
    {
        return Err(InvalidSetting::at(count, "`keep_periods` needs a window with a `period`"));
    }
    Ok(all)
}

fn keep_periods(count: i64) -> Result<u8, String> {
    let valid = u8::try_from(count).ok().filter(|&count| count <= KEPT_PERIODS_MAX);
    valid.ok_or_else(|| format!("`keep_periods` is 0 to {KEPT_PERIODS_MAX}, not {count}"))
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WindowEntry {
    limit: u64,
    seconds: Option<u32>,
    period: Option<Period>,
    keep_periods: Option<i64>,
}

fn timed_windows(
    list: &Spanned<Vec<Spanned<WindowEntry>>>,
    keep_periods: u8,
) -> Result<Vec<Window>, InvalidSetting> {
    let entries = list.get_ref();
    if !(1..=WINDOWS_MAX).contains(&entries.len()) {
        return Err(InvalidSetting::at(list, format!("it needs 1 to {WINDOWS_MAX} windows")));
    }
    let mut windows = Vec::new();
    for entry in entries {
        let window = entry.get_ref().window(&windows, keep_periods);
        windows.push(window.map_err(|cause| InvalidSetting::at(entry, cause))?);
    }
    Ok(windows)
}

impl WindowEntry {
    fn window(&self, earlier: &[Window], policy_keeps: u8) -> Result<Window, String> {
        let limit = self.limit;
        let (span, length) = match (self.seconds, self.period) {
            (Some(seconds @ 1..=WINDOW_SECONDS_MAX), None) => {
                (Span::Sliding { seconds }, format!("{seconds} seconds"))
            }
            (Some(seconds), None) => {
                return Err(format!(
                    "`seconds` is 1 to {WINDOW_SECONDS_MAX} (31 days), not {seconds}"
                ));
            }
            (None, Some(period)) => (Span::Calendar(period), format!("a {}", period.as_str())),
            _ => return Err("a window has either `seconds` or `period`".into()),
        };
        if earlier.iter().any(|window| window.span == span) {
            return Err(format!("it has two windows of {length}"));
        }
        let max = span.limit_max();
        if limit > max {
            return Err(format!("the `limit` of a window of {length} is 0 to {max}, not {limit}"));
        }
        let keep_periods = match (self.period, self.keep_periods) {
            (Some(_), Some(count)) => keep_periods(count)?,
            (Some(_), None) => policy_keeps,
            (None, Some(_)) => return Err("`keep_periods` goes only with a `period`".into()),
            (None, None) => 0,
        };
        Ok(Window { limit, span, keep_periods })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GateEntry {
    header: String,
    deny_status: Option<u16>,
    trusted_hops: Option<usize>,
    #[serde(default)]
    free_preflights: bool,
}

fn gate(table: &Spanned<GateEntry>) -> Result<Gate, InvalidSetting> {
    let entry = table.get_ref();
    let refuse = |cause: &str| Err(InvalidSetting::at(table, cause));
    let Ok(header) = HeaderName::try_from(&entry.header) else {
        return refuse("the gate's `header` is not a header name");
    };
    let deny_status = entry.deny_status.unwrap_or(DENY_STATUS);
    if !(400..600).contains(&deny_status) {
        return refuse(
            "`deny_status` is 400 to 599: a proxy takes other statuses as leave to pass",
        );
    }
    if header == "x-tallybit-token" {
        return refuse("the gate's `header` cannot be the one that carries the proxy's own token");
    }
    if entry.trusted_hops.is_some() && header != "x-forwarded-for" {
        return refuse(r#"`trusted_hops` goes only with `header = "x-forwarded-for"`"#);
    }
    let trusted_hops = entry.trusted_hops.unwrap_or(0);
    let free_preflights = entry.free_preflights;
    Ok(Gate { header: header.to_string(), deny_status, trusted_hops, free_preflights })
}
