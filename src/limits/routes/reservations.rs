//! Reserves, settles and renews.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::hits::{CheckItem, Quotas};
use super::quota::respond;
use crate::http::{
    Authorized, CallerKey, Int, JsonBody, Object, PROBLEM_JSON, Path, Result, marked_if_replayed,
    not_null, scope,
};
use crate::limits::policy::DENY_STATUS;
use crate::limits::service::LimitService;
use crate::limits::service::reservations::Settlement;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "checks": [{ "id": "alice", "cost": 20 }], "ttl_seconds": 60 })))]
#[schema(as = NewReservation)]
pub struct ReserveBody {
    #[schema(value_type = Vec<CheckItem>, min_items = 1, max_items = 16)]
    checks: Vec<Object<CheckItem>>,
    /// For how long it stays open: 300 by default, and a day at most.
    #[serde(default, deserialize_with = "not_null")]
    #[schema(nullable = false)]
    ttl_seconds: Option<Int>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Reservation)]
struct ReservationReply<'a> {
    /// What to settle and renew. It is safe in a URL.
    reservation: String,
    #[serde(flatten)]
    quotas: Quotas<'a>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "costs": [12] })))]
pub struct FinalCosts {
    /// One for each check. Without it, the reserved costs stand.
    #[serde(default, deserialize_with = "not_null")]
    #[schema(nullable = false)]
    costs: Option<Vec<Int>>,
}

#[derive(Serialize, ToSchema)]
pub struct Settled {
    /// True if it was settled before, so that this request changed nothing.
    repeated: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "ttl_seconds": 60 })))]
pub struct Renewal {
    /// From now: 300 by default, and a day at most.
    #[serde(default, deserialize_with = "not_null")]
    #[schema(nullable = false)]
    ttl_seconds: Option<Int>,
}

#[derive(Serialize, ToSchema)]
pub struct Renewed {
    #[schema(format = DateTime)]
    expires_at: String,
}

/// Reserve before the work
///
/// Charges every check and takes a slot of each `concurrent` policy, or does nothing.
#[utoipa::path(
    post, path = "/_/reservations", tag = "reservations",
    params(CallerKey),
    request_body = ReserveBody,
    responses(
        (status = 200, body = ReservationReply, description = "The reservation is open"),
        (
            status = 429,
            body = Quotas,
            content_type = PROBLEM_JSON,
            description = "Nothing is charged, and no slot is taken",
        ),
    ),
)]
pub async fn reserve(
    caller: Authorized<scope::Limit>,
    State(limits): State<Arc<LimitService>>,
    key: Option<CallerKey>,
    JsonBody(body): JsonBody<ReserveBody>,
) -> Result<Response> {
    let checks = body.checks.into_iter().map(Into::into).collect();
    let (decisions, token) =
        limits.reserve(&caller, checks, body.ttl_seconds.map(Into::into), key).await?;
    let quotas = Quotas::new(&decisions);
    let response = match token {
        Some(reservation) => {
            respond(decisions.by_limiter(), &ReservationReply { reservation, quotas }, DENY_STATUS)
        }
        None => respond(decisions.by_limiter(), &quotas, DENY_STATUS),
    };
    Ok(marked_if_replayed(response, decisions.is_replayed))
}

/// Settle for the true costs, and free the slots
///
/// It settles once, so it is safe to send again until its time is over. With an idempotency key, it is
/// safe for as long as the key is remembered.
#[utoipa::path(
    post, path = "/_/reservations/{reservation}/settle", tag = "reservations",
    params(CallerKey),
    request_body = FinalCosts,
    responses((status = 200, body = Settled, description = "It is settled")),
)]
pub async fn settle(
    caller: Authorized<scope::Limit>,
    State(limits): State<Arc<LimitService>>,
    Path(token): Path<String>,
    key: Option<CallerKey>,
    JsonBody(body): JsonBody<FinalCosts>,
) -> Result<Response> {
    let costs = body.costs.map(|costs| costs.into_iter().map(Into::into).collect());
    let receipt = limits.settle(&caller, &token, costs, key).await?;
    let response = Json(Settled { repeated: receipt.value == Settlement::Repeat }).into_response();
    Ok(marked_if_replayed(response, receipt.is_replayed))
}

/// Keep a reservation open
#[utoipa::path(
    post, path = "/_/reservations/{reservation}/renew", tag = "reservations",
    request_body = Renewal,
    responses((status = 200, body = Renewed, description = "It is still open")),
)]
pub async fn renew(
    caller: Authorized<scope::Limit>,
    State(limits): State<Arc<LimitService>>,
    Path(token): Path<String>,
    JsonBody(body): JsonBody<Renewal>,
) -> Result<Json<Renewed>> {
    let expires = limits.renew(&caller, &token, body.ttl_seconds.map(Into::into)).await?;
    Ok(Json(Renewed { expires_at: expires.to_string() }))
}
