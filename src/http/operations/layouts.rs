//! Describes the registered layouts.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use crate::domain::cells::{Field, Part};
use crate::domain::definition::{Ids, StorageChoice};
use crate::domain::layout::Layout;
use crate::http::problem::Reply;
use crate::http::render::within_budget;
use crate::http::request::Request;
use crate::http::response::{Response, json};
use crate::http::route_doc::RouteDoc;

/// About what one field takes, as a summary and then as text.
const FIELD_SUMMARY_BYTES: usize = 256;

#[derive(Serialize, ToSchema)]
#[schema(as = Layouts)]
struct LayoutList<'a> {
    layouts: Vec<LayoutSummary<'a>>,
}

#[derive(Serialize, ToSchema)]
struct LayoutSummary<'a> {
    layout: &'a str,
    version: u32,
    /// The first four bytes of every value that this version writes, in hex.
    fingerprint: String,
    #[schema(value_type = String)]
    ids: Ids,
    total: bool,
    daily: Option<DailySummary<'a>>,
    ttl_seconds: Option<u32>,
    #[schema(value_type = String)]
    storage: StorageChoice,
    /// With packed storage.
    expected_records: Option<u64>,
    /// The fields at their full width, without the fingerprint.
    record_bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<Vec<FieldSummary<'a>>>,
    /// For a mask: all its flags, by bit.
    #[serde(skip_serializing_if = "Option::is_none")]
    flags: Option<Vec<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retired: Option<Vec<&'a str>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Daily)]
struct DailySummary<'a> {
    zone: &'a str,
    keep_days: u16,
}

#[derive(Serialize, ToSchema)]
struct FieldSummary<'a> {
    name: &'a str,
    r#type: String,
    overflow: &'a str,
    min: i64,
    max: i64,
    len: Option<u16>,
    alert: bool,
    /// Whether `:top` takes it.
    ranked: bool,
}

pub fn list_doc() -> RouteDoc {
    RouteDoc::new("layouts", "List the layouts")
        .reply::<LayoutList>("The latest version of each that the token may use")
}

pub async fn list(request: Request) -> Reply {
    request.no_input()?;
    let layouts = request.service().layouts.list(&request.caller)?;
    let fields: usize = layouts.iter().map(|layout| layout.fields.len()).sum();
    let budget = &request.app.report_budget;
    let reservation = budget.reserve(fields * FIELD_SUMMARY_BYTES, request.deadline).await?;
    Ok(within_budget(reservation.holding(layouts), render).await)
}

fn render(layouts: Vec<Arc<Layout>>) -> Response {
    let summaries = layouts.iter().map(|layout| summarize_layout(layout));
    json(&LayoutList { layouts: summaries.collect() })
}

fn summarize_layout(layout: &Layout) -> LayoutSummary<'_> {
    let definition = &layout.definition;
    let daily = definition.daily.as_ref();
    let mut summary = LayoutSummary {
        layout: layout.name(),
        version: definition.version,
        fingerprint: format!("{:08x}", layout.fingerprint),
        ids: definition.ids,
        total: definition.total,
        daily: daily
            .map(|daily| DailySummary { zone: daily.zone.name(), keep_days: daily.keep_days }),
        ttl_seconds: definition.ttl_seconds,
        storage: definition.storage,
        expected_records: definition.expected_records,
        record_bytes: layout.bytes(Part::Total),
        fields: None,
        flags: None,
        retired: None,
    };
    if definition.mask {
        summary.flags = Some(names(layout.fields.iter()));
        summary.retired = Some(names(layout.fields.iter().filter(|flag| flag.retired)));
    } else {
        summary.fields = Some(layout.fields.iter().map(summarize_field).collect());
    }
    summary
}

fn summarize_field(field: &Field) -> FieldSummary<'_> {
    FieldSummary {
        name: &field.name,
        r#type: field.kind.to_string(),
        overflow: field.overflow.as_str(),
        min: field.min,
        max: field.max,
        len: field.len,
        alert: field.alert,
        ranked: field.ranked,
    }
}

fn names<'a>(flags: impl Iterator<Item = &'a Field>) -> Vec<&'a str> {
    flags.map(|flag| flag.name.as_str()).collect()
}
