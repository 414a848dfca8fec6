//! Reads a request's body, within bounds of size, time and memory.

use std::pin::Pin;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::CONNECTION;
use axum::http::request::Parts;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming, SizeHint};
use tokio::time::{Instant, timeout_at};

use super::problem::{Code, Problem, Result};
use crate::bounds::BODY_BYTES_MAX;
use crate::budget::{Budget, Permit};
use crate::deadline::deadline_after;

/// The bytes of bodies that all requests together may hold.
static BUDGET: LazyLock<Budget> = LazyLock::new(|| Budget::new(32 * BODY_BYTES_MAX));
/// A body up to this size is outside the budget, so that batches cannot shut out a list of checks.
/// The number of connections bounds its memory.
const SMALL_BODY_BYTES_MAX: usize = 8 << 10;

/// The terms on which one request's body is read.
///
/// It holds the body's part of the budget. Keep it until the request is answered, because what is
/// parsed from a body takes as much memory as the body did.
pub struct Upload {
    deadline: Instant,
    permit: Mutex<Option<Permit>>,
}

impl Upload {
    /// The body has `timeout` from now to arrive.
    pub fn new(timeout: Duration) -> Self {
        Self { deadline: deadline_after(timeout), permit: Mutex::default() }
    }

    /// Wraps a body so that it is read to its end even if the request is refused before that.
    pub fn drained_on_drop(&self, body: Incoming) -> Body {
        Body::new(DrainedOnDrop { unread: Some(body), deadline: self.deadline })
    }

    pub async fn receive(&self, body: Body) -> Result<Vec<u8>> {
        timeout_at(self.deadline, self.collect(body)).await.unwrap_or_else(|_| {
            let late = Code::RequestTimeout.because("the body did not arrive in time");
            Err(late.header(CONNECTION, HeaderValue::from_static("close")))
        })
    }

    async fn collect(&self, mut body: Body) -> Result<Vec<u8>> {
        check_size(body.size_hint().lower())?;
        let mut bytes = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame =
                frame.map_err(|error| Problem::invalid(format!("the body is broken: {error}")))?;
            let Some(data) = frame.data_ref() else { continue };
            let length = bytes.len() + data.len();
            check_size(length as u64)?;
            if length > SMALL_BODY_BYTES_MAX {
                self.grow_permit(length)?;
            }
            bytes.extend_from_slice(data);
        }
        Ok(bytes)
    }

    fn grow_permit(&self, length: usize) -> Result<()> {
        let mut held = self.permit.lock().unwrap_or_else(PoisonError::into_inner);
        let missing = length - held.as_ref().map_or(0, Permit::num_permits);
        let Some(more) = BUDGET.try_take(missing) else {
            return Err(Code::Overloaded.because("too many large requests are in progress"));
        };
        match &mut *held {
            Some(held) => held.merge(more),
            None => *held = Some(more),
        }
        Ok(())
    }
}

/// Reads the body under the [`Upload`] that the middleware gives to each request that has a body.
pub async fn read_body(request: Request) -> Result<(Parts, Vec<u8>)> {
    let (parts, body) = request.into_parts();
    let bytes = match parts.extensions.get::<Arc<Upload>>() {
        // Boxed, so that the future of a request without a body stays small.
        Some(upload) => Box::pin(upload.receive(body)).await?,
        None => Vec::new(),
    };
    Ok((parts, bytes))
}

fn check_size(bytes: u64) -> Result<()> {
    if bytes > BODY_BYTES_MAX as u64 {
        return Err(Code::TooLarge.because(format!("a body has at most {BODY_BYTES_MAX} bytes")));
    }
    Ok(())
}

/// Closing a connection with bytes unread would reset it, and the caller might never see the reply.
struct DrainedOnDrop {
    /// It is taken only by `drop`.
    unread: Option<Incoming>,
    deadline: Instant,
}

impl HttpBody for DrainedOnDrop {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        self.unread.as_mut().map_or(Poll::Ready(None), |body| Pin::new(body).poll_frame(cx))
    }

    fn size_hint(&self) -> SizeHint {
        self.unread.as_ref().map(Incoming::size_hint).unwrap_or_default()
    }
}

impl Drop for DrainedOnDrop {
    fn drop(&mut self) {
        let Some(mut body) = self.unread.take().filter(|body| !body.is_end_stream()) else {
            return;
        };
        let read_to_end = async move { while let Some(Ok(_)) = body.frame().await {} };
        tokio::spawn(timeout_at(self.deadline, read_to_end));
    }
}
