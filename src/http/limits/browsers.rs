//! CORS at the gate: preflights, and refusals that a page may read.

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::{HeaderMap, HeaderValue, Method};

use crate::http::origins::EXPOSED;

/// A proxy either asks with its client's method, or asks with `GET` and names that method in a header.
pub fn is_preflight(method: &Method, headers: &HeaderMap) -> bool {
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
pub fn let_page_read(request: &HeaderMap, response: &mut HeaderMap) {
    let Some(origin) = request.get(ORIGIN) else { return };
    response.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
    response.insert(ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
    response.insert(ACCESS_CONTROL_EXPOSE_HEADERS, EXPOSED);
    response.insert(VARY, HeaderValue::from_static("Origin"));
}
