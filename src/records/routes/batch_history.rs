//! The days of many records, by period, apart or added up.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

use super::batch::item_problem;
use super::values::{Int64, Int64Query, Sum};
use crate::calendar::Day;
use crate::http::{Batch, ProblemDocument, QueryAndBody, Result, WireId, schema, scope, to_json};
use crate::id::Id;
use crate::layouts::permitted::Permitted;
use crate::records::periods::Grouping;
use crate::records::service::RecordService;
use crate::records::service::history::{BatchHistory, Column, HistoryRequest, Row};
use crate::records::service::reads::DayRange;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "ids": [100, 101, 102], "by": "week", "sum": true })))]
pub struct BatchHistoryQuery {
    /// Ids times days is at most 100,000.
    #[schema(max_items = 1000)]
    ids: Vec<WireId>,
    /// The first day; by default, six days before `to`.
    #[schema(value_type = Option<String>, format = Date)]
    from: Option<Day>,
    /// The last day; by default, today in the layout's zone.
    #[schema(value_type = Option<String>, format = Date)]
    to: Option<Day>,
    by: Option<WireGrouping>,
    /// By default, every field that has days.
    fields: Option<Vec<String>>,
    /// Adds the records up. A repeated id counts once.
    sum: Option<bool>,
}

#[derive(Deserialize)]
struct WireGrouping(Grouping);

schema!(WireGrouping, "Grouping", {
    "type": "string",
    "description": "The periods: by default, days. A week is Monday to Sunday, and `range` is one period.",
    "enum": ["day", "week", "month", "range"]
});

#[derive(Serialize, ToSchema)]
#[schema(as = BatchHistory)]
struct BatchHistoryReply<'a> {
    zone: &'a str,
    /// Without `sum`: the records, in the order asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    records: Option<Vec<PeriodsOrProblem<'a>>>,
    /// With `sum`.
    #[serde(skip_serializing_if = "Option::is_none")]
    periods: Option<Vec<PeriodSums<'a>>>,
}

/// A record whose key is damaged comes as a problem with its `id`, and no periods.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum PeriodsOrProblem<'a> {
    Record(RecordPeriods<'a>),
    Problem(ProblemDocument),
}

#[derive(Serialize, ToSchema)]
struct RecordPeriods<'a> {
    id: &'a str,
    periods: Vec<PeriodSums<'a>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Period)]
struct PeriodSums<'a> {
    #[schema(value_type = String, format = Date)]
    from: Day,
    #[schema(value_type = String, format = Date)]
    to: Day,
    /// Null if the period has a day that is not kept.
    #[schema(required)]
    values: Option<SumMap<'a>>,
}

struct SumMap<'a> {
    columns: &'a [Column],
    sums: &'a [i128],
    int64: Int64,
}

schema!(SumMap<'_>, "Sums", {
    "type": "object",
    "description": "Sums by field name.",
    "additionalProperties": {
        "oneOf": [
            { "$ref": "#/components/schemas/Sum" },
            { "type": "array", "items": { "$ref": "#/components/schemas/Sum" } }
        ]
    }
});

impl Serialize for SumMap<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        let mut sums = self.sums.iter().map(|&sum| Sum(sum, self.int64));
        for column in self.columns {
            if column.is_array {
                let of_column: Vec<_> = sums.by_ref().take(column.elements.len()).collect();
                map.serialize_entry(&column.label, &of_column)?;
            } else {
                map.serialize_entry(&column.label, &sums.next())?;
            }
        }
        map.end()
    }
}

/// Read the days of many records
///
/// Each period is cut to the range that is asked for.
#[utoipa::path(
    post, path = "/_record/batchHistory",
    params(Int64Query),
    request_body = BatchHistoryQuery,
    responses(
        (
            status = 200,
            body = BatchHistoryReply,
            description = "Each period's net change, oldest first",
        ),
    ),
)]
pub async fn batch_history(
    layout: Permitted<scope::Counts>,
    State(records): State<Arc<RecordService>>,
    QueryAndBody(query, body): QueryAndBody<Int64Query, BatchHistoryQuery>,
) -> Result<Response> {
    layout.check_has_days()?;
    let BatchHistoryQuery { ids, from, to, by, fields, sum } = body;
    let asked = HistoryRequest {
        ids: Batch::new("ids", ids)?.map(Id::from),
        range: DayRange { from, to },
        by: by.map(|WireGrouping(by)| by).unwrap_or_default(),
        fields,
        sum: sum.unwrap_or(false),
    };
    let history = records.batch_history(&layout, asked).await?;
    Ok(history.json(move |history| render(&history, query.int64)).await)
}

fn render(history: &BatchHistory, int64: Int64) -> Vec<u8> {
    let mut reply = BatchHistoryReply { zone: history.zone.name(), records: None, periods: None };
    if history.sum {
        reply.periods = Some(periods(history, &history.rows[0], int64));
        return to_json(&reply);
    }
    let records =
        history.records.iter().zip(&history.rows).map(|(record, row)| match row.error() {
            Some(error) => PeriodsOrProblem::Problem(item_problem(&record.id, error)),
            None => PeriodsOrProblem::Record(RecordPeriods {
                id: record.id.as_str(),
                periods: periods(history, row, int64),
            }),
        });
    reply.records = Some(records.collect());
    to_json(&reply)
}

fn periods<'a>(history: &'a BatchHistory, row: &'a Row, int64: Int64) -> Vec<PeriodSums<'a>> {
    let columns = &history.columns;
    let numbered = history.periods.iter().enumerate();
    let periods = numbered.map(|(number, period)| PeriodSums {
        from: period.from,
        to: period.to,
        values: row.sums(number).map(|sums| SumMap { columns, sums, int64 }),
    });
    periods.collect()
}
