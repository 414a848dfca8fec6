//! Describes the registered layouts.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::cells::{Field, Part};
use super::counting::Once;
use super::definition::{Ids, StorageChoice};
use super::layout::Layout;
use super::parents::ParentDefinition;
use super::permitted::permitted_layouts;
use super::registry::Registry;
use crate::deadline::Timeouts;
use crate::http::{Authorized, Labelled, NoInput, ReplyBudget, Result, scope, to_json};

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
    /// Null unless `:changes` takes the layout.
    changes: Option<FeedSummary>,
    /// By name, if it has any.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(required = false)]
    parents: BTreeMap<&'a str, ParentSummary<'a>>,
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
#[schema(as = Feed)]
struct FeedSummary {
    keep: u32,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Parent)]
struct ParentSummary<'a> {
    layout: &'a str,
    /// For each of the parent's values, the value of this layout that is added to it.
    adds: &'a BTreeMap<String, String>,
    /// Whether `:top` takes it.
    ranked: bool,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    choice: Option<&'a str>,
    /// A number of seconds, or `"day"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    once: Option<Once>,
    /// For a field that cannot be written: the weight of each of its terms.
    #[serde(skip_serializing_if = "Option::is_none")]
    sum: Option<&'a BTreeMap<String, i64>>,
}

pub struct LayoutService {
    pub registry: Arc<Registry>,
    pub replies: ReplyBudget,
    pub timeouts: Timeouts,
}

pub fn routes() -> OpenApiRouter<Arc<LayoutService>> {
    OpenApiRouter::new().routes(routes!(layouts).labelled("layouts"))
}

/// List the layouts
#[utoipa::path(
    get, path = "/layouts", tag = "operations",
    responses((status = OK, body = LayoutList, description = "The latest version of each that the token may use")),
)]
async fn layouts(
    caller: Authorized<scope::Read>,
    State(service): State<Arc<LayoutService>>,
    _: NoInput,
) -> Result<Response> {
    let layouts = permitted_layouts(&service.registry, &caller)?;
    let fields: usize = layouts.iter().map(|layout| layout.fields.len()).sum();
    let room =
        service.replies.reserve(fields * FIELD_SUMMARY_BYTES, service.timeouts.deadline()).await?;
    Ok(room.holding(layouts).json(render).await)
}

fn render(layouts: Vec<Arc<Layout>>) -> Vec<u8> {
    let summaries = layouts.iter().map(|layout| summarize_layout(layout));
    to_json(&LayoutList { layouts: summaries.collect() })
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
        changes: definition.changes.map(|changes| FeedSummary { keep: changes.keep }),
        parents: definition.parents.iter().map(summarize_parent).collect(),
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

fn summarize_parent<'a>(
    (name, ParentDefinition { layout, adds, ranked }): (&'a String, &'a ParentDefinition),
) -> (&'a str, ParentSummary<'a>) {
    (name, ParentSummary { layout, adds, ranked: *ranked })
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
        choice: field.choice.as_deref(),
        once: field.once,
        sum: field.sum.as_ref(),
    }
}

fn names<'a>(flags: impl Iterator<Item = &'a Field>) -> Vec<&'a str> {
    flags.map(|flag| flag.name.as_str()).collect()
}
