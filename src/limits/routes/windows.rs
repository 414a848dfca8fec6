//! Reads, charges, refunds and resets one id's windows.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use super::hits::{CostQuery, PolicyQuery, refuse_idempotency_key};
use crate::http::{Authorized, Path, Query, Result, scope};
use crate::id::Id;
use crate::limits::service::LimitService;
use crate::limits::service::permitted::{Cost, PermittedLimiter};
use crate::limits::store::target::{LimiterState, WindowState};
use crate::limits::window::Period;

#[derive(Serialize, ToSchema)]
#[schema(as = Windows)]
struct WindowsReply<'a> {
    id: &'a str,
    policy: &'a str,
    windows: Vec<WindowReply>,
    /// The slots, if the policy is `concurrent`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    concurrent: Option<Slots>,
    /// True if no limit applies to the id, and nothing is counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    exempt: Option<bool>,
    /// While the id is blocked, whatever room its windows have: how long that lasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    blocked_ms: Option<u64>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Window)]
struct WindowReply {
    /// For a period, the length of the present one.
    seconds: u32,
    /// `day`, `week` or `month`, unless the window slides.
    #[serde(skip_serializing_if = "Option::is_none")]
    period: Option<&'static str>,
    /// When the next period begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = DateTime)]
    resets_at: Option<String>,
    limit: u64,
    /// A debt takes it past the limit.
    used: u64,
    remaining: u64,
    /// The hits in each of 61 buckets, oldest first. A period has none.
    buckets: Vec<u64>,
}

#[derive(Serialize, ToSchema)]
struct Slots {
    limit: u64,
    /// How many reservations are open.
    used: u64,
    remaining: u64,
}

/// Read an id's windows, counting nothing
#[utoipa::path(
    get, path = "/ratelimit/{id}/window", tag = "rate limits",
    params(PolicyQuery),
    responses((status = 200, body = WindowsReply, description = "Each window of the policy")),
)]
pub async fn window(
    caller: Authorized<scope::Read>,
    State(limits): State<Arc<LimitService>>,
    Path(id): Path<Id>,
    Query(query): Query<PolicyQuery>,
) -> Result<Response> {
    let limiter = query.limiter(&limits, &caller, id)?;
    Ok(render(&limiter, limits.windows(&limiter).await?))
}

/// Forget an id's hits, its slots and any block
///
/// Without `month_starts`, it forgets the month of every billing date. Under a policy with a
/// `period`, it needs the `admin` scope.
#[utoipa::path(
    delete, path = "/ratelimit/{id}", tag = "rate limits",
    params(PolicyQuery),
    responses((status = 204, description = "They are gone. An override stays")),
)]
pub async fn reset(
    caller: Authorized<scope::LowerUsage>,
    State(limits): State<Arc<LimitService>>,
    Path(id): Path<Id>,
    Query(query): Query<PolicyQuery>,
) -> Result<StatusCode> {
    let every_date = !query.names_billing_date();
    let limiter = query.limiter(&limits, &caller, id)?;
    limits.reset(&caller, &limiter, every_date).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Give hits back
///
/// Takes the newest hits, whoever made them, and never goes below zero. A block stays. Under a
/// policy with a `period`, it needs the `admin` scope.
#[utoipa::path(
    post, path = "/ratelimit/{id}/refund", tag = "rate limits",
    params(CostQuery),
    responses((status = 200, body = WindowsReply, description = "Each window after the refund")),
)]
pub async fn refund(
    caller: Authorized<scope::LowerUsage>,
    State(limits): State<Arc<LimitService>>,
    headers: HeaderMap,
    Path(id): Path<Id>,
    Query(query): Query<CostQuery>,
) -> Result<Response> {
    refuse_idempotency_key(&headers, "a refund")?;
    let (query, cost) = query.into_parts();
    let limiter = query.limiter(&limits, &caller, id)?;
    Ok(render(&limiter, limits.refund(&caller, &limiter, Cost::new(cost)?).await?))
}

/// Count work that is already done
///
/// No limit refuses it, so it can leave a debt. It takes no slot, and starts no block.
#[utoipa::path(
    post, path = "/ratelimit/{id}/charge", tag = "rate limits",
    params(CostQuery),
    responses((status = 200, body = WindowsReply, description = "Each window after the charge")),
)]
pub async fn charge(
    caller: Authorized<scope::Limit>,
    State(limits): State<Arc<LimitService>>,
    headers: HeaderMap,
    Path(id): Path<Id>,
    Query(query): Query<CostQuery>,
) -> Result<Response> {
    refuse_idempotency_key(&headers, "a charge")?;
    let (query, cost) = query.into_parts();
    let limiter = query.limiter(&limits, &caller, id)?;
    Ok(render(&limiter, limits.charge(&limiter, Cost::spent("cost", cost)?).await?))
}

fn render(limiter: &PermittedLimiter, state: LimiterState) -> Response {
    let mut reply = WindowsReply {
        id: limiter.id().as_str(),
        policy: &limiter.policy().name,
        windows: Vec::with_capacity(state.windows.len()),
        concurrent: None,
        exempt: limiter.is_exempt().then_some(true),
        blocked_ms: (state.blocked_ms > 0).then_some(state.blocked_ms),
    };
    for WindowState { span, seconds, limit, used, buckets, resets_at, .. } in state.windows {
        let remaining = limit.saturating_sub(used);
        let Some(seconds) = seconds else {
            reply.concurrent = Some(Slots { limit, used, remaining });
            continue;
        };
        let period = span.period().map(Period::as_str);
        let resets_at = resets_at.map(|time| time.to_string());
        reply.windows.push(WindowReply {
            seconds,
            period,
            resets_at,
            limit,
            used,
            remaining,
            buckets,
        });
    }
    Json(reply).into_response()
}
