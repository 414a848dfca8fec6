//! Extractors for the record and the field that a request names, and the last steps of every write to
//! one record.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::values::{Int64, Written};
use crate::http::scope::Requirement;
use crate::http::{CallerKey, Path, Problem, Result, marked_if_replayed};
use crate::id::Id;
use crate::layouts::cells::Element;
use crate::layouts::layout::RecordId;
use crate::layouts::permitted::Permitted;
use crate::records::service::RecordService;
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
