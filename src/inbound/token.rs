//! Finds a request's token.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};

pub const TOKEN_HEADER: &str = "x-tallybit-token";
const BEARER_PREFIX: &[u8] = b"bearer ";

pub fn in_either_header(headers: &HeaderMap) -> Option<&[u8]> {
    in_own_header(headers).or_else(|| bearer(headers.get(AUTHORIZATION)?))
}

pub fn in_own_header(headers: &HeaderMap) -> Option<&[u8]> {
    // A name that is built ahead is not checked and lowered again on every request.
    const NAME: HeaderName = HeaderName::from_static(TOKEN_HEADER);
    headers.get(NAME).map(HeaderValue::as_bytes)
}

fn bearer(authorization: &HeaderValue) -> Option<&[u8]> {
    let (scheme, secret) = authorization.as_bytes().split_at_checked(BEARER_PREFIX.len())?;
    scheme.eq_ignore_ascii_case(BEARER_PREFIX).then(|| secret.trim_ascii_start())
}
