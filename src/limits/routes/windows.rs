//! Reads, charges, refunds and resets one id's windows.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use super::hits::{CostQuery, PolicyQuery};
use crate::http::{Authorized, CallerKey, Path, Query, Result, marked_if_replayed, scope};
use crate::id::Id;
use crate::limits::service::LimitService;
use crate::limits::service::permitted::Cost;
use crate::limits::service::subject::Subject;
use crate::limits::store::replies::Receipt;
use crate::limits::store::target::{LimiterState, WindowState};
use crate::limits::window::{Period, PeriodUsage};

#[derive(Serialize, ToSchema)]
#[schema(as = Windows)]
struct WindowsReply<'a> {
    id: &'a str,
    policy: &'a str,
    /// The tier whose limits apply: that of the request or of the id's plan. An override wins over it.
    #[schema(required)]
    tier: Option<String>,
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
    /// If nothing remains: how long until something does. A limit of 0 has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_ms: Option<u64>,
    /// The hits in each of 61 buckets, oldest first. A period has none.
    buckets: Vec<u64>,
    /// For a period: the finished ones that had hits and are still kept, newest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    past: Option<Vec<PastPeriod>>,
}

#[derive(Serialize, ToSchema)]
struct PastPeriod {
    #[schema(format = DateTime)]
    from: String,
    /// The first moment after it.
    #[schema(format = DateTime)]
    to: String,
    used: u64,
}

impl From<PeriodUsage> for PastPeriod {
    fn from(PeriodUsage { from, to, used }: PeriodUsage) -> Self {
        Self { from: from.to_string(), to: to.to_string(), used }
    }
}

#[derive(Serialize, ToSchema)]
struct Slots {
    limit: u64,
    /// How many reservations are open.
    used: u64,
    remaining: u64,
    /// If none remains: how long until enough reservations expire.
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_ms: Option<u64>,
}

/// Read an id's windows, counting nothing
///
/// Under the policy `envoy.<domain>`, the id is a descriptor as `/_/throttled` shows it.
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
    let subject = limits.subject(&caller, &query.into_choice(), id).await?;
    Ok(render(&subject, Receipt::new(limits.windows(&subject).await?)))
}

/// Forget an id's hits, its slots and any block
///
/// Under a policy with a `period`, it needs the `admin` scope. Under the policy `envoy.<domain>`, the
/// id is a descriptor as `/_/throttled` shows it.
#[utoipa::path(
    delete, path = "/ratelimit/{id}", tag = "rate limits",
    params(PolicyQuery),
    responses((status = 204, description = "They are gone. Finished periods, the plan and an override stay")),
)]
pub async fn reset(
    caller: Authorized<scope::LowerUsage>,
    State(limits): State<Arc<LimitService>>,
    Path(id): Path<Id>,
    Query(query): Query<PolicyQuery>,
) -> Result<StatusCode> {
    let subject = limits.subject(&caller, &query.into_choice(), id).await?;
    limits.reset(&caller, &subject).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Give hits back
///
/// Takes the newest hits, whoever made them, and never goes below zero. A block stays. Under a
/// policy with a `period`, it needs the `admin` scope.
#[utoipa::path(
    post, path = "/ratelimit/{id}/refund", tag = "rate limits",
    params(CostQuery, CallerKey),
    responses((status = 200, body = WindowsReply, description = "Each window after the refund")),
)]
pub async fn refund(
    caller: Authorized<scope::LowerUsage>,
    State(limits): State<Arc<LimitService>>,
    key: Option<CallerKey>,
    Path(id): Path<Id>,
    Query(query): Query<CostQuery>,
) -> Result<Response> {
    let (query, cost) = query.into_parts();
    let limiter = query.limiter(&limits, &caller, id)?;
    let receipt = limits.refund(&caller, &limiter, Cost::new(cost)?, key).await?;
    Ok(render(&limits.subject_of(&limiter), receipt))
}

/// Count work that is already done
///
/// No limit refuses it, so it can leave a debt. It takes no slot, and starts no block.
#[utoipa::path(
    post, path = "/ratelimit/{id}/charge", tag = "rate limits",
    params(CostQuery, CallerKey),
    responses((status = 200, body = WindowsReply, description = "Each window after the charge")),
)]
pub async fn charge(
    caller: Authorized<scope::Limit>,
    State(limits): State<Arc<LimitService>>,
    key: Option<CallerKey>,
    Path(id): Path<Id>,
    Query(query): Query<CostQuery>,
) -> Result<Response> {
    let (query, cost) = query.into_parts();
    let limiter = query.limiter(&limits, &caller, id)?;
    let receipt = limits.charge(&limiter, Cost::spent("cost", cost)?, key).await?;
    Ok(render(&limits.subject_of(&limiter), receipt))
}

fn render(subject: &Subject, receipt: Receipt<LimiterState>) -> Response {
    let LimiterState { blocked_ms, tier, windows } = receipt.value;
    let mut reply = WindowsReply {
        id: subject.id.as_str(),
        policy: &subject.policy().name,
        tier,
        windows: Vec::with_capacity(windows.len()),
        concurrent: None,
        exempt: subject.is_exempt.then_some(true),
        blocked_ms: (blocked_ms > 0).then_some(blocked_ms),
    };
    for WindowState { span, seconds, limit, used, frees_in, buckets, resets_at, past } in windows {
        let remaining = limit.saturating_sub(used);
        let retry_after_ms = (remaining == 0 && limit > 0).then_some(frees_in.as_millis() as u64);
        let Some(seconds) = seconds else {
            reply.concurrent = Some(Slots { limit, used, remaining, retry_after_ms });
            continue;
        };
        let period = span.period().map(Period::as_str);
        reply.windows.push(WindowReply {
            seconds,
            period,
            resets_at: resets_at.map(|time| time.to_string()),
            limit,
            used,
            remaining,
            retry_after_ms,
            buckets,
            past: period.map(|_| past.into_iter().map(Into::into).collect()),
        });
    }
    marked_if_replayed(Json(reply).into_response(), receipt.is_replayed)
}
