//! Liveness, readiness and metrics.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use http::HeaderValue;
use metrics_exporter_prometheus::PrometheusHandle;
use serde::Serialize;
use utoipa::ToSchema;

use crate::domain::bounds::SMALL_REPLY_BYTES_MAX;
use crate::http::problem::Reply;
use crate::http::render::within_budget;
use crate::http::request::Request;
use crate::http::response::{content, json};
use crate::http::route_doc::RouteDoc;
use crate::telemetry;

const METRICS_MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Serialize, ToSchema)]
#[schema(as = Health)]
struct HealthReply {
    status: &'static str,
}

pub fn liveness_doc() -> RouteDoc {
    RouteDoc::new("health", "Whether the process answers")
        .description("Never touches Redis.")
        .reply::<HealthReply>("It does")
}

pub async fn liveness(_: Request) -> Reply {
    Ok(json(&HealthReply { status: "ok" }))
}

pub fn readiness_doc() -> RouteDoc {
    RouteDoc::new("readiness", "Whether to send traffic here")
        .description(
            "200 from the first reading of the layouts until the drain begins. A later Redis \
             outage does not\nchange it: with every instance removed, no policy could fail open.",
        )
        .reply::<HealthReply>("Yes")
}

pub async fn readiness(request: Request) -> Reply {
    request.service().check_ready()?;
    Ok(json(&HealthReply { status: "ready" }))
}

pub fn metrics_doc() -> RouteDoc {
    RouteDoc::new("metrics", "Metrics for Prometheus").text_reply("The text format")
}

pub async fn metrics(request: Request) -> Reply {
    // The last rendering is the best guess at the size of the next. Nothing is known of the first,
    // so it counts as large.
    static LAST_BYTES: AtomicUsize = AtomicUsize::new(SMALL_REPLY_BYTES_MAX + 1);

    let app = request.app;
    let reservation = app.report_budget.reserve(LAST_BYTES.load(Relaxed), request.deadline).await?;
    app.service.refresh_gauges();
    let render = |recorder: &PrometheusHandle| {
        let mut text = recorder.render();
        telemetry::render_policies(&mut text);
        telemetry::render_envoy_rules(&mut text);
        LAST_BYTES.store(text.len(), Relaxed);
        content(HeaderValue::from_static(METRICS_MEDIA_TYPE), text)
    };
    Ok(within_budget(reservation.holding(&app.metrics), render).await)
}
