//! The handler of `POST /json`, and a `RateLimitResponse` in proto3 JSON.

use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::question::EnvoyRequest;
use crate::domain::envoy::{Metadata, Status};
use crate::http::problem::Reply;
use crate::http::request::Request;
use crate::http::response::json;
use crate::http::route_doc::RouteDoc;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct EnvoyResponse {
    /// `OK` or `OVER_LIMIT`.
    overall_code: &'static str,
    statuses: Vec<EnvoyStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>, nullable = false)]
    dynamic_metadata: Option<Metadata>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct EnvoyStatus {
    code: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    current_limit: Option<EnvoyLimit>,
    limit_remaining: u64,
    /// Such as `61s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_until_reset: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct EnvoyLimit {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    requests_per_unit: u64,
    unit: &'static str,
}

impl From<Status> for EnvoyStatus {
    fn from(Status { is_over_limit, remaining, standing }: Status) -> Self {
        Self {
            code: code(is_over_limit),
            limit_remaining: remaining.into(),
            duration_until_reset: standing
                .as_ref()
                .map(|standing| format!("{}s", standing.reset_seconds)),
            current_limit: standing.map(|standing| EnvoyLimit {
                name: Some(standing.name).filter(|name| !name.is_empty()),
                requests_per_unit: standing.limit.requests.into(),
                unit: standing.limit.unit.name(),
            }),
        }
    }
}

fn code(is_over_limit: bool) -> &'static str {
    if is_over_limit { "OVER_LIMIT" } else { "OK" }
}

pub fn decide_doc() -> RouteDoc {
    RouteDoc::new("envoy_json", "Ask as Envoy does, in JSON")
        .description("It needs `--envoy-rules`, and is a 404 without.")
        .body::<EnvoyRequest>()
        .reply::<EnvoyResponse>("The request is allowed")
        .plain_denial::<EnvoyResponse>("The request is over a limit")
}

pub async fn decide(request: Request) -> Reply {
    let envoy = &request.service().envoy;
    envoy.check_is_on()?;
    let question: EnvoyRequest = request.body()?;
    let answer = envoy.decide(&request.caller, question.into(), request.deadline).await?;

    let mut response = json(&EnvoyResponse {
        overall_code: code(answer.is_over_limit),
        statuses: answer.statuses.into_iter().map(Into::into).collect(),
        dynamic_metadata: answer.metadata,
    });
    if answer.is_over_limit {
        *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
    }
    Ok(response)
}
