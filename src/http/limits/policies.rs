//! Describes the policies in force, in the words of the config file.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::domain::limits::{Gate, Period, Policy, Span, StoredId, Window};
use crate::http::problem::Reply;
use crate::http::request::Request;
use crate::http::response::json;
use crate::http::route_doc::RouteDoc;

#[derive(Serialize, ToSchema)]
struct Policies<'a> {
    policies: Vec<PolicyReply<'a>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Policy)]
struct PolicyReply<'a> {
    name: &'a str,
    windows: Vec<PolicyWindow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    concurrent: Option<u64>,
    zone: &'a str,
    tiers: BTreeMap<&'a str, &'a [u64]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    block_seconds: Option<u32>,
    shadow: bool,
    /// `allow` or `error`.
    on_store_failure: &'static str,
    hash_ids: bool,
    fold_case: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    addresses: Option<PolicyAddresses>,
    /// Ranges, and then ids. Under `hash_ids`, an id appears as `#` and its hash.
    exempt: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    gate: Option<PolicyGate<'a>>,
}

/// It has either `seconds` or `period`.
#[derive(Serialize, ToSchema)]
struct PolicyWindow {
    limit: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    seconds: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    period: Option<&'static str>,
}

#[derive(Serialize, ToSchema)]
struct PolicyAddresses {
    ipv4_prefix: u32,
    ipv6_prefix: u32,
}

#[derive(Serialize, ToSchema)]
struct PolicyGate<'a> {
    header: &'a str,
    deny_status: u16,
    trusted_hops: usize,
    free_preflights: bool,
}

impl<'a> From<&'a Policy> for PolicyReply<'a> {
    fn from(policy: &'a Policy) -> Self {
        let exempt_ranges = policy.exempt.ranges.iter().map(ToString::to_string);
        let exempt_ids = policy.exempt.ids.iter().map(|id| StoredId::new(policy, id).to_string());
        Self {
            name: &policy.name,
            windows: policy.timed_windows().iter().map(Into::into).collect(),
            concurrent: policy.concurrent(),
            zone: policy.zone.name(),
            tiers: policy
                .tiers
                .iter()
                .map(|tier| (tier.name.as_str(), tier.limits.as_slice()))
                .collect(),
            block_seconds: policy.block_seconds,
            shadow: policy.shadow,
            on_store_failure: if policy.fail_open { "allow" } else { "error" },
            hash_ids: policy.hash_ids,
            fold_case: policy.fold_case,
            addresses: policy.addresses.map(|prefixes| PolicyAddresses {
                ipv4_prefix: prefixes.ipv4,
                ipv6_prefix: prefixes.ipv6,
            }),
            exempt: exempt_ranges.chain(exempt_ids).collect(),
            gate: policy.gate.as_ref().map(Into::into),
        }
    }
}

impl From<&Window> for PolicyWindow {
    fn from(&Window { limit, span }: &Window) -> Self {
        let seconds = if let Span::Sliding { seconds } = span { Some(seconds) } else { None };
        Self { limit, seconds, period: span.period().map(Period::as_str) }
    }
}

impl<'a> From<&'a Gate> for PolicyGate<'a> {
    fn from(&Gate { ref header, deny_status, trusted_hops, free_preflights }: &'a Gate) -> Self {
        Self { header, deny_status, trusted_hops, free_preflights }
    }
}

pub fn list_doc() -> RouteDoc {
    RouteDoc::new("policies", "List the rate-limit policies")
        .reply::<Policies>("Those that the token may use, by name")
}

pub async fn list(request: Request) -> Reply {
    request.no_input()?;
    let policies = request.service().limits.oversight.policies(&request.caller, None)?;
    Ok(json(&Policies { policies: policies.iter().map(|policy| policy.as_ref().into()).collect() }))
}
