//! Accepts HTTP and gRPC connections, within bounds.
//!
//! `axum::serve` is not used, because it has no timeout for a request's headers and no cap on connections.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::time::sleep;
use tower::ServiceExt;

use super::router::HttpService;
use super::socket::Socket;
use crate::budget::{Budget, Permit};

/// Room for the cookies that a proxy passes to the gate. It also caps each connection's buffer.
const HEADER_BYTES_MAX: usize = 64 << 10;
/// Envoy opens another connection when it has this many calls under way on one.
const CALLS_PER_CONNECTION_MAX: u32 = 1_024;
/// Accepting fails at once while the process is out of files, so the loop must not spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub struct ConnectionLimits {
    pub connections: usize,
    /// How long a request's headers may take, and how long a connection may stay idle or leave a
    /// reply unread.
    pub header_timeout: Duration,
}

pub struct Connections {
    http: http1::Builder,
    grpc: http2::Builder<TokioExecutor>,
    header_timeout: Duration,
    /// How many connections may be open.
    budget: Budget,
    open: GracefulShutdown,
}

impl Connections {
    pub fn new(limits: ConnectionLimits) -> Self {
        raise_file_limit();

        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new());
        http.header_read_timeout(limits.header_timeout);
        http.max_buf_size(HEADER_BYTES_MAX);
        // A request runs to its end even if its caller leaves, so a write is never dropped between
        // its steps, and what it lost at a cap is always counted.
        http.half_close(true);
        // Replies are small: copying one beside its headers is cheaper than a vectored write.
        http.writev(false);

        // Envoy keeps a connection for as long as it runs, so an idle one is pinged and not closed.
        let mut grpc = http2::Builder::new(TokioExecutor::new());
        grpc.timer(TokioTimer::new());
        grpc.keep_alive_interval(limits.header_timeout).keep_alive_timeout(limits.header_timeout);
        grpc.max_concurrent_streams(CALLS_PER_CONNECTION_MAX);
        grpc.auto_date_header(false);
        // Envoy cancels each call that outlasts its timeout, and in a stall that is all of them.
        grpc.max_pending_accept_reset_streams(CALLS_PER_CONNECTION_MAX as usize);

        Self {
            http,
            grpc,
            header_timeout: limits.header_timeout,
            budget: Budget::new(limits.connections),
            open: GracefulShutdown::new(),
        }
    }

    pub async fn serve_http(&self, listener: TcpListener, service: impl HttpService) -> Infallible {
        loop {
            let (socket, permit) = self.accept(&listener).await;
            let connection = self.open.watch(self.http.serve_connection(socket, service.clone()));
            tokio::spawn(async move {
                let _ = connection.await;
                drop(permit);
            });
        }
    }

    pub async fn serve_grpc(&self, listener: TcpListener, router: Router) -> Infallible {
        loop {
            let (socket, permit) = self.accept(&listener).await;
            let is_used = Arc::new(AtomicBool::new(false));
            let unused = until_left_unused(Arc::clone(&is_used), self.header_timeout);
            let router = router.clone();
            let service = service_fn(move |request| {
                is_used.store(true, Relaxed);
                router.clone().oneshot(request)
            });
            let connection = self.open.watch(self.grpc.serve_connection(socket, service));
            tokio::spawn(async move {
                tokio::select! {
                    _ = connection => {}
                    () = unused => {}
                }
                drop(permit);
            });
        }
    }

    /// Callers beyond the cap wait: the first here, and the rest in the listener's backlog. Taking
    /// the permit first would let an idle listener keep it from the other.
    async fn accept(&self, listener: &TcpListener) -> (TokioIo<Socket>, Permit) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let permit = self.budget.take(1).await;
                    let socket = Socket::new(stream, self.header_timeout);
                    return (TokioIo::new(socket), permit);
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    /// Closes idle connections, and waits for the others to finish their requests.
    pub async fn drain(self) {
        self.open.shutdown().await;
    }
}

/// Pings begin only after the handshake, so a caller who never speaks needs a timeout of its own.
async fn until_left_unused(is_used: Arc<AtomicBool>, timeout: Duration) {
    sleep(timeout).await;
    if is_used.load(Relaxed) {
        pending().await
    }
}

/// The common soft limit of 1,024 files would otherwise be the real cap on connections. The server
/// works without the change, so a failure is ignored.
fn raise_file_limit() {
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
}
