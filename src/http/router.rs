//! What happens to every request: a route, a deadline, a token check, a bounded body, a handler,
//! and metrics.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, NeverError};
use http::header::{ALLOW, CACHE_CONTROL};
use http::request::Parts;
use http::{HeaderValue, Method};
use hyper::body::Incoming;
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::app::App;
use super::auth::{self, Permission};
use super::document_cache::DocumentCache;
use super::openapi;
use super::origins::Origins;
use super::problem::{Code, Problem, Reply};
use super::request::Request;
use super::response::Response;
use super::routing::dispatch::Destination;
use super::routing::route::Caching;
use crate::inbound::body::{self, ReceivedBody};
use crate::service::{ReplyBudget, Service, deadline_after};

#[derive(Clone)]
pub struct Router {
    app: &'static App,
}

impl Router {
    pub fn new(
        service: Arc<Service>,
        metrics: PrometheusHandle,
        timeout: Duration,
        origins: Origins,
    ) -> Self {
        let app = App {
            service,
            metrics,
            timeout,
            origins,
            report_budget: ReplyBudget::new(),
            openapi: DocumentCache::new(|layouts| openapi::document(layouts)),
        };
        Self { app: Box::leak(Box::new(app)) }
    }
}

impl hyper::service::Service<http::Request<Incoming>> for Router {
    type Response = Response;
    type Error = Infallible;
    type Future = NeverError<BoxFuture<'static, Response>>;

    fn call(&self, request: http::Request<Incoming>) -> Self::Future {
        let app = self.app;
        let start = Instant::now();
        // The head is large, and a future is copied as it is boxed, so the head gets its own box.
        let (head, body) = request.into_parts();
        let head = Box::new(head);
        let destination = Destination::find(&app.service, &head.method, head.uri.path());
        let entry = destination.entry();
        let span = request_span(&head.method, entry.label);

        let answer = async move {
            tracing::debug!("request received");
            let body_deadline = deadline_after(start, app.timeout);
            let allow = destination.allow_header();
            let cors = app.origins.cors(entry.permission, &head.headers);
            let reply = match cors.as_ref().and_then(|cors| cors.answer_preflight(&head)) {
                Some(response) => Ok(response),
                None => handle(app, destination, head, body, body_deadline).await,
            };
            let may_be_cached = reply.is_ok() && entry.caching == Caching::Static;
            let mut response = reply.unwrap_or_else(Problem::into_response);
            if !may_be_cached {
                response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
            }
            if let Some(allow) = allow {
                response.headers_mut().insert(ALLOW, allow);
            }
            if let Some(cors) = cors {
                cors.add_to(response.headers_mut());
            }

            let status = response.status().as_u16();
            let elapsed = start.elapsed();
            entry.meters.record(status, elapsed);
            tracing::debug!(status, ?elapsed, "request answered");
            response
        };
        answer.instrument(span).boxed().never_error()
    }
}

/// The span leaves out the path, because ids may be secrets. Its fields are evaluated only when
/// debug logs are on, so the shared counter costs nothing otherwise.
fn request_span(method: &Method, route: &'static str) -> Span {
    static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);
    tracing::debug_span!("request", number = NEXT_NUMBER.fetch_add(1, Relaxed), %method, route)
}

async fn handle(
    app: &'static App,
    destination: Destination,
    head: Box<Parts>,
    body: Incoming,
    body_deadline: Instant,
) -> Reply {
    let permission = destination.entry().permission;
    let guarded = app.origins.guard(&app.service, permission, &head.headers);
    let caller =
        match guarded.and_then(|()| auth::authenticate(&app.service, permission, &head.headers)) {
            Ok(caller) => caller,
            Err(problem) => {
                body::discard(body, body_deadline);
                return Err(problem);
            }
        };
    let body = if permission == Permission::Proxy {
        body::discard(body, body_deadline);
        ReceivedBody::default()
    } else {
        body::receive(body, body_deadline).await?
    };
    // Redis's time starts only now. Otherwise a caller could send a body late, and so make a healthy
    // Redis seem to time out.
    let deadline = deadline_after(Instant::now(), app.timeout);

    let reply = match destination {
        Destination::Fixed(route) => {
            (route.handler)(Request::new(app, &route.template, caller, deadline, head, body))
        }
        Destination::Layout(route, layout) => {
            let layout = layout.authorize(&caller)?;
            let request = Request::new(app, &route.template, caller, deadline, head, body);
            (route.handler)(request, layout)
        }
        Destination::WrongMethod { .. } => {
            let cause = format!("this path does not take {}", head.method);
            return Err(Code::MethodNotAllowed.because(cause));
        }
        Destination::Unmatched(problem) => return Err(problem),
    };
    reply.await
}
