//! The parents of one record.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::de::{Deserializer, Error};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::RecordPath;
use super::values::{idempotency_mismatch, members};
use crate::http::{
    CallerKey, JsonBody, NoInput, Result, WireId, marked_if_replayed, schema, scope,
};
use crate::id::Id;
use crate::layouts::link::ParentIds;
use crate::records::service::RecordService;
use crate::records::store::links::{Linking, ParentChanges};

pub struct NewParents(ParentChanges);

impl<'de> Deserialize<'de> for NewParents {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut changes = ParentChanges::new();
        for (name, id) in members::<_, Option<WireId>>(deserializer, "an object of ids by parent")?
        {
            if changes.insert(name, id.map(Id::from)).is_some() {
                return Err(D::Error::custom("a parent is named twice"));
            }
        }
        Ok(Self(changes))
    }
}

schema!(NewParents, "NewParents", {
    "type": "object",
    "description": "Ids by the parent's name. Null removes a parent, and one that is left out stays."
});

#[derive(Serialize)]
struct ParentMap(ParentIds);

schema!(ParentMap, "ParentIds", {
    "type": "object",
    "description": "Ids by the parent's name. A parent that the record lacks is left out."
});

#[derive(Serialize, ToSchema)]
#[schema(as = Parents)]
pub struct ParentsReply {
    #[schema(value_type = String)]
    id: Id,
    parents: ParentMap,
}

/// Read a record's parents
#[utoipa::path(
    get, path = "/_record/{id}/parents",
    responses((status = 200, body = ParentsReply, description = "The parents that it has")),
)]
pub async fn get_parents(
    RecordPath { layout, record }: RecordPath<scope::Read>,
    State(records): State<Arc<RecordService>>,
    _: NoInput,
) -> Result<Json<ParentsReply>> {
    let parents = records.parents(&layout, &record).await?;
    Ok(Json(ParentsReply { id: record.id, parents: ParentMap(parents) }))
}

/// Set a record's parents
///
/// Its values and its days move from the old parents to the new ones within two seconds. The record
/// need not exist yet.
#[utoipa::path(
    put, path = "/_record/{id}/parents",
    params(CallerKey),
    request_body = NewParents,
    responses((status = 200, body = ParentsReply, description = "All of its parents after the change")),
)]
pub async fn set_parents(
    RecordPath { layout, record }: RecordPath<scope::Write>,
    State(records): State<Arc<RecordService>>,
    key: Option<CallerKey>,
    JsonBody(NewParents(changes)): JsonBody<NewParents>,
) -> Result<Response> {
    match records.change_parents(&layout, &record, &changes, key).await? {
        Linking::Done { parents, replayed } => {
            let reply = ParentsReply { id: record.id, parents: ParentMap(parents) };
            Ok(marked_if_replayed(Json(reply).into_response(), replayed))
        }
        Linking::Mismatch => Err(idempotency_mismatch()),
    }
}
