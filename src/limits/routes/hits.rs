//! One hit or several, and the limiter and cost that a request names.

use std::slice;
use std::sync::Arc;

use axum::extract::State;
use axum::http::Method;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::quota::{QuotaReply, respond, retry_after_ms};
use crate::http::{
    Authorized, Caller, CallerKey, Int, JsonBody, Object, PROBLEM_JSON, Path, Query, Result,
    WireId, marked_if_replayed, not_null, scope,
};
use crate::id::Id;
use crate::limits::policy::DENY_STATUS;
use crate::limits::service::LimitService;
use crate::limits::service::checks::{Check, CheckDecisions};
use crate::limits::service::decision::longest_denial;
use crate::limits::service::permitted::{Cost, PermittedLimiter, PolicyChoice};

/// Count a hit
///
/// `GET` counts a hit too. `cost=0` and `HEAD` only look: they answer as a hit of 1 would, and
/// charge nothing. An `Idempotency-Key` is not read, since a proxy may pass on its client's.
#[utoipa::path(
    get, path = "/ratelimit/{id}", tag = "rate limits",
    params(CostQuery),
    responses(
        (status = 200, body = QuotaReply, description = "The hit is admitted"),
        (
            status = 429,
            body = QuotaReply,
            content_type = PROBLEM_JSON,
            description = "The hit is refused, and nothing is charged",
        ),
    ),
)]
pub async fn hit(
    caller: Authorized<scope::Hit>,
    State(limits): State<Arc<LimitService>>,
    method: Method,
    Path(id): Path<Id>,
    Query(query): Query<CostQuery>,
) -> Result<Response> {
    let (query, cost) = query.into_parts();
    let limiter = query.limiter(&limits, &caller, id)?;
    let mut cost = Cost::new(cost)?;
    if method == Method::HEAD {
        cost = Cost::FREE;
    }
    let decision = limits.hit(limiter, cost).await?;
    Ok(respond(slice::from_ref(&decision), &QuotaReply::new(&decision), DENY_STATUS))
}

/// Count a hit
///
/// As `GET`, and it takes an idempotency key. A 429 is not remembered.
#[utoipa::path(
    post, path = "/ratelimit/{id}", tag = "rate limits",
    params(CostQuery, CallerKey),
    responses(
        (status = 200, body = QuotaReply, description = "The hit is admitted"),
        (
            status = 429,
            body = QuotaReply,
            content_type = PROBLEM_JSON,
            description = "The hit is refused, and nothing is charged",
        ),
    ),
)]
pub async fn post_hit(
    caller: Authorized<scope::Hit>,
    limits: State<Arc<LimitService>>,
    id: Path<Id>,
    key: Option<CallerKey>,
    query: Query<CostQuery>,
) -> Result<Response> {
    let Some(key) = key else { return hit(caller, limits, Method::POST, id, query).await };
    let (query, cost) = query.0.into_parts();
    let limiter = query.limiter(&limits, &caller, id.0)?;
    // Boxed, so that the future of a plain hit stays small.
    let decisions = Box::pin(limits.keyed_hit(limiter, Cost::new(cost)?, key)).await?;
    let only = decisions.by_limiter();
    let response = respond(only, &QuotaReply::new(&only[0]), DENY_STATUS);
    Ok(marked_if_replayed(response, decisions.is_replayed))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "checks": [{ "id": "alice" }, { "id": "site", "cost": 2 }] })))]
#[schema(as = Checks)]
pub struct CheckList {
    #[schema(value_type = Vec<CheckItem>, min_items = 1, max_items = 16)]
    checks: Vec<Object<CheckItem>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Check)]
pub struct CheckItem {
    id: WireId,
    policy: Option<String>,
    /// One of the policy's `tiers`, whose limits then apply. By default, that of the id's plan.
    tier: Option<String>,
    /// The date, 1 to 31, on which the id's next month begins.
    month_starts: Option<Int>,
    #[serde(default, deserialize_with = "not_null")]
    #[schema(nullable = false)]
    cost: Option<Int>,
}

impl From<Object<CheckItem>> for Check {
    fn from(Object(CheckItem { id, policy, tier, month_starts, cost }): Object<CheckItem>) -> Self {
        let choice = PolicyChoice { policy, tier, month_starts: month_starts.map(Into::into) };
        Self { id: id.into(), choice, cost: cost.map(Into::into) }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Quotas<'a> {
    allowed: bool,
    /// The first moment at which every check fits.
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    degraded: Option<bool>,
    /// One for each check. Its `allowed` says whether that check alone would pass.
    results: Vec<QuotaReply<'a>>,
}

impl<'a> Quotas<'a> {
    pub fn new(decisions: &'a CheckDecisions) -> Self {
        let denial = longest_denial(decisions.by_limiter());
        Self {
            allowed: denial.is_none(),
            retry_after_ms: denial.and_then(retry_after_ms),
            degraded: decisions.is_degraded().then_some(true),
            results: decisions.by_check().map(QuotaReply::new).collect(),
        }
    }
}

/// Count several hits, all or none
///
/// Checks that name the same id and policy add up.
#[utoipa::path(
    post, path = "/ratelimit", tag = "rate limits",
    params(CallerKey),
    request_body = CheckList,
    responses(
        (status = 200, body = Quotas, description = "Every hit is charged"),
        (
            status = 429,
            body = Quotas,
            content_type = PROBLEM_JSON,
            description = "No hit is charged",
        ),
    ),
)]
pub async fn check(
    caller: Authorized<scope::Hit>,
    State(limits): State<Arc<LimitService>>,
    key: Option<CallerKey>,
    JsonBody(CheckList { checks }): JsonBody<CheckList>,
) -> Result<Response> {
    let decisions =
        limits.check(&caller, checks.into_iter().map(Into::into).collect(), key).await?;
    let response = respond(decisions.by_limiter(), &Quotas::new(&decisions), DENY_STATUS);
    Ok(marked_if_replayed(response, decisions.is_replayed))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PolicyQuery {
    #[param(default = "default")]
    policy: Option<String>,
    /// One of the policy's `tiers`, whose limits then apply. By default, that of the id's plan.
    tier: Option<String>,
    /// The date on which the id's next month begins. By default, that of its plan or its last month.
    #[param(value_type = Option<u8>, minimum = 1, maximum = 31)]
    month_starts: Option<Int>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CostQuery {
    #[param(default = "default")]
    policy: Option<String>,
    /// One of the policy's `tiers`, whose limits then apply. By default, that of the id's plan.
    tier: Option<String>,
    /// The date on which the id's next month begins. By default, that of its plan or its last month.
    #[param(value_type = Option<u8>, minimum = 1, maximum = 31)]
    month_starts: Option<Int>,
    #[param(value_type = Option<i64>, minimum = 0, default = 1)]
    cost: Option<Int>,
}

impl PolicyQuery {
    /// The limiter of `id`, under the named policy or the default one.
    pub fn limiter(
        self,
        limits: &LimitService,
        caller: &Caller,
        id: Id,
    ) -> Result<PermittedLimiter> {
        Ok(limits.policies().choose(caller, &self.into_choice())?.limiter(id))
    }

    pub fn into_choice(self) -> PolicyChoice {
        let Self { policy, tier, month_starts } = self;
        PolicyChoice { policy, tier, month_starts: month_starts.map(Into::into) }
    }
}

impl CostQuery {
    pub fn into_parts(self) -> (PolicyQuery, Option<i64>) {
        let Self { policy, tier, month_starts, cost } = self;
        (PolicyQuery { policy, tier, month_starts }, cost.map(Into::into))
    }
}
