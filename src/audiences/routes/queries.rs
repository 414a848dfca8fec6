//! Questions about audiences: counts, funnels, lists and retention.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::expression::{WireExpression, expressions};
use crate::audiences::event::Event;
use crate::audiences::query::Expression;
use crate::audiences::service::{AudienceService, RetentionRequest, RetentionTable};
use crate::calendar::Day;
use crate::http::openapi::NamesDays;
use crate::http::{Authorized, Int, JsonBody, Page, Result, scope, to_json};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "of": { "diff": [{ "event": "view" }, { "event": "buy" }] } })))]
pub struct CountQuery {
    of: WireExpression,
}

#[derive(Serialize, ToSchema)]
pub struct AudienceCount {
    count: u64,
    unseen: Unseen,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "steps": [{ "event": "view" }, { "event": "cart" }, { "event": "buy" }] })))]
pub struct FunnelQuery {
    #[serde(deserialize_with = "expressions")]
    #[schema(value_type = Vec<WireExpression>, min_items = 1)]
    steps: Vec<Expression>,
    /// Counts an actor for a step only on or after the day on which they reached the step before.
    /// Each step is then a plain event.
    ordered: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub struct FunnelSteps {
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

/// Count an audience
#[utoipa::path(
    post, path = "/audiences:count", tag = "audiences",
    request_body = CountQuery,
    responses(
        (status = 200, body = AudienceCount, description = "How many actors are in it"),
        NamesDays,
    ),
)]
pub async fn count_audience(
    _: Authorized<scope::Audiences<scope::Read>>,
    State(audiences): State<Arc<AudienceService>>,
    JsonBody(CountQuery { of: WireExpression(audience) }): JsonBody<CountQuery>,
) -> Result<Json<AudienceCount>> {
    let answer = audiences.count(audience).await?;
    Ok(Json(AudienceCount { count: answer.found, unseen: Unseen(answer.unseen) }))
}

/// Count a funnel
///
/// A step counts those in it and in every step before. Unless it is `ordered`, an actor counts even
/// if a later step happened first.
#[utoipa::path(
    post, path = "/audiences:funnel", tag = "audiences",
    request_body = FunnelQuery,
    responses(
        (status = 200, body = FunnelSteps, description = "Each step's count and shares"),
        NamesDays,
    ),
)]
pub async fn funnel(
    _: Authorized<scope::Audiences<scope::Read>>,
    State(audiences): State<Arc<AudienceService>>,
    JsonBody(FunnelQuery { steps, ordered }): JsonBody<FunnelQuery>,
) -> Result<Json<FunnelSteps>> {
    let answer = match ordered {
        Some(true) => audiences.ordered_funnel(&steps).await?,
        _ => audiences.funnel(&steps).await?,
    };
    let steps = answer.found.iter().map(|step| FunnelStep {
        count: step.count,
        of_previous: step.share_of_previous,
        of_first: step.share_of_first,
    });
    Ok(Json(FunnelSteps { steps: steps.collect(), unseen: Unseen(answer.unseen) }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "of": { "diff": [{ "event": "cart" }, { "event": "buy" }] } })))]
pub struct ListQuery {
    of: WireExpression,
    /// From the previous page of the same expression.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct AudiencePage {
    /// Up to 1,000, in no useful order.
    actors: Vec<String>,
    /// Null at the end.
    #[schema(required)]
    cursor: Option<String>,
    unseen: Unseen,
}

/// List an audience
///
/// Send each reply's `cursor` back until it is null. Whoever is in the audience throughout is named
/// exactly once.
#[utoipa::path(
    post, path = "/audiences:list", tag = "audiences",
    request_body = ListQuery,
    responses((status = 200, body = AudiencePage, description = "One page of actors"), NamesDays),
)]
pub async fn list_audience(
    _: Authorized<scope::Audiences<scope::Read>>,
    State(audiences): State<Arc<AudienceService>>,
    JsonBody(ListQuery { of: WireExpression(audience), cursor }): JsonBody<ListQuery>,
) -> Result<Json<AudiencePage>> {
    let answer = audiences.list(audience, cursor.as_deref()).await?;
    let Page { items: actors, cursor } = answer.found;
    Ok(Json(AudiencePage { actors, cursor, unseen: Unseen(answer.unseen) }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "cohort": "buy", "returned": "view", "days": 7 })))]
pub struct RetentionQuery {
    /// The event that puts an actor in a day's cohort.
    #[schema(value_type = String)]
    cohort: Event,
    /// The event that counts as coming back.
    #[schema(value_type = String)]
    returned: Event,
    /// The first cohort's day; by default, `to`.
    #[schema(value_type = Option<String>, format = Date)]
    from: Option<Day>,
    /// The last cohort's day; by default, today.
    #[schema(value_type = Option<String>, format = Date)]
    to: Option<Day>,
    /// For how many days to follow each cohort: 1 to 1,000.
    days: Int,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Retention)]
struct RetentionReply {
    cohorts: Vec<CohortRow>,
    unseen: Unseen,
}

#[derive(Serialize, ToSchema)]
struct CohortRow {
    #[schema(value_type = String, format = Date)]
    day: Day,
    size: u64,
    /// How many came back 1 day later, 2 days later and so on. Null for a day that has not begun.
    returned: Vec<Option<u64>>,
}

/// Follow each day's cohort
#[utoipa::path(
    post, path = "/audiences:retention", tag = "audiences",
    request_body = RetentionQuery,
    responses(
        (status = 200, body = RetentionReply, description = "The cohorts, oldest first"),
        NamesDays,
    ),
)]
pub async fn retention(
    _: Authorized<scope::Audiences<scope::Read>>,
    State(audiences): State<Arc<AudienceService>>,
    JsonBody(query): JsonBody<RetentionQuery>,
) -> Result<Response> {
    let RetentionQuery { cohort, returned, from, to, days } = query;
    let answer = audiences
        .retention(RetentionRequest { cohort, returned, from, to, days: days.into() })
        .await?;
    Ok(answer.json(|answer| render(answer.found, Unseen(answer.unseen))).await)
}

fn render(table: RetentionTable, unseen: Unseen) -> Vec<u8> {
    let mut cohorts = Vec::with_capacity(table.cohorts.len());
    for cohort in table.cohorts {
        let mut returned: Vec<_> = cohort.returned.into_iter().map(Some).collect();
        returned.resize(table.days.into(), None);
        cohorts.push(CohortRow { day: cohort.day, size: cohort.size, returned });
    }
    to_json(&RetentionReply { cohorts, unseen })
}

/// The events asked about that were never marked, which may be typos.
#[derive(Serialize, ToSchema)]
#[schema(value_type = Vec<String>)]
struct Unseen(Vec<Event>);
