//! Forward-auth: a proxy asks whether to let a request through.

use std::slice;

use http::HeaderValue;

use super::browsers;
use super::quota::{QuotaReply, respond};
use crate::http::problem::{Problem, Reply};
use crate::http::request::Request;
use crate::http::route_doc::RouteDoc;
use crate::service::limits::{Cost, PermittedPolicy, proxied_id};

pub fn gate_doc() -> RouteDoc {
    RouteDoc::new("gate", "Count a proxied request")
        .description(
            "Takes any method, and any path below this one. The id is in the header that the \
             policy's `gate`\nnames. The query and the body are ignored, and the token goes in \
             `X-Tallybit-Token`.",
        )
        .reply::<QuotaReply>("Let the request through")
        .denial::<QuotaReply>("Refuse it. The status is the policy's `deny_status`")
}

pub async fn gate(request: Request) -> Reply {
    let name = request.param("policy")?;
    let policy = PermittedPolicy::find(&request.caller, Some(&name)).map_err(Problem::in_path)?;
    let gate = policy.gate().map_err(Problem::in_path)?;
    let values = request.headers().get_all(&gate.header).iter().map(HeaderValue::as_bytes);
    let mut limiter = policy.limiter(proxied_id(gate, values));
    if gate.free_preflights && browsers::is_preflight(request.method(), request.headers()) {
        limiter = limiter.exempted();
    }

    let decision = request.service().limits.hit(limiter, Cost::DEFAULT, request.deadline).await?;

    // A proxy may pass the reply on, and the id may be an API key.
    let quota = QuotaReply::new(&decision).without_id();
    let mut response = respond(slice::from_ref(&decision), &quota, gate.deny_status);
    if gate.free_preflights && decision.denial().is_some() {
        browsers::let_page_read(request.headers(), response.headers_mut());
    }
    Ok(response)
}
