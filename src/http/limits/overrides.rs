//! Limits that one id has in place of its policy's.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::input::{PolicyQuery, path_limiter};
use crate::http::problem::Reply;
use crate::http::request::Request;
use crate::http::response::{Response, json};
use crate::http::route_doc::RouteDoc;
use crate::http::wire::Int;
use crate::service::limits::{OverrideRequest, PermittedLimiter};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "limits": [1000], "ttl_seconds": 86400 })))]
struct NewOverride {
    /// One for each of the policy's windows, in its order. One more may follow, for `concurrent`.
    limits: Vec<Int>,
    /// Without it, the override stays until it is deleted.
    ttl_seconds: Option<Int>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Override)]
struct OverrideReply<'a> {
    id: &'a str,
    policy: &'a str,
    /// Null without an override.
    #[schema(required)]
    limits: Option<Vec<u64>>,
    /// Why an override that was just set may not do what is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

pub fn get_doc() -> RouteDoc {
    RouteDoc::new("get_override", "Read an id's own limits")
        .query::<PolicyQuery>()
        .reply::<OverrideReply>("The override")
}

pub async fn get(request: Request) -> Reply {
    let limiter = path_limiter(&request, request.query()?)?;
    let limits = request.service().limits.overrides.get(&limiter, request.deadline).await?;
    Ok(render(&limiter, limits, None))
}

pub fn set_doc() -> RouteDoc {
    RouteDoc::new("set_override", "Give an id its own limits")
        .description("The hits so far still count.")
        .query::<PolicyQuery>()
        .body::<NewOverride>()
        .reply::<OverrideReply>("The override")
}

pub async fn set(request: Request) -> Reply {
    let (query, NewOverride { limits, ttl_seconds }) = request.input()?;
    let limiter = path_limiter(&request, query)?;
    let limits = limits.into_iter().map(Into::into).collect();
    let wanted = OverrideRequest { limits, ttl_seconds: ttl_seconds.map(Into::into) };

    let overrides = &request.service().limits.overrides;
    let stored = overrides.set(&request.caller, &limiter, wanted, request.deadline).await?;
    Ok(render(&limiter, Some(stored.limits), stored.warning))
}

pub fn clear_doc() -> RouteDoc {
    RouteDoc::new("clear_override", "Put an id back on the policy's limits")
        .query::<PolicyQuery>()
        .reply::<OverrideReply>("No override")
}

pub async fn clear(request: Request) -> Reply {
    let limiter = path_limiter(&request, request.query()?)?;
    request.service().limits.overrides.clear(&request.caller, &limiter, request.deadline).await?;
    Ok(render(&limiter, None, None))
}

fn render(
    limiter: &PermittedLimiter,
    limits: Option<Vec<u64>>,
    warning: Option<String>,
) -> Response {
    json(&OverrideReply {
        id: limiter.id().as_str(),
        policy: &limiter.policy().name,
        limits,
        warning,
    })
}
