//! Liveness, readiness and metrics.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use metrics_exporter_prometheus::PrometheusHandle;
use serde::Serialize;
use tokio::time::sleep;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::app::App;
use crate::bounds::SMALL_REPLY_BYTES_MAX;
use crate::http::{Authorized, Labelled, Result, scope};

const METRICS_MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const METRICS_SWEEP: Duration = Duration::from_millis(250);

#[derive(Serialize, ToSchema)]
#[schema(as = Health)]
struct HealthReply {
    status: &'static str,
}

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(health).labelled("healthz"))
        .routes(routes!(readiness).labelled("readyz"))
        .routes(routes!(metrics).labelled("metrics"))
}

/// Whether the process answers
///
/// Never touches Redis.
#[utoipa::path(
    get, path = "/healthz", tag = "operations", security(()),
    responses((status = OK, body = HealthReply, description = "It does")),
)]
async fn health() -> Json<HealthReply> {
    Json(HealthReply { status: "ok" })
}

/// Whether to send traffic here
///
/// 200 from the first reading of the layouts until the drain begins. A later Redis outage does not
/// change it: with every instance removed, no policy could fail open.
#[utoipa::path(
    get, path = "/readyz", tag = "operations", security(()),
    responses((status = OK, body = HealthReply, description = "Yes")),
)]
async fn readiness(State(app): State<Arc<App>>) -> Result<Json<HealthReply>> {
    app.check_ready()?;
    Ok(Json(HealthReply { status: "ready" }))
}

/// Metrics for Prometheus
#[utoipa::path(
    get, path = "/metrics", tag = "operations", security(()),
    responses((status = OK, body = String, description = "The text format")),
)]
async fn metrics(
    _: Authorized<scope::Anyone>,
    State(app): State<Arc<App>>,
) -> Result<impl IntoResponse> {
    // The last rendering is the best guess at the size of the next. Nothing is known of the first,
    // so it counts as large.
    static LAST_BYTES: AtomicUsize = AtomicUsize::new(SMALL_REPLY_BYTES_MAX + 1);

    let room = app.replies.reserve(LAST_BYTES.load(Relaxed), app.timeouts.deadline()).await?;
    // These gauges would be too costly to keep current on every request.
    app.redis.publish_queue();
    app.records.journal.publish_ages();
    let text =
        room.holding(app.metrics.clone()).render(|metrics| metrics.render().into_bytes()).await;
    LAST_BYTES.store(text.len(), Relaxed);
    Ok(([(CONTENT_TYPE, METRICS_MEDIA_TYPE)], text))
}

/// Folds histogram samples into their buckets, which otherwise pile up between scrapes.
pub async fn sweep_metrics(metrics: PrometheusHandle) {
    loop {
        sleep(METRICS_SWEEP).await;
        metrics.run_upkeep();
    }
}
