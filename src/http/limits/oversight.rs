//! Lists who is refused, and who has limits of their own.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::http::problem::Reply;
use crate::http::records::list::PAGING;
use crate::http::request::Request;
use crate::http::response::json;
use crate::http::route_doc::RouteDoc;
use crate::service::limits::{Override, Refusal};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ThrottledQuery {
    /// Only this policy.
    policy: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct ThrottledIds {
    throttled: Vec<ThrottledId>,
}

#[derive(Serialize, ToSchema)]
struct ThrottledId {
    policy: String,
    /// Under `hash_ids`, `#` and the id's hash.
    id: String,
    /// When it was refused last.
    #[schema(format = DateTime)]
    at: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct OverridesQuery {
    /// Only this policy.
    policy: Option<String>,
    /// From the page before.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct OverridePage {
    overrides: Vec<ListedOverride>,
    /// Null at the end.
    #[schema(required)]
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct ListedOverride {
    policy: String,
    /// Under `hash_ids`, `#` and the id's hash.
    id: String,
    /// Null if its key is damaged.
    #[schema(required)]
    limits: Option<Vec<u64>>,
    /// Null if it stays until it is deleted.
    #[schema(required, format = DateTime)]
    expires_at: Option<String>,
}

impl From<Refusal> for ThrottledId {
    fn from(Refusal { policy, id, at }: Refusal) -> Self {
        Self { policy, id, at: at.to_string() }
    }
}

impl From<Override> for ListedOverride {
    fn from(Override { policy, id, limits, expires_at }: Override) -> Self {
        Self { policy, id, limits, expires_at: expires_at.map(|time| time.to_string()) }
    }
}

pub fn throttled_doc() -> RouteDoc {
    RouteDoc::new("throttled", "List the ids that were refused last")
        .description("Up to 100 for each policy, of the last hour, from all instances.")
        .query::<ThrottledQuery>()
        .reply::<ThrottledIds>("Newest first")
}

pub async fn throttled(request: Request) -> Reply {
    let ThrottledQuery { policy } = request.query()?;
    let oversight = &request.service().limits.oversight;
    let refusals =
        oversight.throttled(&request.caller, policy.as_deref(), request.deadline).await?;
    Ok(json(&ThrottledIds { throttled: refusals.into_iter().map(Into::into).collect() }))
}

pub fn overrides_doc() -> RouteDoc {
    RouteDoc::new("overrides", "List the ids that have their own limits")
        .description(PAGING)
        .query::<OverridesQuery>()
        .reply::<OverridePage>("One page of overrides")
}

pub async fn overrides(request: Request) -> Reply {
    let OverridesQuery { policy, cursor } = request.query()?;
    let oversight = &request.service().limits.oversight;
    let page = oversight
        .overrides(&request.caller, policy.as_deref(), cursor.as_deref(), request.deadline)
        .await?;
    let overrides = page.items.into_iter().map(Into::into).collect();
    Ok(json(&OverridePage { overrides, cursor: page.cursor }))
}
