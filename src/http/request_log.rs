//! Logs the requests that an operator may have to find: those that fail, are refused, or are slow.
//!
//! No line has a path, since ids may be secrets. A request is found by the ids that its sender gave it.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, HeaderValue, Response};

use super::caller::{Credential, Guard};
use super::problem::Failure;
use crate::telemetry::{Throttle, shortened};

pub const REQUEST_ID_HEADER: HeaderName = HeaderName::from_static("x-request-id");
pub const TRACEPARENT_HEADER: HeaderName = HeaderName::from_static("traceparent");

/// The alert on slow requests has the same threshold.
const SLOW: Duration = Duration::from_millis(250);
const LINES_PER_SECOND: u32 = 20;

// Each kind of line has its own allowance, so that a flood of one does not hide the others.
static FAILED_LINES: Throttle = Throttle::new(LINES_PER_SECOND);
static REFUSED_LINES: Throttle = Throttle::new(LINES_PER_SECOND);
static SLOW_LINES: Throttle = Throttle::new(LINES_PER_SECOND);

/// What is kept of a request until it is answered.
pub struct RequestLog {
    guard: Arc<Guard>,
    credential: Option<Credential>,
    request_id: Option<HeaderValue>,
    traceparent: Option<HeaderValue>,
}

impl RequestLog {
    pub fn new(guard: Arc<Guard>, headers: &HeaderMap) -> Self {
        Self {
            guard,
            credential: Credential::of(headers),
            request_id: headers.get(REQUEST_ID_HEADER).cloned(),
            traceparent: headers.get(TRACEPARENT_HEADER).cloned(),
        }
    }

    /// Logs the request if it has a [`Failure`] or was slow, and echoes its id.
    pub fn finish<B>(self, response: &mut Response<B>, route: &str, status: u16, took: Duration) {
        let cause = response.extensions().get().map(|Failure(cause)| shortened(cause));
        let line = match cause {
            Some(_) if status >= 500 => Some((&FAILED_LINES, "a request failed")),
            Some(_) => Some((&REFUSED_LINES, "a request was refused")),
            None => (took >= SLOW).then_some((&SLOW_LINES, "a request was slow")),
        };
        if let Some((throttle, message)) = line
            && let Some(lines_skipped) = throttle.admit()
        {
            tracing::warn!(
                target: "tallybit::requests",
                route,
                status,
                duration_ms = took.as_millis() as u64,
                token = self.credential.and_then(|credential| self.guard.name_of(&credential)),
                request_id = text_of(&self.request_id).as_deref().map(shortened),
                traceparent = text_of(&self.traceparent).as_deref().map(shortened),
                cause,
                lines_skipped = (lines_skipped > 0).then_some(lines_skipped),
                "{message}"
            );
        }
        if let Some(request_id) = self.request_id {
            response.headers_mut().insert(REQUEST_ID_HEADER, request_id);
        }
    }
}

fn text_of(header: &Option<HeaderValue>) -> Option<Cow<'_, str>> {
    header.as_ref().map(|value| String::from_utf8_lossy(value.as_bytes()))
}
