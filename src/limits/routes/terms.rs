//! An id's own terms under a policy: its plan, and its override.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::hits::PolicyQuery;
use crate::http::{Authorized, Caller, Int, Path, Query, QueryAndBody, Result, scope};
use crate::id::Id;
use crate::limits::policy::StoredPlan;
use crate::limits::service::LimitService;
use crate::limits::service::permitted::PermittedLimiter;
use crate::limits::service::terms::{OverrideRequest, StoredOverride};
use crate::limits::window::BillingDate;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PlanQuery {
    #[param(default = "default")]
    policy: Option<String>,
}

impl PlanQuery {
    fn limiter(self, limits: &LimitService, caller: &Caller, id: Id) -> Result<PermittedLimiter> {
        Ok(limits.policies().find(caller, self.policy.as_deref())?.limiter(id))
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "month_starts": 15 })))]
pub struct NewPlan {
    /// One of the policy's `tiers`. Without it, the policy's own limits apply.
    tier: Option<String>,
    /// The date, 1 to 31, on which the id's months begin, once the open one has ended.
    month_starts: Option<Int>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Plan)]
struct PlanReply<'a> {
    id: &'a str,
    policy: &'a str,
    #[schema(required)]
    tier: Option<String>,
    #[schema(required, value_type = Option<u8>)]
    month_starts: Option<BillingDate>,
    /// Why the tier does not apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

/// Read an id's plan
#[utoipa::path(
    get, path = "/ratelimit/{id}/plan", tag = "rate limits",
    params(PlanQuery),
    responses((status = 200, body = PlanReply, description = "The plan, with nulls if there is none")),
)]
pub async fn get_plan(
    caller: Authorized<scope::Read>,
    State(limits): State<Arc<LimitService>>,
    Path(id): Path<Id>,
    Query(query): Query<PlanQuery>,
) -> Result<Response> {
    let limiter = query.limiter(&limits, &caller, id)?;
    Ok(render_plan(&limiter, limits.terms(&limiter).await?.plan))
}

/// Keep a tier and a billing date with an id
///
/// It replaces the whole plan. Requests use it for whatever they leave out, and an override still wins.
#[utoipa::path(
    put, path = "/ratelimit/{id}/plan", tag = "rate limits",
    params(PlanQuery),
    request_body = NewPlan,
    responses((status = 200, body = PlanReply, description = "The plan")),
)]
pub async fn set_plan(
    caller: Authorized<scope::Admin>,
    State(limits): State<Arc<LimitService>>,
    Path(id): Path<Id>,
    QueryAndBody(query, body): QueryAndBody<PlanQuery, NewPlan>,
) -> Result<Response> {
    let limiter = query.limiter(&limits, &caller, id)?;
    let month_starts = body.month_starts.map(Into::into);
    Ok(render_plan(&limiter, limits.set_plan(&caller, &limiter, body.tier, month_starts).await?))
}

/// Remove an id's plan
#[utoipa::path(
    delete, path = "/ratelimit/{id}/plan", tag = "rate limits",
    params(PlanQuery),
    responses((status = 200, body = PlanReply, description = "No plan. Its usage and any override stay")),
)]
pub async fn clear_plan(
    caller: Authorized<scope::Admin>,
    State(limits): State<Arc<LimitService>>,
    Path(id): Path<Id>,
    Query(query): Query<PlanQuery>,
) -> Result<Response> {
    let limiter = query.limiter(&limits, &caller, id)?;
    Ok(render_plan(&limiter, limits.set_plan(&caller, &limiter, None, None).await?))
}

fn render_plan(
    limiter: &PermittedLimiter,
    StoredPlan { tier, month_starts }: StoredPlan,
) -> Response {
    let (id, policy) = (limiter.id().as_str(), limiter.policy());
    let lost = tier.as_ref().filter(|name| policy.tier_position(name).is_none());
    let warning =
        lost.map(|name| format!("`{}` has no tier `{name}`, so its own limits apply", policy.name));
    Json(PlanReply { id, policy: &policy.name, tier, month_starts, warning }).into_response()
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "limits": [1000], "ttl_seconds": 86400 })))]
pub struct NewOverride {
    /// One for each of the policy's windows, in its order. One more may follow, for `concurrent`.
    limits: Vec<Int>,
    /// Without it, the override stays until it is deleted.
    ttl_seconds: Option<Int>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Override)]
struct OverrideReply<'a> {
    id: &'a str,
    policy: &'a str,
    /// Null without an override.
    #[schema(required)]
    limits: Option<Vec<u64>>,
    /// When it ends. Only a `GET` has this, for an override that was given `ttl_seconds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    expires_at: Option<Timestamp>,
    /// Why an override that was just set may not do what is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

impl<'a> OverrideReply<'a> {
    fn none(limiter: &'a PermittedLimiter) -> Self {
        let (id, policy) = (limiter.id().as_str(), &limiter.policy().name);
        Self { id, policy, limits: None, expires_at: None, warning: None }
    }
}

/// Read an id's own limits
#[utoipa::path(
    get, path = "/ratelimit/{id}/override", tag = "rate limits",
    params(PolicyQuery),
    responses((status = 200, body = OverrideReply, description = "The override")),
)]
pub async fn get_override(
    caller: Authorized<scope::Read>,
    State(limits): State<Arc<LimitService>>,
    Path(id): Path<Id>,
    Query(query): Query<PolicyQuery>,
) -> Result<Response> {
    let limiter = query.limiter(&limits, &caller, id)?;
    let terms = limits.terms(&limiter).await?;
    Ok(Json(OverrideReply {
        limits: terms.limits,
        expires_at: terms.ends,
        ..OverrideReply::none(&limiter)
    })
    .into_response())
}

/// Give an id its own limits
///
/// The hits so far still count.
#[utoipa::path(
    put, path = "/ratelimit/{id}/override", tag = "rate limits",
    params(PolicyQuery),
    request_body = NewOverride,
    responses((status = 200, body = OverrideReply, description = "The override")),
)]
pub async fn set_override(
    caller: Authorized<scope::Admin>,
    State(limits): State<Arc<LimitService>>,
    Path(id): Path<Id>,
    QueryAndBody(query, body): QueryAndBody<PolicyQuery, NewOverride>,
) -> Result<Response> {
    let limiter = query.limiter(&limits, &caller, id)?;
    let wanted = OverrideRequest {
        limits: body.limits.into_iter().map(Into::into).collect(),
        ttl_seconds: body.ttl_seconds.map(Into::into),
    };
    let StoredOverride { limits, warning } = limits.set_override(&caller, &limiter, wanted).await?;
    Ok(Json(OverrideReply { limits: Some(limits), warning, ..OverrideReply::none(&limiter) })
        .into_response())
}

/// Put an id back on the policy's limits
#[utoipa::path(
    delete, path = "/ratelimit/{id}/override", tag = "rate limits",
    params(PolicyQuery),
    responses((status = 200, body = OverrideReply, description = "No override")),
)]
pub async fn clear_override(
    caller: Authorized<scope::Admin>,
    State(limits): State<Arc<LimitService>>,
    Path(id): Path<Id>,
    Query(query): Query<PolicyQuery>,
) -> Result<Response> {
    let limiter = query.limiter(&limits, &caller, id)?;
    limits.clear_override(&caller, &limiter).await?;
    Ok(Json(OverrideReply::none(&limiter)).into_response())
}
