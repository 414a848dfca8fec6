//! The records with the highest values.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::values::{Int64, Sum};
use crate::domain::calendar::Day;
use crate::http::problem::Reply;
use crate::http::request::Request;
use crate::http::response::json;
use crate::http::route_doc::RouteDoc;
use crate::http::wire::Int;
use crate::service::layouts::PermittedLayout;
use crate::service::reports::{TopList, TopRequest};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct TopQuery {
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

pub fn get_doc() -> RouteDoc {
    RouteDoc::new("top", "List the records with the highest values")
        .names_days()
        .query::<TopQuery>()
        .reply::<TopReply>("The records, each with its true value")
}

pub async fn get(request: Request, layout: PermittedLayout) -> Reply {
    let TopQuery { field, limit, from, to, int64 } = request.query()?;
    let asked = TopRequest { field, limit: limit.map(i64::from), from, to };

    let TopList { field, top } =
        request.service().reports.top(&layout, asked, request.deadline).await?;
    let records = top
        .records
        .iter()
        .map(|record| TopRecord { id: record.id.as_str(), value: Sum(record.value, int64) });
    Ok(json(&TopReply { field: &field, records: records.collect(), complete: top.complete }))
}
