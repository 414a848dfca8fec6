//! Bounds the memory of large replies, from before their values are read until they have been sent.
//! They are rendered on other threads, so that small requests are served meanwhile.

use std::sync::{Arc, LazyLock};

use axum::body::Body;
use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use bytes::Bytes;
use serde::Serialize;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::problem::{Code, Result};
use crate::bounds::{REPLY_BUDGET_BYTES, SMALL_REPLY_BYTES_MAX};
use crate::budget::{Budget, Permit};

/// The most that one reply reserves, so that a single slow reader cannot shut out the largest ones.
const ROOM_BYTES_MAX: usize = REPLY_BUDGET_BYTES / 2;
/// More would take the cores from the threads that serve requests.
const RENDERERS_MAX: usize = 2;
/// Enough for the reply to a hit, so that its map of headers is allocated once.
const HEADERS_EXPECTED: usize = 8;

/// A value takes 8 bytes as a number, and seldom more than 16 as text.
pub const REPLY_BYTES_PER_VALUE: usize = 24;

/// The memory for the large replies of one kind. A clone shares the same budget.
#[derive(Clone)]
pub struct ReplyBudget(Arc<Budget>);

impl ReplyBudget {
    pub fn new() -> Self {
        Self(Arc::new(Budget::new(REPLY_BUDGET_BYTES)))
    }

    /// Waits for room for at most half the time that is left, since the work needs the rest.
    pub async fn reserve(&self, bytes: usize, deadline: Instant) -> Result<Room> {
        if bytes <= SMALL_REPLY_BYTES_MAX {
            return Ok(Room(None));
        }
        let wait = deadline.saturating_duration_since(Instant::now()) / 2;
        match self.0.take_within(bytes.min(ROOM_BYTES_MAX), wait).await {
            Some(permit) => Ok(Room(Some(permit))),
            None => Err(Code::Overloaded.because("too many large replies are in progress")),
        }
    }
}

/// Room for one reply, which is given back when this is dropped. A small reply needs no permit.
pub struct Room(Option<Permit>);

impl Room {
    pub fn holding<T>(self, value: T) -> Budgeted<T> {
        Budgeted { value, room: self }
    }
}

/// An operation's result, and the room for the reply that is made of it.
pub struct Budgeted<T> {
    value: T,
    room: Room,
}

impl<T: Send + 'static> Budgeted<T> {
    /// For a reply that is too small to need room.
    pub fn small(value: T) -> Self {
        Room(None).holding(value)
    }

    /// Replies with the JSON that `render` writes. [`to_json`] is the usual way to write it.
    pub async fn json(self, render: impl FnOnce(T) -> Vec<u8> + Send + 'static) -> Response {
        json_reply(self.render(render).await)
    }

    /// The bytes keep their room in the budget until the last of them has been sent.
    pub async fn render(self, render: impl FnOnce(T) -> Vec<u8> + Send + 'static) -> Bytes {
        let Self { value, room: Room(permit) } = self;
        let Some(mut permit) = permit else { return render(value).into() };
        in_background(move || {
            let text = render(value);
            // The true size is known now, so the rest of the room is given back.
            drop(permit.split(permit.num_permits().saturating_sub(text.len())));
            Bytes::from_owner(BudgetedText { text, _permit: permit })
        })
        .await
    }
}

struct BudgetedText {
    text: Vec<u8>,
    _permit: Permit,
}

impl AsRef<[u8]> for BudgetedText {
    fn as_ref(&self) -> &[u8] {
        &self.text
    }
}

pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("replies are plain data")
}

/// A reply with JSON that is rendered already.
pub fn json_reply(text: Bytes) -> Response {
    let mut response = Response::new(Body::from(text));
    response.headers_mut().reserve(HEADERS_EXPECTED);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// The work runs to its end even if its caller leaves, so it is the work that holds the permit.
pub async fn in_background<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static RENDERERS: LazyLock<Budget> = LazyLock::new(|| Budget::new(RENDERERS_MAX));
    let permit = RENDERERS.take(1).await;
    let rendering = spawn_blocking(move || {
        let _permit = permit;
        work()
    });
    rendering.await.expect("rendering does not panic")
}
