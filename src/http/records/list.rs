//! Lists a layout's records, and the actors of a field.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::batch_get::item_problem;
use super::input::{path_element, path_record};
use super::values::{Int64, ValueMap};
use crate::domain::id::Id;
use crate::http::problem::{Problem, ProblemDocument, Reply};
use crate::http::render::within_budget;
use crate::http::request::Request;
use crate::http::response::{Response, json};
use crate::http::route_doc::RouteDoc;
use crate::http::wire::Int;
use crate::service::ServiceError;
use crate::service::layouts::PermittedLayout;
use crate::service::reports::{Listed, Page, PageRequest};

pub const PAGING: &str = "Send each reply's `cursor` back until it is null. A page may be short or \
                          empty, and has no useful order. What exists throughout is listed at least \
                          once.";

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
struct ActorPage {
    #[schema(value_type = Vec<String>)]
    actors: Vec<Id>,
    /// Null at the end.
    #[schema(required)]
    cursor: Option<String>,
}

pub fn records_doc() -> RouteDoc {
    RouteDoc::new("list", "List the records")
        .description(PAGING)
        .query::<PageQuery>()
        .reply::<RecordPage>("One page of records")
}

pub async fn records(request: Request, layout: PermittedLayout) -> Reply {
    let query: PageQuery = request.query()?;
    let int64 = query.int64;
    let page = request.service().reports.list(&layout, query.into(), request.deadline).await?;
    Ok(within_budget(page, move |page| render(page, int64)).await)
}

fn render(page: Page<Listed>, int64: Int64) -> Response {
    let records = page.items.into_iter().map(|item| match item {
        Listed::Record { id, values } => {
            ListedOrProblem::Record(ListedRecord { id, values: ValueMap::of_record(values, int64) })
        }
        Listed::Damaged { id, error } => ListedOrProblem::Problem(damage(id, error)),
    });
    json(&RecordPage { records: records.collect(), cursor: page.cursor })
}

/// The problem that stands in a page for a damaged key.
pub fn damage(id: Option<Id>, error: ServiceError) -> ProblemDocument {
    match id {
        Some(id) => item_problem(&id, error),
        None => Problem::from(error).into_document(),
    }
}

pub fn actors_doc() -> RouteDoc {
    RouteDoc::new("list_actors", "List the actors who are counted in a field")
        .description(PAGING)
        .query::<PageQuery>()
        .reply::<ActorPage>("One page of actors")
}

pub async fn actors(request: Request, layout: PermittedLayout) -> Reply {
    let record = path_record(&request, &layout)?;
    let element = path_element(&request, &layout, "field")?;
    let query: PageQuery = request.query()?;

    let reports = &request.service().reports;
    let page = reports.actors(&layout, &record, element, query.into(), request.deadline).await?;
    Ok(json(&ActorPage { actors: page.items, cursor: page.cursor }))
}
