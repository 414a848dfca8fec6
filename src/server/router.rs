//! Merges the features' routes into one service for HTTP, and one for gRPC.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::{Method, Uri};
use axum::middleware::from_extractor;
use axum::response::Response;
use axum::{Extension, Router};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use percent_encoding::percent_decode_str;
use tower::Service as _;

use super::app::App;
use super::{docs, grpc_health, health, own_token};
use crate::audiences;
use crate::envoy;
use crate::envoy::grpc::GrpcState;
use crate::http::{Authorized, Code, Problem, around_router, console, no_route, scope};
use crate::layouts;
use crate::limits;
use crate::records;
use crate::records::routes::paths::resolve_layout;

/// A service that can answer the requests of a connection.
pub trait HttpService:
    Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send>
    + Clone
    + Send
    + 'static
{
}

impl<S> HttpService for S where
    S: Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send>
        + Clone
        + Send
        + 'static
{
}

pub fn http(app: &Arc<App>) -> impl HttpService + use<> {
    let (router, app) = (routes(app), Arc::clone(app));
    service_fn(move |request| {
        around_router(request, Arc::clone(&app.guard), app.timeouts.request, &|mut request| {
            decode_fixed_verb(&mut request);
            resolve_layout(&app.registry, &mut request);
            router.clone().call(request)
        })
    })
}

fn routes(app: &Arc<App>) -> Router {
    let pages = docs::routes(Arc::clone(&app.registry))
        .merge(console::routes())
        .route_layer(from_extractor::<Authorized<scope::Anyone>>());
    let mut api = Router::new()
        .merge(records::routes::record_routes().with_state(Arc::clone(&app.records)))
        .merge(records::routes::mask_routes().with_state(Arc::clone(&app.records)))
        .merge(records::routes::routes().with_state(Arc::clone(&app.records)))
        .merge(limits::routes::routes().with_state(Arc::clone(&app.limits)))
        .merge(envoy::json::routes().with_state(Arc::clone(&app.envoy)))
        .merge(audiences::routes::routes().with_state(Arc::clone(&app.audiences)))
        .merge(layouts::routes::routes().with_state(Arc::clone(&app.layouts)))
        .merge(health::routes().with_state(Arc::clone(app)))
        .merge(own_token::routes())
        .merge(pages)
        .method_not_allowed_fallback(wrong_method)
        .fallback(not_found);
    if let Some(cors) = app.guard.origins.cors() {
        api = api.layer(cors);
    }
    // A preflight that reaches the gate is meant for the service behind the proxy, so CORS skips it.
    let gate = limits::routes::gate::routes().with_state(Arc::clone(&app.limits));
    // This turns each handler into a service now, and not for each request.
    api.merge(gate).with_state(())
}

async fn wrong_method(_: Authorized<scope::AnyToken>, method: Method) -> Problem {
    Code::MethodNotAllowed.because(format!("this path does not take {method}"))
}

/// `cause` is there if the path has the shape of a layout's, and that layout was not found.
async fn not_found(_: Authorized<scope::AnyToken>, cause: Option<Extension<Problem>>) -> Problem {
    cause.map_or_else(no_route, |Extension(cause)| cause)
}

/// Some clients encode the colon of a path such as `/audiences:count`, and axum compares paths as they
/// are sent.
fn decode_fixed_verb(request: &mut Request) {
    let uri = request.uri();
    if !uri.path().contains('%') {
        return;
    }
    let segment = percent_decode_str(uri.path().get(1..).unwrap_or_default()).decode_utf8_lossy();
    if segment.contains(':') && segment.chars().all(|c| c == ':' || c.is_ascii_alphabetic()) {
        let decoded = format!("/{segment}?{}", uri.query().unwrap_or_default());
        *request.uri_mut() = Uri::try_from(decoded).expect("the query is of a valid URI");
    }
}

/// With `allow_anonymous`, a call needs no token.
pub fn grpc(app: &Arc<App>, allow_anonymous: bool) -> Router {
    let state = GrpcState {
        envoy: Arc::clone(&app.envoy),
        guard: Arc::clone(&app.guard),
        allow_anonymous,
        timeout: app.timeouts.request,
    };
    envoy::grpc::routes()
        .with_state(Arc::new(state))
        .fallback(grpc_health::answer)
        .with_state(Arc::clone(app))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::time::Duration;

    use metrics_exporter_prometheus::PrometheusBuilder;

    use super::*;
    use crate::clock::Clock;
    use crate::deadline::Timeouts;
    use crate::http::Origins;
    use crate::layouts::directory;
    use crate::records::routes::paths::public_path;
    use crate::redis::{Context, Credentials, Endpoint, Namespace, Options, Redis};
    use crate::server::app::Settings;

    /// `tests/api/access.rs` lists these too.
    const NOT_IN_THE_DOCUMENT: [&str; 14] = [
        "/",
        "/_/console",
        "/_/console/",
        "/_/console/manual/{*file}",
        "/_/console/{file}",
        "/docs",
        "/docs/",
        "/docs/{file}",
        "/gate/{policy}/",
        "/gate/{policy}/{*rest}",
        "/openapi.json",
        // No built-in layout has a feed, so `tests/changes/feed.rs` tries the tokens on one.
        "/pages/traffic:changes",
        // Nor has any parents, so `tests/votes/parents.rs` does.
        "/pages/{id}/traffic:parents",
        "/users/permissions:changes",
    ];

    /// It is never asked anything, and so never connects.
    fn idle_app() -> Arc<App> {
        let namespace: Namespace = "tb".parse().unwrap();
        let endpoint = Endpoint::parse("redis+unix:///unused", &Credentials::default()).unwrap();
        let options = Options {
            replica_reads: false,
            wait_replicas: 0,
            pending_max: 1,
            patience: Duration::ZERO,
            always_pooled: false,
        };
        let redis = Redis::new(endpoint, options, namespace.scratch());
        let settings = Settings {
            timeouts: Timeouts { request: Duration::ZERO, query: Duration::ZERO },
            idempotency_seconds: 1,
            ranking_candidates: 1,
            origins: Origins { allowed: vec![], allowed_hosts: vec![], relies_on_loopback: true },
        };
        let metrics = PrometheusBuilder::new().build_recorder().handle();
        Arc::new(App::new(&Context { redis, namespace, clock: Clock::new() }, metrics, settings))
    }

    /// `tests/api/access.rs` tries every kind of token on each path of the OpenAPI document. This
    /// shows that the router has no others. axum lists its paths only in its debug output.
    #[tokio::test]
    async fn every_route_is_in_the_openapi_document_or_known_to_be_left_out() {
        let printed = format!("{:?}", routes(&idle_app()));
        let paths = printed.split('"').filter(|text| text.starts_with('/'));
        let public =
            paths.filter(|path| !path.contains("__private__axum")).map(|path| match path {
                _ if path.starts_with("/_record/") => public_path("pages/traffic", path),
                _ if path.starts_with("/_mask/") => public_path("users/permissions", path),
                _ => path.to_owned(),
            });

        let document = docs::document(&directory::built_in().latest());
        let document: serde_json::Value = serde_json::from_str(&document).unwrap();
        let left_out: BTreeSet<_> =
            public.filter(|path| document["paths"].get(path).is_none()).collect();
        assert_eq!(Vec::from_iter(left_out), NOT_IN_THE_DOCUMENT);
    }
}
