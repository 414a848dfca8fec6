//! One whole record, and its day slices.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::extract::{RecordPath, write};
use super::values::{
    Amounts, DayValueMap, EXAMPLE_FIELD, Int64, Int64Query, OutcomeName, ValueMap, Written,
    idempotency_mismatch, label,
};
use crate::calendar::Day;
use crate::http::{
    CallerKey, Code, Query, QueryAndBody, Result, Time, WireId, marked_if_replayed, scope, to_json,
};
use crate::id::Id;
use crate::records::service::RecordService;
use crate::records::service::reads::{DayRange, History};
use crate::records::service::updates::{self, Patch};
use crate::records::store::deleter::Deletion;

#[derive(Serialize, ToSchema)]
pub struct RecordState {
    #[schema(value_type = String)]
    pub id: Id,
    /// False for a record that was never written, whose values are all 0.
    pub exists: bool,
    pub values: ValueMap,
    /// In a batch that names an actor: the fields in which the actor is a member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acted: Option<Vec<String>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Patch)]
pub struct PatchBody {
    #[serde(default)]
    pub incr: Amounts,
    #[serde(default)]
    pub set: Amounts,
    /// Values that the record must have, or nothing changes.
    #[serde(default)]
    pub expect: Amounts,
    pub at: Option<Time>,
    /// For fields with `once`: whose increments they are.
    pub actor: Option<WireId>,
}

impl From<PatchBody> for Patch {
    fn from(body: PatchBody) -> Self {
        let Amounts(increments) = body.incr;
        let Amounts(sets) = body.set;
        let Amounts(expects) = body.expect;
        Self {
            increments,
            sets,
            expects,
            at: body.at.map(Into::into),
            actor: body.actor.map(Into::into),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct RecordChange<'a> {
    id: &'a str,
    values: ValueMap,
    /// For each field that was incremented or set.
    #[schema(value_type = BTreeMap<String, OutcomeName>)]
    outcomes: BTreeMap<Cow<'a, str>, OutcomeName>,
}

impl<'a> RecordChange<'a> {
    pub fn new(id: &'a Id, written: &'a Written, int64: Int64) -> Self {
        let applied = &written.applied;
        let mut outcomes = BTreeMap::new();
        for effect in &applied.effects {
            outcomes.insert(label(&applied.found, effect.element), effect.outcome.into());
        }
        Self { id: id.as_str(), values: ValueMap::of_record(applied.values(), int64), outcomes }
    }
}

/// Read a record
#[utoipa::path(
    get, path = "/_record/{id}/",
    params(Int64Query),
    responses((status = 200, body = RecordState, description = "Every field")),
)]
pub async fn get(
    RecordPath { layout, record }: RecordPath<scope::Counts>,
    State(records): State<Arc<RecordService>>,
    Query(Int64Query { int64 }): Query<Int64Query>,
) -> Result<Json<RecordState>> {
    let found = records.read(&layout, &record).await?;
    let values = ValueMap::of_record(found.values, int64);
    Ok(Json(RecordState { id: record.id, exists: found.exists, values, acted: None }))
}

/// Change several fields, all or none
#[utoipa::path(
    patch, path = "/_record/{id}/",
    params(Int64Query, CallerKey),
    request_body(content = PatchBody, example = json!({ "incr": { EXAMPLE_FIELD: 1 } })),
    responses((status = 200, body = RecordChange, description = "The record after the change")),
)]
pub async fn update(
    path: RecordPath<scope::Write>,
    State(records): State<Arc<RecordService>>,
    key: Option<CallerKey>,
    QueryAndBody(Int64Query { int64 }, patch): QueryAndBody<Int64Query, PatchBody>,
) -> Result<Response> {
    let update = updates::patch(&path.layout, patch.into())?;
    let render =
        |id: &Id, written: &Written| Json(RecordChange::new(id, written, int64)).into_response();
    write(&records, path, update, key, int64, render).await
}

/// Delete a record, with its day slices and actors
///
/// A parent that still has children is a 409 `has_children`.
#[utoipa::path(
    delete, path = "/_record/{id}/",
    params(CallerKey),
    responses((status = 204, description = "It is gone, or never was")),
)]
pub async fn delete(
    RecordPath { layout, record }: RecordPath<scope::Admin>,
    State(records): State<Arc<RecordService>>,
    key: Option<CallerKey>,
    _: Query<Int64Query>,
) -> Result<Response> {
    match records.delete(&layout, &record, key).await? {
        Deletion::Done { replayed } => {
            Ok(marked_if_replayed(StatusCode::NO_CONTENT.into_response(), replayed))
        }
        Deletion::Mismatch => Err(idempotency_mismatch()),
        Deletion::HasChildren(count) => Err(Code::HasChildren.because(format!(
            "this parent still has children ({count}), and holds their sum: delete those first, or \
             give them another parent or none"
        ))),
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// The first day; by default, six days before `to`.
    #[param(value_type = Option<String>, format = Date)]
    from: Option<Day>,
    /// The last day; by default, today in the layout's zone.
    #[param(value_type = Option<String>, format = Date)]
    to: Option<Day>,
    #[serde(default)]
    #[param(inline)]
    int64: Int64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = History)]
struct HistoryReply<'a> {
    id: &'a str,
    zone: &'a str,
    days: Vec<HistoryDay>,
}

#[derive(Serialize, ToSchema)]
struct HistoryDay {
    #[schema(value_type = String, format = Date)]
    day: Day,
    /// Zeros for a quiet day, and null for one that is not kept.
    #[schema(required, value_type = Option<DayValueMap>)]
    values: Option<ValueMap>,
}

/// Read a record's days
#[utoipa::path(
    get, path = "/_record/{id}/history",
    params(HistoryQuery),
    responses(
        (status = 200, body = HistoryReply, description = "Each day's net change, oldest first"),
    ),
)]
pub async fn history(
    RecordPath { layout, record }: RecordPath<scope::Counts>,
    State(records): State<Arc<RecordService>>,
    Query(HistoryQuery { from, to, int64 }): Query<HistoryQuery>,
) -> Result<Response> {
    layout.check_has_days()?;
    let history = records.history(&layout, &record, DayRange { from, to }).await?;
    Ok(history.json(move |history| render(&record.id, history, int64)).await)
}

fn render(id: &Id, history: History, int64: Int64) -> Vec<u8> {
    let mut days = Vec::with_capacity(history.days.len());
    for slice in history.days {
        let values = slice.values.map(|values| ValueMap::of_day(values, int64));
        days.push(HistoryDay { day: slice.day, values });
    }
    to_json(&HistoryReply { id: id.as_str(), zone: history.zone.name(), days })
}
