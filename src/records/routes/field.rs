//! One field of one record.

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
    CallerKey, Int, Path, Problem, Query, QueryAndBody, Result, Time, WireId, either, not_null,
    scope,
};
use crate::id::Id;
use crate::layouts::permitted::Permitted;
use crate::records::service::RecordService;
use crate::records::service::reads::FieldSelection;
use crate::records::service::updates::{self, Direction, Step};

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
    /// For a field with `once`: whose increment it is. Here or in the body.
    #[param(value_type = Option<String>)]
    actor: Option<Id>,
    #[serde(default)]
    #[param(inline)]
    int64: Int64,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
// The example is empty, since `/docs` sends it beside whatever is filled into the query.
#[schema(examples(json!({})))]
#[schema(as = Step)]
pub struct StepBody {
    #[serde(default, deserialize_with = "not_null")]
    #[schema(nullable = false)]
    by: Option<Int>,
    at: Option<Time>,
    actor: Option<WireId>,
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
    let actor = either("actor", query.actor, body.actor.map(Id::from))?;
    let update =
        updates::step(&path.record.layout, path.element, direction, Step { by, at, actor })?;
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
    let update = updates::set(&path.record.layout, path.element, body.value.into())?;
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
