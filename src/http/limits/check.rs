//! Several hits that are all charged, or none.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::quota::{DENY_STATUS, QuotaReply, respond, retry_after_ms};
use crate::http::problem::Reply;
use crate::http::request::Request;
use crate::http::route_doc::RouteDoc;
use crate::http::wire::{Int, Object, WireId, not_null};
use crate::service::limits::{Check, CheckDecisions, PolicyChoice, longest_denial};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "checks": [{ "id": "alice" }, { "id": "site", "cost": 2 }] })))]
#[schema(as = Checks)]
struct CheckList {
    #[schema(value_type = Vec<CheckItem>, min_items = 1, max_items = 16)]
    checks: Vec<Object<CheckItem>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Check)]
pub struct CheckItem {
    id: WireId,
    policy: Option<String>,
    /// One of the policy's `tiers`, whose limits then apply.
    tier: Option<String>,
    /// The date, 1 to 31, on which the id's month begins.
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

pub fn check_doc() -> RouteDoc {
    RouteDoc::new("check", "Count several hits, all or none")
        .description("Checks that name the same id and policy add up.")
        .body::<CheckList>()
        .reply::<Quotas>("Every hit is charged")
        .denial::<Quotas>("No hit is charged")
}

pub async fn check(request: Request) -> Reply {
    let CheckList { checks } = request.body()?;
    let checks = checks.into_iter().map(Into::into).collect();

    let limits = &request.service().limits;
    let decisions = limits.check(&request.caller, checks, request.deadline).await?;
    Ok(respond(decisions.by_limiter(), &Quotas::new(&decisions), DENY_STATUS))
}
