//! The headers `Idempotency-Key` and `Idempotency-Seconds`, and the one that marks a repeat's reply.

use axum::extract::{FromRequestParts, OptionalFromRequestParts};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::Response;
use serde_json::json;
use utoipa::IntoParams;
use utoipa::openapi::path::{Parameter, ParameterIn};

use super::problem::{Problem, Result};
use crate::bounds::{IDEMPOTENCY_KEY_BYTES_MAX, IDEMPOTENCY_SECONDS_MAX};
use crate::digest::Digest;
use crate::idempotency::IdempotencyKey;

pub(super) const KEY_HEADER: HeaderName = HeaderName::from_static("idempotency-key");
pub(super) const SECONDS_HEADER: HeaderName = HeaderName::from_static("idempotency-seconds");

/// For how many seconds a request wants its keys remembered, if it says.
#[derive(Clone, Copy)]
pub struct KeyLifetime(Option<u32>);

/// An idempotency key of a valid length.
pub struct CallerKey {
    text: Vec<u8>,
    lifetime: KeyLifetime,
}

impl CallerKey {
    pub fn new(text: &[u8], lifetime: KeyLifetime) -> Result<Self> {
        if text.is_empty() || text.len() > IDEMPOTENCY_KEY_BYTES_MAX {
            let cause = format!("an idempotency key has 1 to {IDEMPOTENCY_KEY_BYTES_MAX} bytes");
            return Err(Problem::invalid(cause));
        }
        Ok(Self { text: text.to_owned(), lifetime })
    }

    pub fn stored(&self, default_seconds: u32) -> IdempotencyKey {
        let KeyLifetime(seconds) = self.lifetime;
        IdempotencyKey { key: Digest::of(&self.text), seconds: seconds.or(Some(default_seconds)) }
    }

    /// The key of one item, when this key covers a whole batch.
    pub fn for_item(&self, position: usize) -> Self {
        let text = [&self.text, format!("\n{position}").as_bytes()].concat();
        Self { text, lifetime: self.lifetime }
    }
}

impl<S: Sync> FromRequestParts<S> for KeyLifetime {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let Some(value) = only_value(&parts.headers, SECONDS_HEADER, "Idempotency-Seconds")? else {
            return Ok(Self(None));
        };
        match value.to_str().ok().and_then(|text| text.parse().ok()) {
            Some(seconds @ 1..=IDEMPOTENCY_SECONDS_MAX) => Ok(Self(Some(seconds))),
            _ => Err(Problem::invalid(format!(
                "Idempotency-Seconds is a whole number from 1 to {IDEMPOTENCY_SECONDS_MAX} (31 days)"
            ))),
        }
    }
}

/// Extracts the key, without any quotes around it.
impl<S: Sync> OptionalFromRequestParts<S> for CallerKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Option<Self>> {
        let lifetime = KeyLifetime::from_request_parts(parts, state).await?;
        let value = only_value(&parts.headers, KEY_HEADER, "Idempotency-Key")?;
        let text = value.map(|value| match value.as_bytes() {
            [b'"', quoted @ .., b'"'] => quoted,
            plain => plain,
        });
        text.map(|text| Self::new(text, lifetime)).transpose()
    }
}

fn only_value<'a>(
    headers: &'a HeaderMap,
    name: HeaderName,
    shown_as: &str,
) -> Result<Option<&'a HeaderValue>> {
    let mut values = headers.get_all(name).iter();
    match (values.next(), values.next()) {
        (only, None) => Ok(only),
        _ => Err(Problem::invalid(format!("{shown_as} is given twice"))),
    }
}

impl IntoParams for CallerKey {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let headers = json!([
            {
                "name": "Idempotency-Key",
                "in": "header",
                "required": false,
                "description": "A repeat with the same key gets the first reply, and changes nothing.",
                "schema": { "type": "string", "minLength": 1, "maxLength": IDEMPOTENCY_KEY_BYTES_MAX },
            },
            {
                "name": "Idempotency-Seconds",
                "in": "header",
                "required": false,
                "description": "How long the key is remembered, if not for `--idempotency-seconds`.",
                "schema": { "type": "integer", "minimum": 1, "maximum": IDEMPOTENCY_SECONDS_MAX },
            },
        ]);
        serde_json::from_value(headers).expect("the parameters are well formed")
    }
}

pub fn marked_if_replayed(mut response: Response, replayed: bool) -> Response {
    if replayed {
        response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
    }
    response
}
