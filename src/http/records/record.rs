//! One whole record.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::input::{idempotency_key, path_record};
use super::refusals::{Written, idempotency_mismatch};
use super::values::{Int64, Int64Query, OutcomeName, ValueMap, label};
use super::write::{mark_replayed, write};
use crate::domain::id::Id;
use crate::http::problem::Reply;
use crate::http::request::Request;
use crate::http::response::{json, no_content};
use crate::http::route_doc::{EXAMPLE_FIELD, RouteDoc};
use crate::http::wire::{Amounts, Time};
use crate::service::layouts::PermittedLayout;
use crate::service::records::Deletion;
use crate::service::records::updates::{self, Patch};

#[derive(Serialize, ToSchema)]
pub struct RecordState {
    #[schema(value_type = String)]
    pub id: Id,
    /// False for a record that was never written, whose values are all 0.
    pub exists: bool,
    pub values: ValueMap,
    /// In a batch that names an actor: the fields in which the actor is a member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acted: Option<Vec<String>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Patch)]
pub struct PatchBody {
    #[serde(default)]
    pub incr: Amounts,
    #[serde(default)]
    pub set: Amounts,
    /// Values that the record must have, or nothing changes.
    #[serde(default)]
    pub expect: Amounts,
    pub at: Option<Time>,
}

impl From<PatchBody> for Patch {
    fn from(body: PatchBody) -> Self {
        let Amounts(increments) = body.incr;
        let Amounts(sets) = body.set;
        let Amounts(expects) = body.expect;
        Self { increments, sets, expects, at: body.at.map(Into::into) }
    }
}

#[derive(Serialize, ToSchema)]
pub struct RecordChange<'a> {
    id: &'a str,
    values: ValueMap,
    /// For each field that was incremented or set.
    #[schema(value_type = BTreeMap<String, OutcomeName>)]
    outcomes: BTreeMap<Cow<'a, str>, OutcomeName>,
}

impl<'a> RecordChange<'a> {
    pub fn new(id: &'a Id, written: &'a Written, int64: Int64) -> Self {
        let applied = &written.applied;
        let mut outcomes = BTreeMap::new();
        for effect in &applied.effects {
            outcomes.insert(label(&applied.found, effect.element), effect.outcome.into());
        }
        Self { id: id.as_str(), values: ValueMap::of_record(applied.values(), int64), outcomes }
    }
}

pub fn get_doc() -> RouteDoc {
    RouteDoc::new("get", "Read a record").query::<Int64Query>().reply::<RecordState>("Every field")
}

pub async fn get(request: Request, layout: PermittedLayout) -> Reply {
    let record = path_record(&request, &layout)?;
    let Int64Query { int64 } = request.query()?;
    let found = request.service().records.read(&layout, &record, request.deadline).await?;
    let values = ValueMap::of_record(found.values, int64);
    Ok(json(&RecordState { id: record.id, exists: found.exists, values, acted: None }))
}

pub fn update_doc() -> RouteDoc {
    RouteDoc::new("update", "Change several fields, all or none")
        .query::<Int64Query>()
        .body_with_example::<PatchBody>(json!({ "incr": { EXAMPLE_FIELD: 1 } }))
        .reply::<RecordChange>("The record after the change")
}

pub async fn update(request: Request, layout: PermittedLayout) -> Reply {
    let (Int64Query { int64 }, patch): (_, PatchBody) = request.input()?;
    let update = updates::patch(&layout, patch.into())?;
    let render = |id: &Id, written: &Written| json(&RecordChange::new(id, written, int64));
    write(&request, &layout, update, int64, render).await
}

pub fn delete_doc() -> RouteDoc {
    RouteDoc::new("delete", "Delete a record, with its day slices and actors")
        .empty_reply("It is gone, or never was")
}

pub async fn delete(request: Request, layout: PermittedLayout) -> Reply {
    let record = path_record(&request, &layout)?;
    let Int64Query { .. } = request.query()?;
    let key = idempotency_key(&request)?;
    match request
        .service()
        .records
        .delete(&request.caller, &layout, &record, key, request.deadline)
        .await?
    {
        Deletion::Done { replayed } => {
            let mut response = no_content();
            if replayed {
                mark_replayed(&mut response);
            }
            Ok(response)
        }
        Deletion::Mismatch => Err(idempotency_mismatch()),
    }
}
