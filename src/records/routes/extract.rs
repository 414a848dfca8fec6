//! Extractors for the record, the field and the idempotency key that a request names, and the last
//! steps of every write to one record.

use axum::extract::{FromRequestParts, OptionalFromRequestParts};
use axum::http::HeaderValue;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;
use utoipa::openapi::path::{Parameter, ParameterIn};

use super::values::{Int64, Written};
use crate::bounds::IDEMPOTENCY_KEY_BYTES_MAX;
use crate::http::scope::Requirement;
use crate::http::{IDEMPOTENCY_KEY_HEADER, Path, Problem, Result};
use crate::id::Id;
use crate::layouts::cells::Element;
use crate::layouts::layout::RecordId;
use crate::layouts::permitted::Permitted;
use crate::records::service::{CallerKey, RecordService};
use crate::records::update::Update;

/// Extracts the record in the path, for a caller who meets the requirement `R` and may use its layout.
pub struct RecordPath<R> {
    pub layout: Permitted<R>,
    pub record: RecordId,
}

/// As [`RecordPath`], with the field or the flag that the path names too.
pub struct FieldPath<R> {
    pub record: RecordPath<R>,
    pub element: Element,
}

#[derive(Deserialize)]
struct RecordParameters {
    id: Id,
}

#[derive(Deserialize)]
struct FieldParameters {
    id: Id,
    #[serde(alias = "flag")]
    field: String,
}

impl<R> RecordPath<R> {
    fn new(layout: Permitted<R>, id: Id) -> Result<Self> {
        Ok(Self { record: layout.record_id(id)?, layout })
    }
}

impl<R: Requirement, S: Send + Sync> FromRequestParts<S> for RecordPath<R> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let layout = Permitted::from_request_parts(parts, state).await?;
        let Path(RecordParameters { id }) = Path::from_request_parts(parts, state).await?;
        Self::new(layout, id)
    }
}

impl<R: Requirement, S: Send + Sync> FromRequestParts<S> for FieldPath<R> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let layout = Permitted::from_request_parts(parts, state).await?;
        let Path(FieldParameters { id, field }) = Path::from_request_parts(parts, state).await?;
        let element = layout.element(&field).map_err(Problem::in_path)?;
        Ok(Self { record: RecordPath::new(layout, id)?, element })
    }
}

/// Extracts the `Idempotency-Key` header, without any quotes around it.
impl<S: Sync> OptionalFromRequestParts<S> for CallerKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Option<Self>> {
        let mut values = parts.headers.get_all(IDEMPOTENCY_KEY_HEADER).iter();
        let Some(value) = values.next() else { return Ok(None) };
        if values.next().is_some() {
            return Err(Problem::invalid("Idempotency-Key is given twice"));
        }
        let key = match value.as_bytes() {
            [b'"', quoted @ .., b'"'] => quoted,
            plain => plain,
        };
        Self::new(key).map(Some)
    }
}

impl IntoParams for CallerKey {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let header = json!({
            "name": "Idempotency-Key",
            "in": "header",
            "required": false,
            "description": "A repeat with the same key gets the first reply, and changes nothing.",
            "schema": { "type": "string", "minLength": 1, "maxLength": IDEMPOTENCY_KEY_BYTES_MAX },
        });
        vec![serde_json::from_value(header).expect("the parameter is well formed")]
    }
}

/// Applies `update` to the record in the path, and renders what it did or why it was refused.
pub async fn write<R>(
    records: &RecordService,
    RecordPath { layout, record }: RecordPath<R>,
    update: Update,
    key: Option<CallerKey>,
    int64: Int64,
    render: impl FnOnce(&Id, &Written) -> Response,
) -> Result<Response> {
    let id = record.id.clone();
    let receipt = records.write(&layout, record, update, key).await?;
    let response = match Written::new(receipt.result, int64) {
        Ok(written) => render(&id, &written),
        Err(refusal) => refusal.into_response(),
    };
    Ok(marked_if_replayed(response, receipt.replayed))
}

pub fn marked_if_replayed(mut response: Response, replayed: bool) -> Response {
    if replayed {
        response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
    }
    response
}
