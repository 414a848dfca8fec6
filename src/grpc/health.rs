//! `grpc.health.v1`, which says what `/readyz` says.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::time::sleep;
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_server::Health;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

use crate::service::Service;

/// The whole server, the name that envoyproxy/ratelimit answers to, and the service's own.
const NAMES: [&str; 3] = ["", "ratelimit", "envoy.service.ratelimit.v3.RateLimitService"];
const WATCH_POLL: Duration = Duration::from_millis(100);

pub struct Readiness(pub Arc<Service>);

fn status_of(service: &Service, name: &str) -> ServingStatus {
    if !NAMES.contains(&name) {
        ServingStatus::ServiceUnknown
    } else if service.check_ready().is_ok() {
        ServingStatus::Serving
    } else {
        ServingStatus::NotServing
    }
}

/// Waits for a status other than `last`. A drain ends the wait, since it waits for every stream.
async fn next_status(
    service: &Service,
    name: &str,
    last: Option<ServingStatus>,
) -> Option<ServingStatus> {
    loop {
        let is_draining = service.is_draining();
        let status = status_of(service, name);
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
        let changes = stream::unfold(start, async |(service, name, last)| {
            let status = next_status(&service, &name, last).await?;
            Some((Ok(HealthCheckResponse { status: status.into() }), (service, name, Some(status))))
        });
        Ok(Response::new(changes.boxed()))
    }
}
