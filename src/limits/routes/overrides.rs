//! Limits that one id has in place of its policy's.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::hits::PolicyQuery;
use crate::http::{Authorized, Int, Path, Query, QueryAndBody, Result, scope};
use crate::id::Id;
use crate::limits::service::LimitService;
use crate::limits::service::overrides::OverrideRequest;
use crate::limits::service::permitted::PermittedLimiter;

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
    /// Why an override that was just set may not do what is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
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
    Ok(render(&limiter, limits.get_override(&limiter).await?, None))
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
    let stored = limits.set_override(&caller, &limiter, wanted).await?;
    Ok(render(&limiter, Some(stored.limits), stored.warning))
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
    Ok(render(&limiter, None, None))
}

fn render(
    limiter: &PermittedLimiter,
    limits: Option<Vec<u64>>,
    warning: Option<String>,
) -> Response {
    let (id, policy) = (limiter.id().as_str(), &limiter.policy().name);
    Json(OverrideReply { id, policy, limits, warning }).into_response()
}
