//! The lists for operators: the policies in force, who is refused, who has limits of their own, and
//! what each id has used.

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
use crate::limits::store::terms::Override;
use crate::limits::store::throttled::Refusal;
use crate::limits::store::usage::UsageRow;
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
    #[serde(skip_serializing_if = "Option::is_none")]
    keep_periods: Option<u8>,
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
    fn from(&Window { limit, span, keep_periods }: &Window) -> Self {
        let seconds = if let Span::Sliding { seconds } = span { Some(seconds) } else { None };
        let period = span.period().map(Period::as_str);
        Self { limit, seconds, period, keep_periods: period.map(|_| keep_periods) }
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
    /// The tier that was in force.
    #[schema(required)]
    tier: Option<String>,
    /// The windows that had no room, as the headers name them. It is empty for a block alone.
    exceeded: Vec<String>,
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
    fn from(Refusal { policy, id, at, tier, exceeded, .. }: Refusal) -> Self {
        let exceeded = exceeded.iter().map(|window| window.span.name_under(&policy)).collect();
        Self { policy, id, at: at.to_string(), tier, exceeded }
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

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    #[param(default = "default")]
    policy: Option<String>,
    /// From the page before.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct UsagePage {
    usage: Vec<ListedPeriod>,
    /// Null at the end.
    #[schema(required)]
    cursor: Option<String>,
}

/// All but `used` identify it. `from`, `to` and `used` are null if its key is damaged.
#[derive(Serialize, ToSchema)]
struct ListedPeriod {
    /// Under `hash_ids`, `#` and the id's hash.
    id: String,
    /// `day`, `week` or `month`.
    period: &'static str,
    #[schema(required, format = DateTime)]
    from: Option<String>,
    /// The first moment after it.
    #[schema(required, format = DateTime)]
    to: Option<String>,
    #[schema(required)]
    used: Option<u64>,
}

impl From<UsageRow> for ListedPeriod {
    fn from(UsageRow { id, period, usage }: UsageRow) -> Self {
        Self {
            id,
            period: period.as_str(),
            from: usage.as_ref().map(|usage| usage.from.to_string()),
            to: usage.as_ref().map(|usage| usage.to.to_string()),
            used: usage.map(|usage| usage.used),
        }
    }
}

/// List the open and the kept periods of every id
#[utoipa::path(
    get, path = "/_/usage", tag = "operations",
    description = PAGING,
    params(UsageQuery),
    responses((status = 200, body = UsagePage, description = "One page of the periods that have hits")),
)]
pub async fn usage(
    caller: Authorized<scope::Read>,
    State(limits): State<Arc<LimitService>>,
    Query(query): Query<UsageQuery>,
) -> Result<Json<UsagePage>> {
    let page = limits.usage(&caller, query.policy.as_deref(), query.cursor.as_deref()).await?;
    let usage = page.items.into_iter().map(Into::into).collect();
    Ok(Json(UsagePage { usage, cursor: page.cursor }))
}
