//! One actor in one field of a record: a like, a vote, and taking either back.

use std::borrow::Cow;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::{FieldPath, RecordPath, write};
use super::values::{Int64, Int64Query, Number, ValueMap, Written, label};
use crate::http::{CallerKey, Path, Problem, Query, Result, scope};
use crate::id::Id;
use crate::layouts::cells::Element;
use crate::records::service::RecordService;
use crate::records::service::reads::FieldSelection;
use crate::records::service::updates::{self, Direction};

#[derive(Serialize, ToSchema)]
struct MembershipChange<'a> {
    id: &'a str,
    field: Cow<'a, str>,
    value: Number,
    /// False if the actor was in, or out, already.
    changed: bool,
    /// For a choice: its value that the actor held before, or null.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    replaced: Option<Option<Cow<'a, str>>>,
    /// For a choice: the record after the change.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    values: Option<ValueMap>,
}

#[derive(Serialize, ToSchema)]
struct Membership<'a> {
    id: &'a str,
    field: &'a str,
    value: Number,
    /// Whether the actor is counted.
    acted: bool,
}

impl<'a> MembershipChange<'a> {
    fn new(id: &'a Id, written: &'a Written, element: Element, int64: Int64) -> Self {
        let found = &written.applied.found;
        let effect = written.applied.effects.first();
        let value = match effect {
            Some(effect) => effect.value,
            None => found.get(element).unwrap_or_default(),
        };
        let is_choice =
            found.layout.numbered(element.field).is_some_and(|field| field.choice.is_some());
        let replaced = written.applied.effects.get(1).map(|effect| label(found, effect.element));
        Self {
            id: id.as_str(),
            field: label(found, element),
            value: Number(value, int64),
            changed: effect.is_some(),
            replaced: is_choice.then_some(replaced),
            values: is_choice.then(|| ValueMap::of_record(written.applied.values(), int64)),
        }
    }
}

#[derive(Deserialize)]
pub struct ActorParameter {
    actor: Id,
}

/// Ask whether an actor is counted
#[utoipa::path(
    get, path = "/_record/{id}/{field}/actors/{actor}/",
    params(Int64Query),
    responses((status = 200, body = Membership, description = "The count, and the actor's part in it")),
)]
pub async fn get_actor(
    FieldPath { record: RecordPath { layout, record }, element }: FieldPath<scope::Read>,
    State(records): State<Arc<RecordService>>,
    Path(ActorParameter { actor }): Path<ActorParameter>,
    Query(Int64Query { int64 }): Query<Int64Query>,
) -> Result<Response> {
    let (found, acted) = records.read_actor(&layout, &record, element, &actor).await?;
    let reading = FieldSelection::from(element).read(&found.values).map_err(Problem::in_path)?;
    let value = Number(reading.numbers[0], int64);
    Ok(Json(Membership { id: record.id.as_str(), field: &reading.label, value, acted })
        .into_response())
}

/// Count an actor, once
///
/// Adds 1 unless the actor is counted already. At the field's max, this is a 409 under any policy.
/// In a choice, the same step takes back any other value that the actor holds.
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
