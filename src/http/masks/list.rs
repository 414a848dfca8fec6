//! Lists a layout's masks.

use serde::Serialize;
use utoipa::ToSchema;

use super::state::HeldFlags;
use crate::domain::id::Id;
use crate::http::problem::{ProblemDocument, Reply};
use crate::http::records::list::{PAGING, PageQuery, damage};
use crate::http::render::within_budget;
use crate::http::request::Request;
use crate::http::response::{Response, json};
use crate::http::route_doc::RouteDoc;
use crate::service::layouts::PermittedLayout;
use crate::service::reports::{Listed, Page};

#[derive(Serialize, ToSchema)]
struct MaskPage {
    records: Vec<ListedMaskOrProblem>,
    /// Null at the end.
    #[schema(required)]
    cursor: Option<String>,
}

/// A damaged key comes as a problem, with an `id` unless masks share it.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum ListedMaskOrProblem {
    Mask(ListedMask),
    Problem(ProblemDocument),
}

#[derive(Serialize, ToSchema)]
struct ListedMask {
    #[schema(value_type = String)]
    id: Id,
    /// Those held, in the layout's order.
    #[schema(value_type = Vec<String>)]
    flags: HeldFlags,
}

pub fn masks_doc() -> RouteDoc {
    RouteDoc::new("list", "List the masks")
        .description(PAGING)
        .query::<PageQuery>()
        .reply::<MaskPage>("One page of masks")
}

pub async fn masks(request: Request, layout: PermittedLayout) -> Reply {
    let query: PageQuery = request.query()?;
    let page = request.service().reports.list(&layout, query.into(), request.deadline).await?;
    Ok(within_budget(page, render).await)
}

fn render(page: Page<Listed>) -> Response {
    let records = page.items.into_iter().map(|item| match item {
        Listed::Record { id, values } => {
            ListedMaskOrProblem::Mask(ListedMask { id, flags: HeldFlags(values) })
        }
        Listed::Damaged { id, error } => ListedMaskOrProblem::Problem(damage(id, error)),
    });
    json(&MaskPage { records: records.collect(), cursor: page.cursor })
}
