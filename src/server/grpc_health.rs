//! `grpc.health.v1`, which says what `/readyz` says.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::time::sleep;
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tower::ServiceExt;

use super::app::App;
use crate::envoy::grpc::whole_message;
use crate::http::Upload;

/// The whole server, the name that envoyproxy/ratelimit answers to, and the service's own.
const NAMES: [&str; 3] = ["", "ratelimit", "envoy.service.ratelimit.v3.RateLimitService"];
const WATCH_POLL: Duration = Duration::from_millis(100);

/// A health check holds only a service's name.
const MESSAGE_BYTES_MAX: usize = 1 << 10;

struct Readiness(Arc<App>);

/// It needs no token. Any method that it does not know is `Unimplemented`.
pub async fn answer(
    State(app): State<Arc<App>>,
    request: axum::extract::Request,
) -> axum::http::Response<tonic::body::Body> {
    let upload = Upload::new(app.timeouts.request);
    let request = match whole_message(request, &upload).await {
        Ok(request) => request.map(Body::from),
        Err(failure) => return failure.into_http(),
    };
    let server = HealthServer::new(Readiness(app)).max_decoding_message_size(MESSAGE_BYTES_MAX);
    let Ok(response) = server.oneshot(request).await;
    response
}

fn status_of(app: &App, name: &str) -> ServingStatus {
    if !NAMES.contains(&name) {
        ServingStatus::ServiceUnknown
    } else if app.check_ready().is_ok() {
        ServingStatus::Serving
    } else {
        ServingStatus::NotServing
    }
}

/// Waits for a status other than `last`. A drain ends the wait, since it waits for every stream.
async fn next_status(app: &App, name: &str, last: Option<ServingStatus>) -> Option<ServingStatus> {
    loop {
        let is_draining = app.is_draining();
        let status = status_of(app, name);
        if Some(status) != last {
            return Some(status);
        } else if is_draining {
            return None;
        }
        sleep(WATCH_POLL).await;
    }
}

#[tonic::async_trait]
impl Health for Readiness {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        match status_of(&self.0, &request.get_ref().service) {
            ServingStatus::ServiceUnknown => Err(Status::not_found("there is no such service")),
            status => Ok(Response::new(HealthCheckResponse { status: status.into() })),
        }
    }

    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let start = (Arc::clone(&self.0), request.into_inner().service, None);
        let changes = stream::unfold(start, async |(app, name, last)| {
            let status = next_status(&app, &name, last).await?;
            Some((Ok(HealthCheckResponse { status: status.into() }), (app, name, Some(status))))
        });
        Ok(Response::new(changes.boxed()))
    }
}
