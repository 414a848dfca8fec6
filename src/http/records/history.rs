//! A record's day slices.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::input::path_record;
use super::values::{DayValueMap, Int64, ValueMap};
use crate::domain::calendar::Day;
use crate::domain::id::Id;
use crate::http::problem::Reply;
use crate::http::render::within_budget;
use crate::http::request::Request;
use crate::http::response::{Response, json};
use crate::http::route_doc::RouteDoc;
use crate::service::layouts::PermittedLayout;
use crate::service::records::{DayRange, History};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct HistoryQuery {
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

pub fn get_doc() -> RouteDoc {
    RouteDoc::new("history", "Read a record's days")
        .query::<HistoryQuery>()
        .reply::<HistoryReply>("Each day's net change, oldest first")
}

pub async fn get(request: Request, layout: PermittedLayout) -> Reply {
    let record = path_record(&request, &layout)?;
    let HistoryQuery { from, to, int64 } = request.query()?;

    let records = &request.service().records;
    let history =
        records.history(&layout, &record, DayRange { from, to }, request.deadline).await?;
    Ok(within_budget(history, move |history| render(&record.id, history, int64)).await)
}

fn render(id: &Id, history: History, int64: Int64) -> Response {
    let mut days = Vec::with_capacity(history.days.len());
    for slice in history.days {
        let values = slice.values.map(|values| ValueMap::of_day(values, int64));
        days.push(HistoryDay { day: slice.day, values });
    }
    json(&HistoryReply { id: id.as_str(), zone: history.zone.name(), days })
}
