//! Noting who did what, one mark or many.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::audiences::event::{Activity, Event};
use crate::audiences::service::AudienceService;
use crate::http::openapi::NamesDays;
use crate::http::{
    Authorized, Batch, JsonBody, Object, Path, Problem, QueryAndBody, Result, Time, WireId, either,
    scope,
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct When {
    /// An RFC 3339 time that picks the day; by default, now. It may be in a JSON body instead.
    #[param(value_type = Option<String>, format = DateTime)]
    at: Option<Time>,
}

#[derive(Serialize, ToSchema)]
pub struct Marked {
    /// Whether the actor is marked for that event and day, after this call.
    marked: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "marks": [
    { "event": "view", "actor": "ana" }, { "event": "view", "actor": "ben" },
    { "event": "view", "actor": "cy" }, { "event": "view", "actor": "dee" },
    { "event": "cart", "actor": "ana" }, { "event": "cart", "actor": "ben" },
    { "event": "buy", "actor": "ana" },
] })))]
pub struct NewMarks {
    #[schema(value_type = Vec<NewMark>, max_items = 1000)]
    marks: Vec<Object<NewMark>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewMark {
    #[schema(value_type = String)]
    event: Event,
    actor: WireId,
    at: Option<Time>,
}

impl From<NewMark> for Activity {
    fn from(mark: NewMark) -> Self {
        Self { event: mark.event, actor: mark.actor.into(), at: mark.at.map(Into::into) }
    }
}

#[derive(Serialize, ToSchema)]
pub struct MarkCount {
    /// The marks in the batch, whether or not they were set before.
    count: usize,
}

/// Mark that an actor did something
///
/// A repeat changes nothing, so it is always safe to send again.
#[utoipa::path(
    put, path = "/events/{event}/actors/{actor}", tag = "audiences",
    params(When),
    responses((status = 200, body = Marked, description = "The mark is set"), NamesDays),
)]
pub async fn mark(
    _: Authorized<scope::Audiences<scope::Write>>,
    State(audiences): State<Arc<AudienceService>>,
    activity: Activity,
) -> Result<Json<Marked>> {
    audiences.mark(activity).await?;
    Ok(Json(Marked { marked: true }))
}

/// Ask whether an actor did something on a day
#[utoipa::path(
    get, path = "/events/{event}/actors/{actor}", tag = "audiences",
    params(When),
    responses((status = 200, body = Marked, description = "Whether the mark is set"), NamesDays),
)]
pub async fn is_marked(
    _: Authorized<scope::Audiences<scope::Read>>,
    State(audiences): State<Arc<AudienceService>>,
    activity: Activity,
) -> Result<Json<Marked>> {
    Ok(Json(Marked { marked: audiences.is_marked(activity).await? }))
}

/// Take one day's mark back
#[utoipa::path(
    delete, path = "/events/{event}/actors/{actor}", tag = "audiences",
    params(When),
    responses((status = 200, body = Marked, description = "The mark is not set"), NamesDays),
)]
pub async fn unmark(
    _: Authorized<scope::Audiences<scope::Write>>,
    State(audiences): State<Arc<AudienceService>>,
    activity: Activity,
) -> Result<Json<Marked>> {
    audiences.unmark(activity).await?;
    Ok(Json(Marked { marked: false }))
}

/// Set up to 1,000 marks
///
/// One bad mark refuses them all. After a 504 some may be set, and it is safe to send them again.
#[utoipa::path(
    post, path = "/events:batchMark", tag = "audiences",
    request_body = NewMarks,
    responses((status = 200, body = MarkCount, description = "Every mark is set"), NamesDays),
)]
pub async fn batch_mark(
    _: Authorized<scope::Audiences<scope::Write>>,
    State(audiences): State<Arc<AudienceService>>,
    JsonBody(body): JsonBody<NewMarks>,
) -> Result<Json<MarkCount>> {
    let activities = Batch::new("marks", body.marks)?.map(|Object(mark)| mark.into());
    Ok(Json(MarkCount { count: audiences.mark_batch(activities).await? }))
}

/// Extracts the event and the actor in the path, and the time in the query or the body.
impl<S: Send + Sync> FromRequest<S> for Activity {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let (mut parts, body) = request.into_parts();
        let Path((event, actor)) = Path::from_request_parts(&mut parts, state).await?;
        let input =
            QueryAndBody::<When, When>::from_request(Request::from_parts(parts, body), state);
        let QueryAndBody(query, body) = input.await?;
        Ok(Self { event, actor, at: either("at", query.at, body.at)?.map(Into::into) })
    }
}
