//! The lists for operators: the policies in force, who is refused, and who has limits of their own.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::http::{Authorized, NoInput, PAGING, Query, Result, scope};
use crate::limits::policy::{Gate, Policy, StoredId};
use crate::limits::service::LimitService;
use crate::limits::store::overrides::Override;
use crate::limits::store::throttled::Refusal;
use crate::limits::window::{Period, Span, Window};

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

/// List the rate-limit policies
#[utoipa::path(
    get, path = "/_/policies", tag = "operations",
    responses(
        (status = 200, body = Policies, description = "Those that the token may use, by name"),
    ),
)]
pub async fn policies(
    caller: Authorized<scope::Read>,
    State(limits): State<Arc<LimitService>>,
    _: NoInput,
) -> Result<Response> {
    let policies = limits.policies().list(&caller, None)?;
    let policies = policies.iter().map(|policy| policy.as_ref().into()).collect();
    Ok(Json(Policies { policies }).into_response())
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ThrottledQuery {
    /// Only this policy.
    policy: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct ThrottledIds {
    throttled: Vec<ThrottledId>,
}

#[derive(Serialize, ToSchema)]
struct ThrottledId {
    policy: String,
    /// Under `hash_ids`, `#` and the id's hash.
    id: String,
    /// When it was refused last.
    #[schema(format = DateTime)]
    at: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OverridesQuery {
    /// Only this policy.
    policy: Option<String>,
    /// From the page before.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct OverridePage {
    overrides: Vec<ListedOverride>,
    /// Null at the end.
    #[schema(required)]
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct ListedOverride {
    policy: String,
    /// Under `hash_ids`, `#` and the id's hash.
    id: String,
    /// Null if its key is damaged.
    #[schema(required)]
    limits: Option<Vec<u64>>,
    /// Null if it stays until it is deleted.
    #[schema(required, format = DateTime)]
    expires_at: Option<String>,
}

impl From<Refusal> for ThrottledId {
    fn from(Refusal { policy, id, at }: Refusal) -> Self {
        Self { policy, id, at: at.to_string() }
    }
}

impl From<Override> for ListedOverride {
    fn from(Override { policy, id, limits, expires_at }: Override) -> Self {
        Self { policy, id, limits, expires_at: expires_at.map(|time| time.to_string()) }
    }
}

/// List the ids that were refused last
///
/// Up to 100 for each policy, of the last hour, from all instances.
#[utoipa::path(
    get, path = "/_/throttled", tag = "operations",
    params(ThrottledQuery),
    responses((status = 200, body = ThrottledIds, description = "Newest first")),
)]
pub async fn throttled(
    caller: Authorized<scope::Read>,
    State(limits): State<Arc<LimitService>>,
    Query(query): Query<ThrottledQuery>,
) -> Result<Json<ThrottledIds>> {
    let refusals = limits.throttled(&caller, query.policy.as_deref()).await?;
    Ok(Json(ThrottledIds { throttled: refusals.into_iter().map(Into::into).collect() }))
}

/// List the ids that have their own limits
#[utoipa::path(
    get, path = "/_/overrides", tag = "operations",
    description = PAGING,
    params(OverridesQuery),
    responses((status = 200, body = OverridePage, description = "One page of overrides")),
)]
pub async fn overrides(
    caller: Authorized<scope::Read>,
    State(limits): State<Arc<LimitService>>,
    Query(query): Query<OverridesQuery>,
) -> Result<Json<OverridePage>> {
    let page = limits.overrides(&caller, query.policy.as_deref(), query.cursor.as_deref()).await?;
    let overrides = page.items.into_iter().map(Into::into).collect();
    Ok(Json(OverridePage { overrides, cursor: page.cursor }))
}
