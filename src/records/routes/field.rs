//! One field of one record, and the counts in it that move once for each actor: like and unlike.

use std::borrow::Cow;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::extract::{FieldPath, write};
use super::values::{FieldValue, Int64, Int64Query, Number, OutcomeName, Written, label};
use crate::http::{
    CallerKey, Int, Path, Problem, Query, QueryAndBody, Result, Time, either, not_null, scope,
};
use crate::id::Id;
use crate::layouts::cells::Element;
use crate::layouts::permitted::Permitted;
use crate::records::service::RecordService;
use crate::records::service::reads::FieldSelection;
use crate::records::service::updates::{self, Direction};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StepQuery {
    /// The amount, 1 by default. Here or in the body.
    #[param(value_type = Option<i64>)]
    by: Option<Int>,
    /// When it happened, which picks the day. Here or in the body.
    #[param(value_type = Option<String>, format = DateTime)]
    at: Option<Time>,
    #[serde(default)]
    #[param(inline)]
    int64: Int64,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "by": 1 })))]
#[schema(as = Step)]
pub struct StepBody {
    #[serde(default, deserialize_with = "not_null")]
    #[schema(nullable = false)]
    by: Option<Int>,
    at: Option<Time>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "value": 10 })))]
pub struct NewValue {
    value: Int,
}

#[derive(Serialize, ToSchema)]
struct FieldChange<'a> {
    id: &'a str,
    field: Cow<'a, str>,
    value: Number,
    previous: Number,
    outcome: OutcomeName,
}

#[derive(Serialize, ToSchema)]
struct FieldState<'a> {
    id: &'a str,
    field: &'a str,
    value: FieldValue<'a>,
}

/// Add to a field
#[utoipa::path(
    post, path = "/_record/{id}/{field}/incr",
    params(StepQuery, CallerKey),
    request_body = StepBody,
    responses((status = 200, body = FieldChange, description = "The change")),
)]
pub async fn increment(
    path: FieldPath<scope::Write>,
    State(records): State<Arc<RecordService>>,
    key: Option<CallerKey>,
    input: QueryAndBody<StepQuery, StepBody>,
) -> Result<Response> {
    step(&records, path, key, input, Direction::Up).await
}

/// Subtract from a field
#[utoipa::path(
    post, path = "/_record/{id}/{field}/decr",
    params(StepQuery, CallerKey),
    request_body = StepBody,
    responses((status = 200, body = FieldChange, description = "The change")),
)]
pub async fn decrement(
    path: FieldPath<scope::Write>,
    State(records): State<Arc<RecordService>>,
    key: Option<CallerKey>,
    input: QueryAndBody<StepQuery, StepBody>,
) -> Result<Response> {
    step(&records, path, key, input, Direction::Down).await
}

async fn step(
    records: &RecordService,
    path: FieldPath<scope::Write>,
    key: Option<CallerKey>,
    QueryAndBody(query, body): QueryAndBody<StepQuery, StepBody>,
    direction: Direction,
) -> Result<Response> {
    let by = either("by", query.by, body.by)?.map(Into::into);
    let at = either("at", query.at, body.at)?.map(Into::into);
    let update = updates::step(path.element, direction, by, at);
    write(records, path.record, update, key, query.int64, render_change(query.int64)).await
}

/// Set a field
///
/// A correction: day slices stay as they are. A value out of range follows the field's policy.
#[utoipa::path(
    put, path = "/_record/{id}/{field}/",
    params(Int64Query, CallerKey),
    request_body = NewValue,
    responses((status = 200, body = FieldChange, description = "The change")),
)]
pub async fn set_field(
    path: FieldPath<scope::Write>,
    State(records): State<Arc<RecordService>>,
    key: Option<CallerKey>,
    QueryAndBody(query, body): QueryAndBody<Int64Query, NewValue>,
) -> Result<Response> {
    let update = updates::set(path.element, body.value.into());
    write(&records, path.record, update, key, query.int64, render_change(query.int64)).await
}

