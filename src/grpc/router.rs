//! What happens to every call: a token, a bounded message, a deadline, and metrics.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{BoxFuture, FutureExt, NeverError};
use http_body_util::Full;
use hyper::body::Incoming;
use tokio::time::Instant;
use tonic::server::{Grpc, UnaryService};
use tonic::{Request, Status};
use tonic_health::pb::health_server::HealthServer;
use tonic_prost::ProstCodec;

use super::convert;
use super::health::Readiness;
use super::messages::{OVER_LIMIT, RateLimitRequest, RateLimitResponse};
use crate::domain::access::Scope;
use crate::domain::bounds::BODY_BYTES_MAX;
use crate::inbound::{body, token};
use crate::service::{Caller, Requirement, Service, deadline_after};
use crate::telemetry::RouteMeters;

const SHOULD_RATE_LIMIT: &str = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";
/// A health check holds only a service's name, and needs no token.
const HEALTH_BYTES_MAX: usize = 1 << 10;

static METERS: RouteMeters = RouteMeters::new("envoy_grpc");

type Response = http::Response<tonic::body::Body>;
type WholeRequest = http::Request<Full<Bytes>>;

#[derive(Clone)]
pub struct GrpcRouter {
    /// It lives as long as the process, so that a call need not count references to it.
    app: &'static App,
}

struct App {
    service: Arc<Service>,
    health: HealthServer<Readiness>,
    timeout: Duration,
}

/// Whether a call was over a limit, for the metrics.
#[derive(Clone)]
struct OverLimit;

impl GrpcRouter {
    pub fn new(service: Arc<Service>, timeout: Duration) -> Self {
        let health = HealthServer::new(Readiness(Arc::clone(&service)))
            .max_decoding_message_size(HEALTH_BYTES_MAX);
        Self { app: Box::leak(Box::new(App { service, health, timeout })) }
    }
}

impl hyper::service::Service<http::Request<Incoming>> for GrpcRouter {
    type Response = Response;
    type Error = Infallible;
    type Future = NeverError<BoxFuture<'static, Response>>;

    fn call(&self, request: http::Request<Incoming>) -> Self::Future {
        let answer = match request.uri().path() {
            SHOULD_RATE_LIMIT => self.app.should_rate_limit(request).boxed(),
            _ => self.app.check_health(request).boxed(),
        };
        answer.never_error()
    }
}

impl App {
    async fn should_rate_limit(&'static self, request: http::Request<Incoming>) -> Response {
        let start = Instant::now();
        let response = self.decide(request).await.unwrap_or_else(Status::into_http);
        let status = match response.extensions().get::<Status>() {
            Some(failure) => convert::http_status(failure.code()),
            None if response.extensions().get::<OverLimit>().is_some() => 429,
            None => 200,
        };
        METERS.record(status, start.elapsed());
        response
    }

    async fn decide(&'static self, request: http::Request<Incoming>) -> Result<Response, Status> {
        let secret = token::in_either_header(request.headers());
        let caller = self
            .service
            .authenticate(secret, Requirement::Scope(Scope::Limit))
            .map_err(convert::failure)?;
        let request = self.receive(request).await?;
        let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(BODY_BYTES_MAX);
        Ok(grpc.unary(Decider { app: self, caller: Some(caller) }, request).await)
    }

    /// Any method that it does not know is `Unimplemented`.
    async fn check_health(&self, request: http::Request<Incoming>) -> Response {
        let request = match self.receive(request).await {
            Ok(request) => request,
            Err(failure) => return failure.into_http(),
        };
        let Ok(response) = tonic::codegen::Service::call(&mut self.health.clone(), request).await;
        response
    }

    /// Waits for the whole message, within the same bounds as an HTTP body.
    async fn receive(&self, request: http::Request<Incoming>) -> Result<WholeRequest, Status> {
        let (head, incoming) = request.into_parts();
        let deadline = deadline_after(Instant::now(), self.timeout);
        let message = body::receive(incoming, deadline).await.map_err(convert::body_failure)?;
        Ok(http::Request::from_parts(head, Full::new(Bytes::from_owner(message))))
    }
}

/// Answers one call.
struct Decider {
    app: &'static App,
    caller: Option<Caller>,
}

impl UnaryService<RateLimitRequest> for Decider {
    type Response = RateLimitResponse;
    type Future = BoxFuture<'static, Result<tonic::Response<RateLimitResponse>, Status>>;

    fn call(&mut self, request: Request<RateLimitRequest>) -> Self::Future {
        let caller = self.caller.take().expect("a unary call has one message");
        let message = request.into_inner();
        let has_steps = message.descriptors.len() > 1;
        let answer = answer(self.app, caller, message);
        if !has_steps {
            return answer.boxed();
        }
        // Envoy cancels a call that takes too long, which must not stop a charge between its steps.
        tokio::spawn(answer)
            .map(|ended| ended.unwrap_or_else(|_| Err(Status::unknown("the service is stopping"))))
            .boxed()
    }
}

/// The caller's own `grpc-timeout` is not used, or it could make a healthy Redis seem to time out.
async fn answer(
    app: &App,
    caller: Caller,
    message: RateLimitRequest,
) -> Result<tonic::Response<RateLimitResponse>, Status> {
    let deadline = deadline_after(Instant::now(), app.timeout);
    let request = convert::request(message).map_err(convert::failure)?;
    let answer =
        app.service.envoy.decide(&caller, request, deadline).await.map_err(convert::failure)?;
    let mut response = tonic::Response::new(convert::response(answer));
    if response.get_ref().overall_code == OVER_LIMIT {
        response.extensions_mut().insert(OverLimit);
    }
    Ok(response)
}
