//! Reads or changes many records in one request. Each has a result of its own.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::record::{PatchBody, RecordChange, RecordState};
use super::values::{Amounts, EXAMPLE_FIELD, Int64, Int64Query, ValueMap, Written};
use crate::http::{
    Batch, CallerKey, KeyLifetime, Problem, ProblemDocument, QueryAndBody, Result, Time, WireId,
    from_json, scope, to_json,
};
use crate::id::Id;
use crate::layouts::permitted::Permitted;
use crate::records::service::reads::BatchRead;
use crate::records::service::{BatchReceipt, BatchWrite, RecordService};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "ids": [100, 101, 102], "actor": "alice" })))]
pub struct BatchGet {
    #[schema(max_items = 1000)]
    ids: Vec<WireId>,
    /// Adds `acted` to each record.
    actor: Option<WireId>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Records)]
struct RecordList {
    records: Vec<RecordOrProblem>,
}

/// A record whose key is damaged comes as a problem with its `id`, and no values.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum RecordOrProblem {
    Record(RecordState),
    Problem(ProblemDocument),
}

/// Read many records
///
/// With `actor`, one call has all that a feed page shows: the counts, and "liked by me".
#[utoipa::path(
    post, path = "/_record/batchGet",
    params(Int64Query),
    request_body = BatchGet,
    responses((status = 200, body = RecordList, description = "The records, in the order asked")),
)]
pub async fn batch_get(
    layout: Permitted<scope::Counts>,
    State(records): State<Arc<RecordService>>,
    QueryAndBody(query, body): QueryAndBody<Int64Query, BatchGet>,
) -> Result<Response> {
    let ids = Batch::new("ids", body.ids)?.map(Id::from);
    let reads = records.read_batch(&layout, ids, body.actor.map(Id::from).as_ref()).await?;
    Ok(reads.json(move |reads| render_reads(reads, query.int64)).await)
}

fn render_reads(reads: Vec<BatchRead>, int64: Int64) -> Vec<u8> {
    let records = reads.into_iter().map(|read| read_result(read, int64)).collect();
    to_json(&RecordList { records })
}

fn read_result(read: BatchRead, int64: Int64) -> RecordOrProblem {
    match read.record {
        Ok(record) => RecordOrProblem::Record(RecordState {
            id: read.id,
            exists: record.exists,
            values: ValueMap::of_record(record.values, int64),
            acted: read.acted,
        }),
        Err(error) => RecordOrProblem::Problem(item_problem(&read.id, error)),
    }
}

/// The problem that stands in a batch for one record.
pub fn item_problem(id: &Id, error: Problem) -> ProblemDocument {
    error.with(json!({ "id": id })).into_document()
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BatchUpdate {
    /// Parsed one by one, so that a bad update fails alone.
    #[schema(value_type = Vec<BatchItem>, max_items = 1000)]
    updates: Vec<Box<RawValue>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BatchItem {
    id: WireId,
    #[serde(default)]
    incr: Amounts,
    #[serde(default)]
    set: Amounts,
    #[serde(default)]
    expect: Amounts,
    at: Option<Time>,
    /// For fields with `once`: whose increments they are.
    actor: Option<WireId>,
    idempotency_key: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Results)]
struct ResultList<'a> {
    results: Vec<ChangeOrProblem<'a>>,
}

/// Either has `replayed: true` if it is the remembered result of an earlier update.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum ChangeOrProblem<'a> {
    Change(BatchChange<'a>),
    Problem(ProblemDocument),
}

#[derive(Serialize, ToSchema)]
struct BatchChange<'a> {
    status: u16,
    #[serde(flatten)]
    change: RecordChange<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replayed: Option<bool>,
}

/// An update that was not refused. It owns what its [`BatchChange`] borrows.
struct AcceptedItem {
    id: Id,
    written: Written,
    replayed: bool,
}

/// Change many records
///
/// Updates are independent, and those to one id apply in order. An `Idempotency-Key` header covers
/// each update that has no key of its own, by its position.
#[utoipa::path(
    post, path = "/_record/batchUpdate",
    params(Int64Query, CallerKey),
    request_body(
        content = BatchUpdate,
        example = json!({ "updates": [{ "id": 100, "incr": { EXAMPLE_FIELD: 1 } }] }),
    ),
    responses(
        (
            status = 200,
            body = ResultList,
            description = "A result for each update, with its own status",
        ),
    ),
)]
pub async fn batch_update(
    layout: Permitted<scope::Write>,
    State(records): State<Arc<RecordService>>,
    key: Option<CallerKey>,
    lifetime: KeyLifetime,
    QueryAndBody(query, body): QueryAndBody<Int64Query, BatchUpdate>,
) -> Result<Response> {
    let items = Batch::new("updates", body.updates)?.map(|item| parse_item(&item));
    let receipts = records.write_batch(&layout, items, key, lifetime).await?;
    Ok(receipts.json(move |receipts| render_receipts(receipts, query.int64)).await)
}

fn render_receipts(receipts: Vec<Result<BatchReceipt>>, int64: Int64) -> Vec<u8> {
    let items: Vec<_> = receipts.into_iter().map(|receipt| accepted(receipt, int64)).collect();
    let results = items.iter().map(|item| update_result(item, int64)).collect();
    to_json(&ResultList { results })
}

fn parse_item(item: &RawValue) -> Result<BatchWrite, Problem> {
    let BatchItem { id, incr, set, expect, at, actor, idempotency_key } =
        from_json(item.get().as_bytes())?;
    let patch = PatchBody { incr, set, expect, at, actor };
    Ok(BatchWrite { id: id.into(), patch: patch.into(), idempotency_key })
}

fn accepted(
    item: Result<BatchReceipt, Problem>,
    int64: Int64,
) -> Result<AcceptedItem, Box<ProblemDocument>> {
    let BatchReceipt { id, receipt } = item.map_err(|error| error.into_document())?;
    let receipt = receipt.map_err(|error| item_problem(&id, error))?;
    let replayed = receipt.replayed;
    let refusal = match Written::new(receipt.result, int64) {
        Ok(written) => return Ok(AcceptedItem { id, written, replayed }),
        Err(refusal) if replayed => refusal.with(json!({ "id": id, "replayed": true })),
        Err(refusal) => refusal.with(json!({ "id": id })),
    };
    Err(Box::new(refusal.into_document()))
}

fn update_result(
    item: &Result<AcceptedItem, Box<ProblemDocument>>,
    int64: Int64,
) -> ChangeOrProblem<'_> {
    match item {
        Ok(item) => ChangeOrProblem::Change(BatchChange {
            status: 200,
            change: RecordChange::new(&item.id, &item.written, int64),
            replayed: item.replayed.then_some(true),
        }),
        Err(document) => ChangeOrProblem::Problem(document.as_ref().clone()),
    }
}