fn render_change(int64: Int64) -> impl FnOnce(&Id, &Written) -> Response {
    move |id, written| {
        let effect = written.applied.effects[0];
        let change = FieldChange {
            id: id.as_str(),
            field: label(&written.applied.found, effect.element),
            value: Number(effect.value, int64),
            previous: Number(effect.previous, int64),
            outcome: effect.outcome.into(),
        };
        Json(change).into_response()
    }
}

/// Read a field
///
/// An array field's own name gives all its values.
#[utoipa::path(
    get, path = "/_record/{id}/{field}/",
    params(Int64Query),
    responses(
        (
            status = 200,
            body = FieldState,
            description = "The value; 0 if the record was never written",
        ),
    ),
)]
pub async fn get_field(
    layout: Permitted<scope::Counts>,
    State(records): State<Arc<RecordService>>,
    Path((id, name)): Path<(Id, String)>,
    Query(Int64Query { int64 }): Query<Int64Query>,
) -> Result<Response> {
    let selection = FieldSelection::new(&layout, &name).map_err(Problem::in_path)?;
    let record = layout.record_id(id)?;
    let reading =
        records.read_field(&layout, &record, selection).await.map_err(Problem::in_path)?;
    let value = FieldValue { numbers: &reading.numbers, is_array: reading.is_array, int64 };
    Ok(Json(FieldState { id: record.id.as_str(), field: &reading.label, value }).into_response())
}

#[derive(Serialize, ToSchema)]
struct MembershipChange<'a> {
    id: &'a str,
    field: Cow<'a, str>,
    value: Number,
    /// False if the actor was in, or out, already.
    changed: bool,
}

impl<'a> MembershipChange<'a> {
    fn new(id: &'a Id, written: &'a Written, element: Element, int64: Int64) -> Self {
        let found = &written.applied.found;
        let effect = written.applied.effects.first();
        let value = match effect {
            Some(effect) => effect.value,
            None => found.get(element).unwrap_or_default(),
        };
        Self {
            id: id.as_str(),
            field: label(found, element),
            value: Number(value, int64),
            changed: effect.is_some(),
        }
    }
}

#[derive(Deserialize)]
pub struct ActorParameter {
    actor: Id,
}

/// Count an actor, once
///
/// Adds 1 unless the actor is counted already. At the field's max, this is a 409 under any policy.
#[utoipa::path(
    put, path = "/_record/{id}/{field}/actors/{actor}/",
    params(Int64Query, CallerKey),
    responses((status = 200, body = MembershipChange, description = "The count")),
)]
pub async fn add_actor(
    path: FieldPath<scope::Write>,
    State(records): State<Arc<RecordService>>,
    Path(ActorParameter { actor }): Path<ActorParameter>,
    key: Option<CallerKey>,
    Query(Int64Query { int64 }): Query<Int64Query>,
) -> Result<Response> {
    count_actor(&records, path, actor, key, int64, Direction::Up).await
}

/// Take an actor's count back
#[utoipa::path(
    delete, path = "/_record/{id}/{field}/actors/{actor}/",
    params(Int64Query, CallerKey),
    responses((status = 200, body = MembershipChange, description = "The count")),
)]
pub async fn remove_actor(
    path: FieldPath<scope::Write>,
    State(records): State<Arc<RecordService>>,
    Path(ActorParameter { actor }): Path<ActorParameter>,
    key: Option<CallerKey>,
    Query(Int64Query { int64 }): Query<Int64Query>,
) -> Result<Response> {
    count_actor(&records, path, actor, key, int64, Direction::Down).await
}

async fn count_actor(
    records: &RecordService,
    FieldPath { record, element }: FieldPath<scope::Write>,
    actor: Id,
    key: Option<CallerKey>,
    int64: Int64,
    direction: Direction,
) -> Result<Response> {
    let update = updates::count_actor(&record.layout, element, actor, direction)?;
    let render = |id: &Id, written: &Written| {
        Json(MembershipChange::new(id, written, element, int64)).into_response()
    };
    write(records, record, update, key, int64, render).await
}
