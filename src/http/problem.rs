//! Every error reply: an RFC 9457 problem document with a stable `code`.

use std::fmt::Display;

use axum::Json;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::redis::{CallError, Cause, StoreError};

pub const PROBLEM_JSON: &str = "application/problem+json";

/// Only after [`Code::OutcomeUnknown`] may anything have changed.
pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidRequest,
    UnknownField,
    UnknownFlag,
    UnknownPolicy,
    UnknownReservation,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    CursorExpired,
    TooLarge,
    Unauthenticated,
    Forbidden,
    Overflow,
    ExpectationFailed,
    HasChildren,
    OutsideRetention,
    IdempotencyMismatch,
    RateLimited,
    CostExceedsLimit,
    TooManyReservations,
    StoreUnavailable,
    Overloaded,
    OutcomeUnknown,
}

impl Code {
    pub fn because(self, detail: impl Display) -> Problem {
        let (status, title) = self.status_and_title();
        let detail = detail.to_string();
        let document = ProblemDocument { status, code: self, title, detail, members: Map::new() };
        Problem { document: Box::new(document), header: None }
    }

    pub fn status(self) -> u16 {
        let (status, _) = self.status_and_title();
        status
    }

    fn status_and_title(self) -> (u16, &'static str) {
        match self {
            Self::InvalidRequest => (400, "Invalid request"),
            Self::UnknownField => (400, "Unknown field"),
            Self::UnknownFlag => (400, "Unknown flag"),
            Self::UnknownPolicy => (400, "Unknown policy"),
            Self::Unauthenticated => (401, "Unauthenticated"),
            Self::Forbidden => (403, "Forbidden"),
            Self::NotFound => (404, "Not found"),
            Self::UnknownReservation => (404, "Unknown reservation"),
            Self::MethodNotAllowed => (405, "Method not allowed"),
            Self::RequestTimeout => (408, "Request timeout"),
            Self::Overflow => (409, "Overflow"),
            Self::ExpectationFailed => (409, "Expectation failed"),
            Self::HasChildren => (409, "Has children"),
            Self::CursorExpired => (410, "Cursor expired"),
            Self::TooLarge => (413, "Body too large"),
            Self::OutsideRetention => (422, "Outside retention"),
            Self::IdempotencyMismatch => (422, "Idempotency key reused"),
            Self::RateLimited => (429, "Rate limited"),
            Self::CostExceedsLimit => (429, "Cost exceeds the limit"),
            Self::TooManyReservations => (429, "Too many open reservations"),
            Self::StoreUnavailable => (503, "Store unavailable; nothing was written"),
            Self::Overloaded => (503, "Overloaded; nothing was written"),
            Self::OutcomeUnknown => (504, "Outcome unknown; the write may have happened"),
        }
    }
}

/// An RFC 9457 problem. Some codes bring more members.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct ProblemDocument {
    status: u16,
    /// Stable: programs should branch on this.
    code: Code,
    title: &'static str,
    /// The cause, for people.
    detail: String,
    #[serde(flatten)]
    #[schema(ignore)]
    members: Map<String, Value>,
}

/// An extension with the cause, for a reply that belongs in the log.
#[derive(Clone)]
pub struct Failure(pub String);

/// Its parts are boxed, so that a `Result` with a problem stays small.
#[derive(Clone, Debug)]
pub struct Problem {
    document: Box<ProblemDocument>,
    header: Option<Box<(HeaderName, HeaderValue)>>,
}

impl Problem {
    pub fn invalid(detail: impl Display) -> Self {
        Code::InvalidRequest.because(detail)
    }

    pub fn unauthenticated(detail: &str) -> Self {
        let challenge = HeaderValue::from_static("Bearer");
        Code::Unauthenticated.because(detail).header(WWW_AUTHENTICATE, challenge)
    }

    /// For an error about a part of the path, where an unknown name is a 404 and not a 400.
    pub fn in_path(self) -> Self {
        match self.code() {
            Code::UnknownField | Code::UnknownFlag | Code::UnknownPolicy => self.status(404),
            _ => self,
        }
    }

    pub fn code(&self) -> Code {
        self.document.code
    }

    pub fn detail(&self) -> &str {
        &self.document.detail
    }

    pub fn status(mut self, status: u16) -> Self {
        self.document.status = status;
        self
    }

    /// Adds the members of `value`, which serializes as an object.
    pub fn with(mut self, value: impl Serialize) -> Self {
        if let Ok(Value::Object(members)) = serde_json::to_value(value) {
            self.document.members.extend(members);
        }
        self
    }

    /// Sets the one header that is particular to this problem.
    pub fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.header = Some(Box::new((name, value)));
        self
    }

    /// For a problem with one item of a batch.
    pub fn into_document(self) -> ProblemDocument {
        *self.document
    }

    /// The reply that [`Self::with`] would lead to, but cheap enough for a flood of 429s.
    pub fn respond_with(self, members: &impl Serialize) -> Response {
        #[derive(Serialize)]
        struct Extended<'a, T> {
            #[serde(flatten)]
            document: &'a ProblemDocument,
            #[serde(flatten)]
            members: &'a T,
        }

        let status = StatusCode::from_u16(self.document.status).unwrap_or(StatusCode::BAD_REQUEST);
        let mut response =
            (status, Json(Extended { document: &self.document, members })).into_response();
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(PROBLEM_JSON));
        if let Some(header) = self.header {
            let (name, value) = *header;
            headers.insert(name, value);
        }
        if status == StatusCode::SERVICE_UNAVAILABLE {
            headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        // The code decides, since a gate may give an ordinary denial any status.
        if matches!(self.document.code.status(), 401 | 403 | 500..) {
            response.extensions_mut().insert(Failure(self.document.detail));
        }
        response
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        self.respond_with(&())
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let code = match error {
            StoreError::Redis(CallError::NotApplied(Cause::Overloaded)) => Code::Overloaded,
            StoreError::Redis(CallError::OutcomeUnknown(_)) => Code::OutcomeUnknown,
            _ => Code::StoreUnavailable,
        };
        code.because(error)
    }
}

pub fn no_route() -> Problem {
    Code::NotFound.because("no route has this path; /docs lists them")
}
