//! Joins the features into one service, serves it, and drains it.
//!
//! | File | Job |
//! |---|---|
//! | `app` | Holds every feature's service |
//! | `router` | Merges the features' routes, for HTTP and for gRPC |
//! | `health`, `grpc_health`, `docs`, `own_token` | The routes that are about the server itself |
//! | `config`, `reload` | Read the config file, and read it and Envoy's rules again when they change |
//! | `startup` | Waits for Redis, registers the layouts, and then follows Redis's state |
//! | `connections`, `socket` | Accept connections within bounds, and drop callers who stop reading |

pub mod app;
pub mod config;
pub mod connections;
pub mod docs;
mod grpc_health;
mod health;
mod own_token;
pub mod reload;
mod router;
mod socket;
mod startup;

use std::future::pending;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::net::TcpListener;
use tokio::time::{Instant, timeout};

use self::app::{App, Settings};
use self::config::Config;
use self::connections::{ConnectionLimits, Connections};
use self::reload::{ConfigFile, EnvoyDirectory, Reloadable};
use self::startup::Eviction;
use crate::envoy::files::Listing;
use crate::layouts::directory::LayoutFiles;
use crate::redis::{Context, start_probing};
use crate::source::Source;

/// How long a first contact with Redis may keep callers waiting, to spare them a 503.
const FIRST_CONTACT_WAIT: Duration = Duration::from_millis(500);
/// How long the drain goes on beyond the last request's deadline, for slow readers of replies.
const DRAIN_GRACE: Duration = Duration::from_secs(2);

pub struct ServerOptions {
    pub layouts: LayoutFiles,
    pub config: Config,
    /// The file that `config` came from, and what it said.
    pub config_file: Option<(ConfigFile, Source)>,
    pub envoy: Option<(EnvoyDirectory, Listing)>,
    pub allow_eviction: bool,
    /// Whether a gRPC call may go without a token.
    pub grpc_allow_anonymous: bool,
    pub settings: Settings,
    pub limits: ConnectionLimits,
}

pub struct Listeners {
    pub http: TcpListener,
    pub grpc: Option<TcpListener>,
}

/// Serves until `shutdown`, or until Redis turns out to be unfit for these files and flags.
pub async fn run(
    listeners: Listeners,
    context: Context,
    metrics: PrometheusHandle,
    options: ServerOptions,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let timeouts = options.settings.timeouts;
    let app = Arc::new(App::new(&context, metrics, options.settings));
    app.replace_config(options.config);
    if let Some((directory, listing)) = &options.envoy {
        directory.apply(&app, listing)?;
    }
    reload::start(&app, options.config_file)?;
    reload::start(&app, options.envoy)?;
    start_probing(context.redis, timeouts.request)?;
    tokio::spawn(health::sweep_metrics(app.metrics.clone()));

    // If Redis is slow or down, the start-up goes on while requests are served. It is fused, so it
    // stays pending once it has finished.
    let eviction = if options.allow_eviction { Eviction::Accepted } else { Eviction::Refused };
    let mut starting = pin!(startup::connect(&app, &options.layouts, eviction).fuse());
    if let Ok(started) = timeout(FIRST_CONTACT_WAIT, &mut starting).await {
        started?;
    }
    let startup_failure = async {
        starting.await?;
        pending().await
    };

    let grpc_address = listeners.grpc.as_ref().map(TcpListener::local_addr).transpose()?;
    let address = listeners.http.local_addr()?;
    let console = console_url(address);
    tracing::info!(%address, grpc_address = grpc_address.map(display), %console, "listening");
    let connections = Connections::new(options.limits);
    let serving_grpc = async {
        let Some(listener) = listeners.grpc else { return pending().await };
        connections.serve_grpc(listener, router::grpc(&app, options.grpc_allow_anonymous)).await
    };
    let result = tokio::select! {
        () = shutdown => Ok(()),
        failure = startup_failure => failure,
        never = connections.serve_http(listeners.http, router::http(&app)) => match never {},
        never = serving_grpc => match never {},
    };

    tracing::info!("draining");
    app.begin_draining();
    // A body has a whole timeout to arrive, and the work has its own from then on.
    let longest_request = timeouts.request + timeouts.request.max(timeouts.query);
    let _ = timeout(longest_request + DRAIN_GRACE, connections.drain()).await;
    app.flush(Instant::now() + timeouts.request.min(DRAIN_GRACE)).await;
    result
}

fn console_url(address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        format!("http://localhost:{}/_/console/", address.port())
    } else {
        format!("http://{address}/_/console/")
    }
}
