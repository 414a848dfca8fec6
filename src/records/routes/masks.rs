//! Masks: reads, changes and lists them, and grants, revokes and checks their flags by name.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use num_bigint::BigUint;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::{IntoParams, ToSchema};

use super::batch::item_problem;
use super::extract::{FieldPath, RecordPath, write};
use super::lists::{PageQuery, damage};
use super::values::{EXAMPLE_FIELD, Int64, Int64Query, Written};
use crate::bounds::FLAGS_MAX;
use crate::http::{
    Batch, CallerKey, JsonBody, NoInput, PAGING, Page, Problem, ProblemDocument, Query,
    QueryAndBody, Result, Scalar, WireId, schema, scope, to_json,
};
use crate::id::Id;
use crate::layouts::codec::Values;
use crate::layouts::permitted::Permitted;
use crate::records::service::RecordService;
use crate::records::service::masks::{self, FlagQuery};
use crate::records::service::reads::BatchRead;
use crate::records::service::reports::Listed;
use crate::records::update::Update;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MaskPatch {
    grant: Option<Vec<String>>,
    revoke: Option<Vec<String>>,
}

/// One of `flags` and `mask`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMask {
    flags: Option<Vec<String>>,
    mask: Option<Bits>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "ids": [42, 43] })))]
pub struct MaskBatchGet {
    #[schema(max_items = 1000)]
    ids: Vec<WireId>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Masks)]
struct MaskList {
    records: Vec<MaskOrProblem>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum MaskOrProblem {
    Mask(MaskState),
    Problem(ProblemDocument),
}

/// Read a mask
#[utoipa::path(
    get, path = "/_mask/{id}/",
    responses((status = 200, body = MaskState, description = "The mask")),
)]
pub async fn get(
    RecordPath { layout, record }: RecordPath<scope::Read>,
    State(records): State<Arc<RecordService>>,
    _: Query<Int64Query>,
) -> Result<Json<MaskState>> {
    let found = records.read(&layout, &record).await?;
    Ok(Json(MaskState::new(record.id, found.exists, found.values)))
}

/// Grant and revoke flags, all at once
#[utoipa::path(
    patch, path = "/_mask/{id}/",
    params(CallerKey),
    request_body(content = MaskPatch, example = json!({ "grant": [EXAMPLE_FIELD] })),
    responses((status = 200, body = MaskState, description = "The mask after the change")),
)]
pub async fn update(
    path: RecordPath<scope::Admin>,
    State(records): State<Arc<RecordService>>,
    key: Option<CallerKey>,
    JsonBody(MaskPatch { grant, revoke }): JsonBody<MaskPatch>,
) -> Result<Response> {
    let update = masks::patch(&path.layout, grant.as_deref(), revoke.as_deref())?;
    write_mask(&records, path, update, key).await
}

/// Replace a mask
#[utoipa::path(
    put, path = "/_mask/{id}/",
    params(CallerKey),
    request_body(content = NewMask, example = json!({ "flags": [EXAMPLE_FIELD] })),
    responses((status = 200, body = MaskState, description = "The mask after the change")),
)]
pub async fn replace(
    path: RecordPath<scope::Admin>,
    State(records): State<Arc<RecordService>>,
    key: Option<CallerKey>,
    JsonBody(NewMask { flags, mask }): JsonBody<NewMask>,
) -> Result<Response> {
    let update = match (flags, mask) {
        (Some(flags), None) => masks::replace_with_flags(&path.layout, &flags)?,
        (None, Some(Bits(mask))) => masks::replace_with_number(&path.layout, &mask)?,
        _ => return Err(Problem::invalid("give either `flags` or `mask`")),
    };
    write_mask(&records, path, update, key).await
}

/// Delete a mask
#[utoipa::path(
    delete, path = "/_mask/{id}/",
    params(CallerKey),
    responses((status = 204, description = "It is gone, or never was")),
)]
pub async fn delete(
    path: RecordPath<scope::Admin>,
    records: State<Arc<RecordService>>,
    key: Option<CallerKey>,
    query: Query<Int64Query>,
) -> Result<Response> {
    super::record::delete(path, records, key, query).await
}

/// Read many masks
#[utoipa::path(
    post, path = "/_mask/batchGet",
    request_body = MaskBatchGet,
    responses((status = 200, body = MaskList, description = "The masks, in the order asked")),
)]
pub async fn batch_get(
    layout: Permitted<scope::Read>,
    State(records): State<Arc<RecordService>>,
    QueryAndBody(_, body): QueryAndBody<Int64Query, MaskBatchGet>,
) -> Result<Response> {
    let ids = Batch::new("ids", body.ids)?.map(Id::from);
    Ok(records.read_batch(&layout, ids, None).await?.json(render_batch).await)
}

fn render_batch(reads: Vec<BatchRead>) -> Vec<u8> {
    to_json(&MaskList { records: reads.into_iter().map(render_item).collect() })
}

