//! Builds responses.

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use http::{HeaderValue, StatusCode};
use serde::Serialize;

use super::reply_body::ReplyBody;

pub type Response = http::Response<ReplyBody>;

pub const JSON: &str = "application/json";

/// Enough for the rate-limit headers, so that adding them does not grow the map.
const HEADERS_EXPECTED: usize = 9;

pub fn json(value: &impl Serialize) -> Response {
    json_as(JSON, value)
}

pub fn json_as(media_type: &'static str, value: &impl Serialize) -> Response {
    let body = serde_json::to_vec(value).expect("replies are plain data");
    content(HeaderValue::from_static(media_type), body)
}

pub fn content(media_type: HeaderValue, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(ReplyBody::new(body));
    response.headers_mut().reserve(HEADERS_EXPECTED);
    response.headers_mut().insert(CONTENT_TYPE, media_type);
    response
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

pub fn no_content() -> Response {
    empty(StatusCode::NO_CONTENT)
}

/// `location` is relative, so that it also works behind a path prefix.
pub fn redirect(location: &'static str) -> Response {
    let mut response = empty(StatusCode::TEMPORARY_REDIRECT);
    response.headers_mut().insert(LOCATION, HeaderValue::from_static(location));
    // hyper leaves out the length of an empty body in the reply to a `HEAD`.
    response.headers_mut().insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
    response
}
