//! Forward-auth: a proxy asks whether to let a request through.

use std::slice;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method};
use axum::response::Response;
use axum::routing::any;
use percent_encoding::percent_decode_str;
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouterExt};
use utoipa_axum::routes;

use super::quota::{QuotaReply, respond};
use crate::http::{Authorized, EXPOSED_HEADERS, PROBLEM_JSON, Problem, Result, route_label, scope};
use crate::id::Id;
use crate::limits::policy::Gate;
use crate::limits::service::LimitService;
use crate::limits::service::permitted::Cost;

/// The id of all requests that bring none of their own.
const ANONYMOUS: &[u8] = b"-";

/// These are apart from the other routes, because CORS must not apply to them: their headers are
/// those of the proxy's client.
pub fn routes() -> OpenApiRouter<Arc<LimitService>> {
    let any_method = any(gate).layer(route_label("gate"));
    OpenApiRouter::new()
        .routes(routes!(gate).map(|_| any_method.clone()))
        .route("/gate/{policy}/", any_method.clone())
        .route("/gate/{policy}/{*rest}", any_method)
}

/// Count a proxied request
///
/// Takes any method, and any path below this one. The id is in the header that the policy's `gate`
/// names. The query and the body are ignored, and the token goes in `X-Tallybit-Token`.
#[utoipa::path(
    get, path = "/gate/{policy}", tag = "rate limits",
    responses(
        (status = 200, body = QuotaReply, description = "Let the request through"),
        (
            status = 429,
            body = QuotaReply,
            content_type = PROBLEM_JSON,
            description = "Refuse it. The status is the policy's `deny_status`",
        ),
    ),
)]
async fn gate(
    caller: Authorized<scope::Proxy>,
    State(limits): State<Arc<LimitService>>,
    request: Request,
) -> Result<Response> {
    let (Parts { method, uri, headers, .. }, _) = request.into_parts();
    // `Path` would refuse a badly encoded tail, which is the client's and must still be counted.
    let name =
        percent_decode_str(uri.path().split('/').nth(2).unwrap_or_default()).decode_utf8_lossy();
    let policies = limits.policies();
    let policy = policies.find(&caller, Some(&name)).map_err(Problem::in_path)?;
    let gate = policy.gate().map_err(Problem::in_path)?;

    let values = headers.get_all(&gate.header).iter().map(HeaderValue::as_bytes);
    let mut limiter = policy.limiter(proxied_id(gate, values));
    if gate.free_preflights && is_preflight(&method, &headers) {
        limiter = limiter.exempted();
    }
    let decision = limits.hit(limiter, Cost::DEFAULT).await?;

    // A proxy may pass the reply on, and the id may be an API key.
    let quota = QuotaReply::new(&decision).without_id();
    let mut response = respond(slice::from_ref(&decision), &quota, gate.deny_status);
    if gate.free_preflights && decision.denial().is_some() {
        let_page_read(&headers, response.headers_mut());
    }
    Ok(response)
}

/// A proxy either asks with its client's method, or asks with `GET` and names that method in a header.
fn is_preflight(method: &Method, headers: &HeaderMap) -> bool {
    let is_options = match headers.get("x-forwarded-method") {
        Some(forwarded) if method.is_safe() => forwarded == Method::OPTIONS.as_str(),
        _ => method == Method::OPTIONS,
    };
    is_options
        && headers.contains_key(ORIGIN)
        && headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD)
}

/// A refusal never reaches the application, which would have added these. It holds nothing of the
/// application's, so a page of any origin may read it.
fn let_page_read(request: &HeaderMap, response: &mut HeaderMap) {
    let Some(origin) = request.get(ORIGIN) else { return };
    response.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
    response.insert(ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
    let exposed = EXPOSED_HEADERS.join(", ").try_into().expect("the names are ASCII");
    response.insert(ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
    response.insert(VARY, HeaderValue::from_static("Origin"));
}

/// `values` are those of the header that the gate names, in the order in which they came.
fn proxied_id<'a>(gate: &Gate, values: impl DoubleEndedIterator<Item = &'a [u8]>) -> Id {
    let value = if gate.reads_forwarded_for() {
        client_address(values, gate.trusted_hops)
    } else {
        only_value(values)
    };
    let value = match value.map(<[u8]>::trim_ascii) {
        None | Some([]) => ANONYMOUS,
        Some(value) => value,
    };
    Id::or_hash(value)
}

/// Counts from the end of the list, because only the end is written by our own proxies.
fn client_address<'a>(
    lists: impl DoubleEndedIterator<Item = &'a [u8]>,
    trusted_hops: usize,
) -> Option<&'a [u8]> {
    lists.flat_map(|list| list.split(|&byte| byte == b',')).nth_back(trusted_hops)
}

/// Values that differ count as none, so that a client cannot get a fresh quota by sending a second
/// value beside its real one.
fn only_value<'a>(mut values: impl Iterator<Item = &'a [u8]>) -> Option<&'a [u8]> {
    let first = values.next()?;
    values.all(|other| other == first).then_some(first)
}