fn render_item(read: BatchRead) -> MaskOrProblem {
    match read.record {
        Ok(record) => MaskOrProblem::Mask(MaskState::new(read.id, record.exists, record.values)),
        Err(error) => MaskOrProblem::Problem(item_problem(&read.id, error)),
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CheckQuery {
    /// Flags that must all be held, separated by commas.
    all: Option<String>,
    /// Flags of which one must be held, separated by commas.
    any: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct MaskCheck<'a> {
    allowed: bool,
    /// The named flags that are not held.
    missing: Vec<&'a str>,
}

/// Grant a flag
#[utoipa::path(
    put, path = "/_mask/{id}/{flag}/",
    params(CallerKey),
    responses((status = 200, body = MaskState, description = "The mask after the change")),
)]
pub async fn grant(
    path: FieldPath<scope::Admin>,
    State(records): State<Arc<RecordService>>,
    key: Option<CallerKey>,
    _: NoInput,
) -> Result<Response> {
    write_mask(&records, path.record, masks::grant(path.element), key).await
}

/// Revoke a flag
#[utoipa::path(
    delete, path = "/_mask/{id}/{flag}/",
    params(CallerKey),
    responses((status = 200, body = MaskState, description = "The mask after the change")),
)]
pub async fn revoke(
    path: FieldPath<scope::Admin>,
    State(records): State<Arc<RecordService>>,
    key: Option<CallerKey>,
    _: NoInput,
) -> Result<Response> {
    write_mask(&records, path.record, masks::revoke(path.element), key).await
}

/// Check flags
///
/// Always asks the primary. If it cannot, the reply is a 503, never a guess.
#[utoipa::path(
    get, path = "/_mask/{id}/check",
    params(CheckQuery),
    responses((status = 200, body = MaskCheck, description = "Whether the flags are held")),
)]
pub async fn check(
    RecordPath { layout, record }: RecordPath<scope::Read>,
    State(records): State<Arc<RecordService>>,
    Query(CheckQuery { all, any }): Query<CheckQuery>,
) -> Result<Response> {
    let query = FlagQuery { all: all.as_deref().map(names), any: any.as_deref().map(names) };
    let check = records.check_flags(&layout, &record, query).await?;
    Ok(Json(MaskCheck { allowed: check.allowed, missing: check.missing }).into_response())
}

fn names(list: &str) -> Vec<&str> {
    list.split(',').map(str::trim).collect()
}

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

/// List the masks
#[utoipa::path(
    get, path = "/_mask/list",
    description = PAGING,
    params(PageQuery),
    responses((status = 200, body = MaskPage, description = "One page of masks")),
)]
pub async fn list(
    layout: Permitted<scope::Read>,
    State(records): State<Arc<RecordService>>,
    Query(query): Query<PageQuery>,
) -> Result<Response> {
    Ok(records.list(&layout, query.into()).await?.json(render_page).await)
}

fn render_page(page: Page<Listed>) -> Vec<u8> {
    let records = page.items.into_iter().map(|item| match item {
        Listed::Record { id, values } => {
            ListedMaskOrProblem::Mask(ListedMask { id, flags: HeldFlags(values) })
        }
        Listed::Damaged { id, error } => ListedMaskOrProblem::Problem(damage(id, error)),
    });
    to_json(&MaskPage { records: records.collect(), cursor: page.cursor })
}

#[derive(Serialize, ToSchema)]
pub struct MaskState {
    #[schema(value_type = String)]
    id: Id,
    exists: bool,
    /// Those held, in the layout's order.
    #[schema(value_type = Vec<String>)]
    flags: HeldFlags,
    /// In decimal. Flag n is worth 2^n.
    mask: String,
}

impl MaskState {
    pub fn new(id: Id, exists: bool, values: Values) -> Self {
        let mask = masks::to_number(&values).to_string();
        Self { id, exists, flags: HeldFlags(values), mask }
    }
}

/// Serializes as a list of names without copying them, since a batch can have a million.
struct HeldFlags(Values);

impl Serialize for HeldFlags {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(values) = self;
        serializer.collect_seq(values.flags().map(|(_, name)| name))
    }
}

/// Applies `update` to the mask in the path, and replies with the mask as it is then.
async fn write_mask(
    records: &RecordService,
    path: RecordPath<scope::Admin>,
    update: Update,
    key: Option<CallerKey>,
) -> Result<Response> {
    let render = |id: &Id, written: &Written| {
        Json(MaskState::new(id.clone(), written.exists, written.applied.values())).into_response()
    };
    write(records, path, update, key, Int64::Number, render).await
}

struct Bits(BigUint);

schema!(Bits, "Bits", {
    "description": "The sum of 2^n over the flags, as a decimal string or a number.",
    "oneOf": [{ "type": "string", "pattern": "^[0-9]+$" }, { "type": "integer", "minimum": 0 }]
});

impl<'de> Deserialize<'de> for Bits {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const WANTED: &str =
            "a mask of at most 1,024 bits, in decimal digits (a string, above 64 bits)";
        let digits = match Scalar::read(deserializer, WANTED)? {
            Scalar::Integer(number) => number.to_string().into(),
            Scalar::Text(text) => text,
        };
        // Parsing takes quadratic time, so the length is checked first.
        if digits.len() <= FLAGS_MAX
            && digits.bytes().all(|byte| byte.is_ascii_digit())
            && let Ok(bits) = digits.parse()
        {
            return Ok(Self(bits));
        }
        Err(D::Error::custom(format!("this is not {WANTED}")))
    }
}
