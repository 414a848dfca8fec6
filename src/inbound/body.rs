//! Reads a request's body, within bounds of size, time and memory.

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use crate::domain::bounds::BODY_BYTES_MAX;

/// A permit for each byte of bodies that all requests together may hold.
static BUDGET: Semaphore = Semaphore::const_new(32 * BODY_BYTES_MAX);

/// A body up to this size is outside the budget, so that batches cannot shut out a list of checks.
/// The number of connections bounds its memory.
const SMALL_BODY_BYTES_MAX: usize = 8 << 10;

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("a body has at most {BODY_BYTES_MAX} bytes")]
    TooLarge,
    #[error("too many large requests are in progress")]
    NoRoom,
    #[error("the body did not arrive in time")]
    Late,
    #[error("the body is broken: {0}")]
    Broken(#[from] hyper::Error),
}

#[derive(Default)]
pub struct ReceivedBody {
    bytes: Vec<u8>,
    /// The part of the budget that the bytes use, which is given back when they are dropped.
    permit: Option<SemaphorePermit<'static>>,
}

impl AsRef<[u8]> for ReceivedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl ReceivedBody {
    fn append(&mut self, data: &[u8]) -> Result<(), BodyError> {
        let length = self.bytes.len() + data.len();
        if length > BODY_BYTES_MAX {
            return Err(BodyError::TooLarge);
        }
        if length > SMALL_BODY_BYTES_MAX {
            self.reserve(length)?;
        }
        self.bytes.extend_from_slice(data);
        Ok(())
    }

    /// Grows the body's part of the budget to `length` bytes.
    fn reserve(&mut self, length: usize) -> Result<(), BodyError> {
        let reserved = self.permit.as_ref().map_or(0, SemaphorePermit::num_permits);
        let Ok(permit) = BUDGET.try_acquire_many((length - reserved) as u32) else {
            return Err(BodyError::NoRoom);
        };
        match &mut self.permit {
            Some(held) => held.merge(permit),
            None => self.permit = Some(permit),
        }
        Ok(())
    }
}

pub async fn receive(mut body: Incoming, deadline: Instant) -> Result<ReceivedBody, BodyError> {
    if body.is_end_stream() {
        return Ok(ReceivedBody::default());
    }
    let Ok(received) = timeout_at(deadline, collect(&mut body)).await else {
        return Err(BodyError::Late);
    };
    if received.is_err() {
        discard(body, deadline);
    }
    received
}

/// Reads on in the background. Closing on unread bytes would reset the connection, and the caller
/// might never see the reply.
pub fn discard(mut body: Incoming, deadline: Instant) {
    if body.is_end_stream() {
        return;
    }
    let read_to_end = async move { while let Some(Ok(_)) = body.frame().await {} };
    tokio::spawn(timeout_at(deadline, read_to_end));
}

async fn collect(body: &mut Incoming) -> Result<ReceivedBody, BodyError> {
    if body.size_hint().lower() > BODY_BYTES_MAX as u64 {
        return Err(BodyError::TooLarge);
    }
    let mut received = ReceivedBody::default();
    while let Some(frame) = body.frame().await {
        if let Some(data) = frame?.data_ref() {
            received.append(data)?;
        }
    }
    Ok(received)
}
