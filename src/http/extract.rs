//! Extractors for a request's path, query and body. Each rejects with a [`Problem`] that says where the
//! request is wrong.
//!
//! They are stricter than axum's own. A route refuses a query or a body that it does not take, so that
//! nothing is silently ignored. And they do not look at `Content-Type`, since `curl -d` sends a wrong one.

use std::fmt;
use std::marker::PhantomData;

use axum::extract::path::ErrorKind;
use axum::extract::rejection::PathRejection;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::HeaderName;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, Deserializer, MapAccess, Visitor};

use super::body::read_body;
use super::problem::{Problem, Result};

pub const TOKEN_HEADER: HeaderName = HeaderName::from_static("x-tallybit-token");
const QUERY: RequestPart = RequestPart { name: "query", item: "parameter" };
const BODY: RequestPart = RequestPart { name: "body", item: "member" };

/// The parameters of the path.
pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let badly_encoded =
            || Problem::invalid("the path is not percent-encoded UTF-8: write `%` as `%25`");
        if !has_only_whole_escapes(parts.uri.path()) {
            return Err(badly_encoded());
        }
        match axum::extract::Path::from_request_parts(parts, state).await {
            Ok(axum::extract::Path(parameters)) => Ok(Self(parameters)),
            // axum's own messages quote the value, and an id may be a secret.
            Err(PathRejection::FailedToDeserializePathParams(error)) => match error.into_kind() {
                ErrorKind::Message(cause) | ErrorKind::DeserializeError { message: cause, .. } => {
                    Err(Problem::invalid(cause))
                }
                _ => Err(badly_encoded()),
            },
            Err(_) => Err(badly_encoded()),
        }
    }
}

/// `%zz` would decode as itself, and so be a second spelling of the id `%25zz`.
fn has_only_whole_escapes(path: &str) -> bool {
    path.as_bytes()
        .split(|&byte| byte == b'%')
        .skip(1)
        .all(|rest| rest.get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit)))
}

/// For a route that takes both a query and a JSON body.
pub struct QueryAndBody<Q, B>(pub Q, pub B);

impl<Q: DeserializeOwned, B: DeserializeOwned, S: Sync> FromRequest<S> for QueryAndBody<Q, B> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let (parts, body) = read_body(request).await?;
        Ok(Self(from_query(parts.uri.query().unwrap_or_default())?, from_json(&body)?))
    }
}

/// For a route that takes a query and no body.
pub struct Query<Q>(pub Q);

impl<Q: DeserializeOwned, S: Sync> FromRequest<S> for Query<Q> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let QueryAndBody(query, Nothing {}) = QueryAndBody::from_request(request, state).await?;
        Ok(Self(query))
    }
}

/// For a route that takes a JSON body and no query.
pub struct JsonBody<B>(pub B);

impl<B: DeserializeOwned, S: Sync> FromRequest<S> for JsonBody<B> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let QueryAndBody(Nothing {}, body) = QueryAndBody::from_request(request, state).await?;
        Ok(Self(body))
    }
}

/// For a route that takes neither.
pub type NoInput = Query<Nothing>;

/// A part of a request, in the words that its errors use.
struct RequestPart {
    name: &'static str,
    /// What serde calls a field, which here would be taken for a field of a record.
    item: &'static str,
}

fn from_query<'a, T: Deserialize<'a>>(query: &'a str) -> Result<T> {
    if let Ok(value) = serde_urlencoded::from_str(query) {
        return Ok(value);
    }
    // Tracking the path costs allocations, so it is done only now that there is an error to place.
    let parser = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
    serde_path_to_error::deserialize(parser).map_err(|error| explain(QUERY, &error))
}

/// No body is the same as `{}`.
pub fn from_json<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T> {
    let json = if json.trim_ascii().is_empty() { b"{}" } else { json };
    let error = match serde_json::from_slice(json) {
        Ok(Object(value)) => return Ok(value),
        Err(error) => error,
    };
    // Tracking the path costs allocations, so it is done only now that there is an error to place.
    let mut parser = serde_json::Deserializer::from_slice(json);
    match serde_path_to_error::deserialize::<_, Object<T>>(&mut parser) {
        Err(placed) => Err(explain(BODY, &placed)),
        // The value is fine, so the error is in what follows it.
        Ok(_) => Err(Problem::invalid(format!("in the body: {error}"))),
    }
}

fn explain(place: RequestPart, error: &serde_path_to_error::Error<impl fmt::Display>) -> Problem {
    let RequestPart { name, item } = place;
    let cause = error.inner().to_string().replacen(" field `", &format!(" {item} `"), 1);
    let cause = cause.replace("there are no fields", "this route takes none");
    match error.path().to_string().as_str() {
        "." | "?" => Problem::invalid(format!("in the {name}: {cause}")),
        path => Problem::invalid(format!("in the {name}, at `{path}`: {cause}")),
    }
}

/// For a value that may be given in the query or in the body, but not in both.
pub fn either<T>(name: &str, query: Option<T>, body: Option<T>) -> Result<Option<T>> {
    if query.is_some() && body.is_some() {
        return Err(Problem::invalid(format!("`{name}` is in both the query and the body")));
    }
    Ok(query.or(body))
}

/// For an optional amount. `null`, which is what JavaScript makes of NaN, must not mean the default.
pub fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// A query or a body that has to be empty.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

/// A struct that has to come as an object. Serde would also fill it from an array, by position.
pub struct Object<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ObjectVisitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for ObjectVisitor<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a JSON object")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_map(ObjectVisitor(PhantomData)).map(Self)
    }
}
