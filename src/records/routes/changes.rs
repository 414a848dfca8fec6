//! The feed of changes, of records and of masks.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::batch::item_problem;
use super::masks::{MaskOrProblem, MaskState};
use super::values::{Int64, ValueMap};
use crate::calendar::Day;
use crate::http::{Int, ProblemDocument, Query, Result, scope, to_json};
use crate::id::Id;
use crate::layouts::permitted::Permitted;
use crate::records::service::RecordService;
use crate::records::service::changes::{ChangePage, ChangedRecord, ChangesRequest};
use crate::records::service::reports::PageRequest;
use crate::records::store::reader::Record;

const FOLLOWING: &str = "Take a cursor, copy every record, and from then on send each reply's \
                         `cursor` back. Each record that is written or deleted is listed at least \
                         once, within two seconds, as it is now. After a 410, start again.";

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ChangesQuery {
    /// From the reply before. Without it, the reply has no changes, and a cursor for now.
    cursor: Option<String>,
    /// The most records to list; by default, 100.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    limit: Option<Int>,
    /// How many seconds to wait for a change; by default, none.
    #[param(value_type = Option<u32>, minimum = 0, maximum = 30)]
    wait: Option<Int>,
    #[serde(default)]
    #[param(inline)]
    int64: Int64,
}

impl From<ChangesQuery> for ChangesRequest {
    fn from(ChangesQuery { cursor, limit, wait, .. }: ChangesQuery) -> Self {
        let page = PageRequest { cursor, limit: limit.map(i64::from) };
        Self { page, wait_seconds: wait.map(i64::from) }
    }
}

#[derive(Serialize, ToSchema)]
struct RecordChanges {
    changes: Vec<ChangedOrProblem>,
    cursor: String,
}

/// A damaged record comes as a problem, with its `id`.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum ChangedOrProblem {
    Record(Changed),
    Problem(ProblemDocument),
}

#[derive(Serialize, ToSchema)]
#[schema(as = ChangedRecord)]
struct Changed {
    #[schema(value_type = String)]
    id: Id,
    /// False for a record that is deleted, whose values are all 0.
    exists: bool,
    values: ValueMap,
    /// The days whose values have changed, oldest first.
    #[schema(value_type = Vec<String>)]
    days: Vec<Day>,
}

/// Follow the records that change
#[utoipa::path(
    get, path = "/_record/changes",
    description = FOLLOWING,
    params(ChangesQuery),
    responses((status = 200, body = RecordChanges, description = "The next changes, if any")),
)]
pub async fn changes(
    layout: Permitted<scope::Read>,
    State(records): State<Arc<RecordService>>,
    Query(query): Query<ChangesQuery>,
) -> Result<Response> {
    let int64 = query.int64;
    let item = move |ChangedRecord { id, record, days }| match record {
        Ok(Record { exists, values }) => {
            let values = ValueMap::of_record(values, int64);
            ChangedOrProblem::Record(Changed { id, exists, values, days })
        }
        Err(error) => ChangedOrProblem::Problem(item_problem(&id, error)),
    };
    let render = move |ChangePage { changes, cursor }| {
        to_json(&RecordChanges { changes: changes.into_iter().map(item).collect(), cursor })
    };
    let (page, waited) = records.changes(&layout, query.into()).await?;
    Ok((Extension(waited), page.json(render).await).into_response())
}

#[derive(Serialize, ToSchema)]
struct MaskChanges {
    changes: Vec<MaskOrProblem>,
    cursor: String,
}

/// Follow the masks that change
#[utoipa::path(
    get, path = "/_mask/changes", operation_id = "changes",
    description = FOLLOWING,
    params(ChangesQuery),
    responses((status = 200, body = MaskChanges, description = "The next changes, if any")),
)]
pub async fn mask_changes(
    layout: Permitted<scope::Read>,
    State(records): State<Arc<RecordService>>,
    Query(query): Query<ChangesQuery>,
) -> Result<Response> {
    let item = |ChangedRecord { id, record, .. }| match record {
        Ok(Record { exists, values }) => MaskOrProblem::Mask(MaskState::new(id, exists, values)),
        Err(error) => MaskOrProblem::Problem(item_problem(&id, error)),
    };
    let render = move |ChangePage { changes, cursor }| {
        to_json(&MaskChanges { changes: changes.into_iter().map(item).collect(), cursor })
    };
    let (page, waited) = records.changes(&layout, query.into()).await?;
    Ok((Extension(waited), page.json(render).await).into_response())
}
