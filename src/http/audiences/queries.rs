//! How many are in an audience, or in each step of a funnel.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::expression::{WireExpression, expressions};
use super::unseen::Unseen;
use crate::domain::audiences::Expression;
use crate::http::problem::Reply;
use crate::http::request::Request;
use crate::http::response::json;
use crate::http::route_doc::RouteDoc;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "of": { "diff": [{ "event": "view" }, { "event": "buy" }] } })))]
struct CountQuery {
    of: WireExpression,
}

#[derive(Serialize, ToSchema)]
struct AudienceCount {
    count: u64,
    unseen: Unseen,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "steps": [{ "event": "view" }, { "event": "cart" }, { "event": "buy" }] })))]
struct FunnelQuery {
    #[serde(deserialize_with = "expressions")]
    #[schema(value_type = Vec<WireExpression>, min_items = 1)]
    steps: Vec<Expression>,
    /// Counts an actor for a step only on or after the day on which they reached the step before.
    /// Each step is then a plain event.
    ordered: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct FunnelSteps {
    steps: Vec<FunnelStep>,
    unseen: Unseen,
}

#[derive(Serialize, ToSchema)]
struct FunnelStep {
    /// Those in this step and in every step before.
    count: u64,
    /// 0 to 1, or null if the step before has nobody. The first step is its own base.
    #[schema(required)]
    of_previous: Option<f64>,
    /// 0 to 1, or null if the first step has nobody.
    #[schema(required)]
    of_first: Option<f64>,
}

pub fn count_doc() -> RouteDoc {
    RouteDoc::new("count_audience", "Count an audience")
        .names_days()
        .body::<CountQuery>()
        .reply::<AudienceCount>("How many actors are in it")
}

pub async fn count(request: Request) -> Reply {
    let CountQuery { of: WireExpression(audience) } = request.body()?;
    let answer = request.service().audiences.count(&request.caller, audience).await?;
    Ok(json(&AudienceCount { count: answer.found, unseen: Unseen(answer.unseen) }))
}

pub fn funnel_doc() -> RouteDoc {
    RouteDoc::new("funnel", "Count a funnel")
        .description(
            "A step counts those in it and in every step before. Unless it is `ordered`, an \
             actor counts even if a later step happened first.",
        )
        .names_days()
        .body::<FunnelQuery>()
        .reply::<FunnelSteps>("Each step's count and shares")
}

pub async fn funnel(request: Request) -> Reply {
    let FunnelQuery { steps, ordered } = request.body()?;
    let audiences = &request.service().audiences;
    let answer = match ordered {
        Some(true) => audiences.ordered_funnel(&request.caller, &steps).await?,
        _ => audiences.funnel(&request.caller, &steps).await?,
    };
    let steps = answer.found.iter().map(|step| FunnelStep {
        count: step.count,
        of_previous: step.share_of_previous,
        of_first: step.share_of_first,
    });
    Ok(json(&FunnelSteps { steps: steps.collect(), unseen: Unseen(answer.unseen) }))
}
