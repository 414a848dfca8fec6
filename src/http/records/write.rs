//! The last steps of every write to one record.

use http::HeaderValue;

use super::input::{idempotency_key, path_record};
use super::refusals::Written;
use super::values::Int64;
use crate::domain::id::Id;
use crate::domain::update::Update;
use crate::http::problem::Reply;
use crate::http::request::Request;
use crate::http::response::Response;
use crate::service::layouts::PermittedLayout;

/// Applies `update` to the record in the path, and renders what it did or why it was refused.
pub async fn write(
    request: &Request,
    layout: &PermittedLayout,
    update: Update,
    int64: Int64,
    render: impl FnOnce(&Id, &Written) -> Response,
) -> Reply {
    let record = path_record(request, layout)?;
    let key = idempotency_key(request)?;
    let id = record.id.clone();

    let records = &request.service().records;
    let receipt =
        records.write(&request.caller, layout, record, update, key, request.deadline).await?;

    let mut response = match Written::new(receipt.result, int64) {
        Ok(written) => render(&id, &written),
        Err(refusal) => refusal.into_response(),
    };
    if receipt.replayed {
        mark_replayed(&mut response);
    }
    Ok(response)
}

pub fn mark_replayed(response: &mut Response) {
    response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
}
