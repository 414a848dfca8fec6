//! `ShouldRateLimit`, over gRPC. It has the tokens, bounds and metrics that an HTTP route has.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::post;
use futures_util::FutureExt;
use tokio::time::Instant;
use tonic::Status;
use tonic::server::Grpc;
use tonic_prost::ProstCodec;
use tower::service_fn;

use super::messages::{self, OVER_LIMIT, RateLimitRequest, RateLimitResponse};
use super::service::EnvoyService;
use crate::bounds::BODY_BYTES_MAX;
use crate::http::{
    Caller, Code, Credential, Failure, Guard, Problem, RequestLog, Result, RouteMeters, Upload,
    scope,
};

const SHOULD_RATE_LIMIT: &str = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";
/// A flag and a length come before each message.
const PREFIX_BYTES: usize = 5;

static METERS: RouteMeters = RouteMeters::new("envoy_grpc");

pub struct GrpcState {
    pub envoy: Arc<EnvoyService>,
    pub guard: Arc<Guard>,
    /// Whether a call may go without a token. One that has a token is held to it either way.
    pub allow_anonymous: bool,
    /// How long a call's message may take to arrive.
    pub timeout: Duration,
}

/// Marks the reply to a call that was over a limit, for the metrics.
#[derive(Clone)]
struct OverLimit;

pub fn routes() -> Router<Arc<GrpcState>> {
    // Any version of the protocol is routed here, so that a call of another is logged and counted.
    Router::new().route("/{service}/ShouldRateLimit", post(should_rate_limit))
}

async fn should_rate_limit(
    State(state): State<Arc<GrpcState>>,
    request: Request,
) -> Response<tonic::body::Body> {
    let start = Instant::now();
    let log = RequestLog::new(Arc::clone(&state.guard), request.headers());
    let mut response = answer(&state, request).await.unwrap_or_else(Status::into_http);
    let extensions = response.extensions_mut();
    let status = match extensions.remove::<Status>() {
        // By default Envoy lets a request through if its call fails, so every failure is logged.
        Some(failure) => {
            extensions.insert(Failure(failure.message().to_owned()));
            http_status(failure.code())
        }
        None if extensions.get::<OverLimit>().is_some() => 429,
        None => 200,
    };
    let elapsed = start.elapsed();
    METERS.record(status, elapsed);
    log.finish(&mut response, METERS.route, status, elapsed);
    response
}

fn authenticate(state: &GrpcState, headers: &HeaderMap) -> Result<Caller> {
    if !state.guard.has_tokens() || Credential::of(headers).is_some() {
        state.guard.authenticate::<scope::Hit>(headers)
    } else if state.allow_anonymous {
        Ok(Caller::ANONYMOUS)
    } else {
        Err(Problem::unauthenticated(
            "send a token as the metadata x-tallybit-token, or serve with --grpc-allow-anonymous",
        ))
    }
}

async fn answer(
    state: &GrpcState,
    request: Request,
) -> Result<Response<tonic::body::Body>, Status> {
    if request.uri().path() != SHOULD_RATE_LIMIT {
        return Err(Status::unimplemented(
            "only v3 is spoken here: set `transport_api_version: V3`",
        ));
    }
    let caller = authenticate(state, request.headers()).map_err(failure)?;
    let upload = Upload::new(state.timeout);
    let request = whole_message(request, &upload).await?;
    messages::check_counts(request.body().get(PREFIX_BYTES..).unwrap_or_default())
        .map_err(failure)?;
    let method = service_fn(|request: tonic::Request<RateLimitRequest>| {
        decide(Arc::clone(&state.envoy), caller.clone(), request.into_inner())
    });
    let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(BODY_BYTES_MAX);
    Ok(grpc.unary(method, request.map(Body::from)).await)
}

/// The caller's own `grpc-timeout` is not used, or it could make a healthy Redis seem to time out.
async fn decide(
    envoy: Arc<EnvoyService>,
    caller: Caller,
    message: RateLimitRequest,
) -> Result<tonic::Response<RateLimitResponse>, Status> {
    let request = messages::request(message).map_err(failure)?;
    let has_steps = request.descriptors.len() > 1;
    let mut deciding = Box::pin(async move { envoy.decide(&caller, request).await });
    // Its first step runs here and frees the request's entries, which would pile up in a queue of tasks.
    let answer = match deciding.as_mut().now_or_never() {
        Some(answer) => answer,
        // Envoy cancels a call that takes too long, which must not stop a charge between its steps.
        None if has_steps => {
            tokio::spawn(deciding).await.map_err(|_| Status::unknown("the service is stopping"))?
        }
        None => deciding.await,
    };

    let mut response = tonic::Response::new(messages::response(answer.map_err(failure)?));
    if response.get_ref().overall_code == OVER_LIMIT {
        response.extensions_mut().insert(OverLimit);
    }
    Ok(response)
}

/// Waits for a call's whole message, within the same bounds as an HTTP body.
pub async fn whole_message(request: Request, upload: &Upload) -> Result<Request<Vec<u8>>, Status> {
    let (parts, body) = request.into_parts();
    let message = upload.receive(body).await.map_err(failure)?;
    Ok(Request::from_parts(parts, message))
}

fn failure(problem: Problem) -> Status {
    let code = match problem.code() {
        Code::Unauthenticated => tonic::Code::Unauthenticated,
        Code::Forbidden => tonic::Code::PermissionDenied,
        Code::NotFound => tonic::Code::NotFound,
        Code::RequestTimeout => tonic::Code::DeadlineExceeded,
        Code::TooLarge => tonic::Code::ResourceExhausted,
        Code::Overloaded | Code::StoreUnavailable => tonic::Code::Unavailable,
        // Clients take `Unavailable` as safe to repeat, and this is not.
        Code::OutcomeUnknown => tonic::Code::Unknown,
        _ => tonic::Code::InvalidArgument,
    };
    Status::new(code, problem.detail())
}

/// The status that the same outcome has over HTTP, so that one set of metrics and alerts covers both.
fn http_status(code: tonic::Code) -> u16 {
    match code {
        tonic::Code::Unauthenticated => 401,
        tonic::Code::PermissionDenied => 403,
        tonic::Code::DeadlineExceeded => 408,
        tonic::Code::ResourceExhausted => 413,
        tonic::Code::Unavailable => 503,
        tonic::Code::Unknown => 504,
        _ => 400,
    }
}
