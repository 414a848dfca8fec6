//! Runs around the router, for every request: metrics, logs and the headers of every reply.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::header::{ALLOW, CACHE_CONTROL};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::Response;
use bytes::Bytes;
use futures_util::TryFutureExt;
use hyper::body::{Frame, Incoming, SizeHint};
use metrics::{Counter, Histogram, counter, histogram};
use tokio::time::Instant;
use tower::util::MapResponseLayer;
use tracing::{Instrument, Span};
use utoipa_axum::router::{UtoipaMethodRouter, UtoipaMethodRouterExt};

use super::body::Upload;
use super::caller::Guard;
use super::request_log::RequestLog;

/// hyper copies all that it is given into the connection's buffer, and that buffer never shrinks.
/// Given a large reply whole, every connection would keep a copy of its own.
const FRAME_BYTES_MAX: usize = 32 << 10;

/// An extension for a reply that was held back because its request asked for that, and so is not slow.
#[derive(Clone, Copy, Default)]
pub struct Waited(pub Duration);

static UNMATCHED: RouteMeters = RouteMeters::new("unmatched");

/// An extension for a reply that is part of the binary. No other reply may be cached.
#[derive(Clone)]
pub struct Cacheable;

/// Has `router` answer one request. Its body has `body_timeout` to arrive.
pub fn around_router<F>(
    request: Request<Incoming>,
    guard: Arc<Guard>,
    body_timeout: Duration,
    router: &dyn Fn(Request) -> F,
) -> impl Future<Output = Result<Response, Infallible>> + use<F>
where
    F: Future<Output = Result<Response, Infallible>>,
{
    let start = Instant::now();
    let span = request_span(request.method());
    tracing::debug!(parent: &span, "request received");

    let upload = (!request.body().is_end_stream()).then(|| Arc::new(Upload::new(body_timeout)));
    let mut request = request.map(|body| match &upload {
        Some(upload) => upload.drained_on_drop(body),
        None => Body::empty(),
    });
    let log = RequestLog::new(Arc::clone(&guard), request.headers());
    request.extensions_mut().insert(guard);
    if let Some(upload) = &upload {
        request.extensions_mut().insert(Arc::clone(upload));
    }

    router(request)
        .map_ok(move |response| {
            drop(upload);
            finish(response, log, start)
        })
        .instrument(span)
}

fn finish(mut response: Response, log: RequestLog, start: Instant) -> Response {
    if response.extensions().get::<Cacheable>().is_none() {
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }
    // axum adds `Allow` even to a 401, where it would tell a stranger which layouts exist.
    if response.status() != StatusCode::METHOD_NOT_ALLOWED {
        response.headers_mut().remove(ALLOW);
    }

    let meters = response.extensions_mut().remove::<Arc<RouteMeters>>();
    let meters = meters.as_deref().unwrap_or(&UNMATCHED);
    let Waited(waited) = response.extensions_mut().remove().unwrap_or_default();
    let (status, elapsed) = (response.status().as_u16(), start.elapsed().saturating_sub(waited));
    meters.record(status, elapsed);
    tracing::debug!(route = meters.route, status, ?elapsed, "request answered");
    log.finish(&mut response, meters.route, status, elapsed);
    response.map(in_short_frames)
}

/// The span leaves out the path, because ids may be secrets. Its fields are evaluated only when
/// debug logs are on, so the shared counter costs nothing otherwise.
fn request_span(method: &Method) -> Span {
    static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);
    tracing::debug_span!("request", number = NEXT_NUMBER.fetch_add(1, Relaxed), %method)
}

/// A layer that gives a route its `route` label in metrics and logs. Dashboards depend on the labels.
pub fn route_label(route: &'static str) -> MapResponseLayer<impl Fn(Response) -> Response + Clone> {
    let meters = Arc::new(RouteMeters::new(route));
    MapResponseLayer::new(move |mut response: Response| {
        response.extensions_mut().insert(Arc::clone(&meters));
        response
    })
}

pub trait Labelled {
    /// Applies [`route_label`].
    fn labelled(self, route: &'static str) -> Self;
}

impl<S: Clone + Send + Sync + 'static> Labelled for UtoipaMethodRouter<S> {
    fn labelled(self, route: &'static str) -> Self {
        self.map(|methods| methods.route_layer(route_label(route)))
    }
}

/// The series of one route. They appear with its first request.
pub struct RouteMeters {
    pub route: &'static str,
    handles: OnceLock<RouteHandles>,
}

/// Looking a series up costs more than counting, so the common ones are kept at hand.
struct RouteHandles {
    duration: Histogram,
    by_status: [(u16, Counter); 4],
}

impl RouteMeters {
    pub const fn new(route: &'static str) -> Self {
        Self { route, handles: OnceLock::new() }
    }

    pub fn record(&self, status: u16, elapsed: Duration) {
        let handles = self.handles.get_or_init(|| RouteHandles {
            duration: histogram!(
                description: "Time from a request's headers to its reply",
                "tallybit_http_request_duration_seconds",
                "route" => self.route,
            ),
            by_status: [200, 429, 503, 504].map(|status| (status, self.requests(status))),
        });
        handles.duration.record(elapsed);
        match handles.by_status.iter().find(|(common, _)| *common == status) {
            Some((_, requests)) => requests.increment(1),
            None => self.requests(status).increment(1),
        }
    }

    fn requests(&self, status: u16) -> Counter {
        counter!(
            description: "Requests answered",
            "tallybit_http_requests_total",
            "route" => self.route,
            "status" => status.to_string(),
        )
    }
}

fn in_short_frames(body: Body) -> Body {
    if body.size_hint().lower() <= FRAME_BYTES_MAX as u64 {
        return body;
    }
    Body::new(ShortFrames { body, unsent: Bytes::new() })
}

/// Hands a body of known length to the connection a part at a time.
struct ShortFrames {
    body: Body,
    unsent: Bytes,
}

impl HttpBody for ShortFrames {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        if self.unsent.is_empty() {
            let Some(frame) = ready!(Pin::new(&mut self.body).poll_frame(cx)?) else {
                return Poll::Ready(None);
            };
            self.unsent = frame.into_data().unwrap_or_default();
        }
        let length = self.unsent.len().min(FRAME_BYTES_MAX);
        Poll::Ready(Some(Ok(Frame::data(self.unsent.split_to(length)))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.body.size_hint().lower() + self.unsent.len() as u64)
    }
}
