//! The HTTP interface. A handler parses, calls the store once, and renders.

mod audiences;
mod auth;
mod body;
mod docs;
mod exchange;
mod layout_routes;
mod limits;
mod masks;
pub mod openapi;
mod operations;
mod problem;
mod records;
mod rules;
mod wire;

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::Router;
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::sync::Semaphore;

use self::auth::Need;
use self::exchange::Route;
use self::problem::Code;
pub use self::rules::Rules;
use crate::store::Store;

/// What every handler shares. It lives as long as the process.
pub struct App {
    pub store: Store,
    pub rules: ArcSwap<Rules>,
    pub metrics: PrometheusHandle,
    pub draining: AtomicBool,
    settings: Settings,
    /// A permit for each byte of request bodies held at once.
    body_budget: Semaphore,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub timeout: Duration,
    /// For audience queries, instead of `timeout`.
    pub query_timeout: Duration,
    pub idempotency_seconds: u32,
}

impl App {
    pub fn new(
        store: Store,
        rules: Rules,
        metrics: PrometheusHandle,
        settings: Settings,
    ) -> &'static Self {
        Box::leak(Box::new(Self {
            store,
            rules: ArcSwap::from_pointee(rules),
            metrics,
            draining: AtomicBool::new(false),
            settings,
            body_budget: Semaphore::new(body::BUDGET_BYTES),
        }))
    }
}

/// For a request that no handler takes. It still needs a token, so that strangers learn no names.
static UNMATCHED: Route = Route::new("unmatched", Need::AnyToken);

pub fn router(app: &'static App) -> Router {
    let wrong_method = UNMATCHED.to(async |request| {
        Err(Code::MethodNotAllowed.because(format!("this path does not take {}", request.method())))
    });
    Router::new()
        .merge(operations::routes())
        .merge(docs::routes())
        .merge(limits::routes())
        .merge(audiences::routes())
        .method_not_allowed_fallback(wrong_method)
        // Layouts come and go while serving, and axum cannot route on `{field}:incr`.
        .fallback(layout_routes::dispatch)
        .with_state(app)
}
