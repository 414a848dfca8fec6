//! Lists a layout's records, a field's actors, the highest values, and the records that hit a cap.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::batch::item_problem;
use super::extract::{FieldPath, RecordPath};
use super::values::{Int64, Sum, ValueMap};
use crate::calendar::Day;
use crate::http::openapi::NamesDays;
use crate::http::{
    Authorized, Int, PAGING, Page, Problem, ProblemDocument, Query, Result, scope, to_json,
};
use crate::id::Id;
use crate::layouts::permitted::Permitted;
use crate::records::service::RecordService;
use crate::records::service::reports::{Listed, PageRequest, TopList, TopRequest};
use crate::records::store::capped::CapEvent;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    /// From the page before.
    cursor: Option<String>,
    /// About how many to list; by default, 100.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    limit: Option<Int>,
    #[serde(default)]
    #[param(inline)]
    int64: Int64,
}

impl From<PageQuery> for PageRequest {
    fn from(query: PageQuery) -> Self {
        Self { cursor: query.cursor, limit: query.limit.map(i64::from) }
    }
}

#[derive(Serialize, ToSchema)]
struct RecordPage {
    records: Vec<ListedOrProblem>,
    /// Null at the end.
    #[schema(required)]
    cursor: Option<String>,
}

/// A damaged key comes as a problem, with an `id` unless records share it.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum ListedOrProblem {
    Record(ListedRecord),
    Problem(ProblemDocument),
}

#[derive(Serialize, ToSchema)]
struct ListedRecord {
    #[schema(value_type = String)]
    id: Id,
    values: ValueMap,
}

#[derive(Serialize, ToSchema)]
pub struct ActorPage {
    #[schema(value_type = Vec<String>)]
    actors: Vec<Id>,
    /// Null at the end.
    #[schema(required)]
    cursor: Option<String>,
}

/// List the records
#[utoipa::path(
    get, path = "/_record/list",
    description = PAGING,
    params(PageQuery),
    responses((status = 200, body = RecordPage, description = "One page of records")),
)]
pub async fn list(
    layout: Permitted<scope::Read>,
    State(records): State<Arc<RecordService>>,
    Query(query): Query<PageQuery>,
) -> Result<Response> {
    let int64 = query.int64;
    let page = records.list(&layout, query.into()).await?;
    Ok(page.json(move |page| render(page, int64)).await)
}

fn render(page: Page<Listed>, int64: Int64) -> Vec<u8> {
    let records = page.items.into_iter().map(|item| match item {
        Listed::Record { id, values } => {
            ListedOrProblem::Record(ListedRecord { id, values: ValueMap::of_record(values, int64) })
        }
        Listed::Damaged { id, error } => ListedOrProblem::Problem(damage(id, error)),
    });
    to_json(&RecordPage { records: records.collect(), cursor: page.cursor })
}

/// The problem that stands in a page for a damaged key.
pub fn damage(id: Option<Id>, error: Problem) -> ProblemDocument {
    match id {
        Some(id) => item_problem(&id, error),
        None => error.into_document(),
    }
}

/// List the actors who are counted in a field
#[utoipa::path(
    get, path = "/_record/{id}/{field}/actors/",
    description = PAGING,
    params(PageQuery),
    responses((status = 200, body = ActorPage, description = "One page of actors")),
)]
pub async fn list_actors(
    path: FieldPath<scope::Read>,
    State(records): State<Arc<RecordService>>,
    Query(query): Query<PageQuery>,
) -> Result<Json<ActorPage>> {
    let RecordPath { layout, record } = path.record;
    let page = records.actors(&layout, &record, path.element, query.into()).await?;
    Ok(Json(ActorPage { actors: page.items, cursor: page.cursor }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TopQuery {
    /// A field with `ranked = true`.
    field: String,
    /// By default, 20.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 100)]
    limit: Option<Int>,
    /// The first of at most 31 days to add up; by default, `to`. With neither, totals are ranked.
    #[param(value_type = Option<String>, format = Date)]
    from: Option<Day>,
    /// The last day; by default, today in the layout's zone.
    #[param(value_type = Option<String>, format = Date)]
    to: Option<Day>,
    /// Ranks only the children of one parent that has `ranked`, as in `community:rust`.
    parent: Option<String>,
    #[serde(default)]
    #[param(inline)]
    int64: Int64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Top)]
struct TopReply<'a> {
    field: &'a str,
    /// Highest first, and ties by id. Only positive values are listed.
    records: Vec<TopRecord<'a>>,
    /// Whether it is certain that no record that is left out has more than the last one, counting
    /// all writes that were acknowledged over two seconds ago.
    complete: bool,
}

#[derive(Serialize, ToSchema)]
struct TopRecord<'a> {
    id: &'a str,
    value: Sum,
}

/// List the records with the highest values
#[utoipa::path(
    get, path = "/_record/top",
    params(TopQuery),
    responses(
        (status = 200, body = TopReply, description = "The records, each with its true value"),
        NamesDays,
    ),
)]
pub async fn top(
    layout: Permitted<scope::Counts>,
    State(records): State<Arc<RecordService>>,
    Query(query): Query<TopQuery>,
) -> Result<Response> {
    let TopQuery { field, limit, from, to, parent, int64 } = query;
    let asked = TopRequest { field, limit: limit.map(i64::from), from, to, parent };
    let TopList { field, top } = records.top(&layout, asked).await?;
    let listed = top
        .records
        .iter()
        .map(|record| TopRecord { id: record.id.as_str(), value: Sum(record.value, int64) });
    let reply = TopReply { field: &field, records: listed.collect(), complete: top.complete };
    Ok(Json(reply).into_response())
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CappedQuery {
    /// Only this layout, such as `posts/stats`.
    layout: Option<String>,
    /// Only fields of this name.
    field: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct CappedRecords {
    capped: Vec<CappedRecord>,
}

#[derive(Serialize, ToSchema)]
struct CappedRecord {
    layout: String,
    field: String,
    /// For an array field: which of its values.
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<u16>,
    id: String,
    /// `max` or `min`.
    bound: String,
    #[schema(format = DateTime)]
    at: String,
    /// False if the field has `alert = false`, so that reaching its cap is normal.
    alert: bool,
}

impl From<CapEvent> for CappedRecord {
    fn from(CapEvent { layout, field, index, id, bound, at, alert }: CapEvent) -> Self {
        Self { layout, field, index, id, bound, at: at.to_string(), alert }
    }
}

/// List the latest records to hit a cap
///
/// Up to 100 for each field, from all instances. A field that stops at 0 is not capped.
#[utoipa::path(
    get, path = "/capped", tag = "operations",
    params(CappedQuery),
    responses((status = 200, body = CappedRecords, description = "Newest first")),
)]
pub async fn capped(
    caller: Authorized<scope::Read>,
    State(records): State<Arc<RecordService>>,
    Query(query): Query<CappedQuery>,
) -> Result<Json<CappedRecords>> {
    // A link that is filled in from an alert's labels can leave either name blank.
    let layout = query.layout.as_deref().filter(|name| !name.is_empty());
    let field = query.field.as_deref().filter(|name| !name.is_empty());
    let capped = records.capped(&caller, layout, field).await?;
    Ok(Json(CappedRecords { capped: capped.into_iter().map(Into::into).collect() }))
}
