//! A server's life, from the first contact with Redis to the end of the drain.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::net::TcpListener;
use tokio::time::{Instant, timeout};

use super::background::{self, Eviction};
use super::connections::{ConnectionLimits, Connections};
use super::reload::{self, ConfigFile, EnvoyDirectory, Reloadable};
use super::startup;
use crate::config::Source;
use crate::config::envoy::Listing;
use crate::config::rules::Config;
use crate::domain::lineage::LayoutFiles;
use crate::grpc::GrpcRouter;
use crate::http::{Origins, Router, Settings};
use crate::redis::start_probing;
use crate::service::{Rules, Service, ServiceSettings};
use crate::store::Store;

/// How long a first contact with Redis may keep callers waiting, to spare them a 503.
const FIRST_CONTACT_WAIT: Duration = Duration::from_millis(500);
/// How long the drain goes on beyond the last request's deadline, for slow readers of replies.
const DRAIN_GRACE: Duration = Duration::from_secs(2);

pub struct ServerOptions {
    pub layouts: Vec<LayoutFiles>,
    pub config: Config,
    /// The file that `config` came from, and what it said.
    pub config_file: Option<(ConfigFile, Source)>,
    pub envoy: Option<(EnvoyDirectory, Listing)>,
    pub allow_eviction: bool,
    pub settings: Settings,
    pub origins: Origins,
    pub limits: ConnectionLimits,
}

pub struct Listeners {
    pub http: TcpListener,
    pub grpc: Option<TcpListener>,
}

/// Serves until `shutdown`, or until Redis turns out to be unfit for these files and flags.
pub async fn run(
    listeners: Listeners,
    store: Store,
    metrics: PrometheusHandle,
    options: ServerOptions,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let ServerOptions {
        layouts,
        config,
        config_file,
        envoy,
        allow_eviction,
        settings,
        origins,
        limits,
    } = options;
    let store = Arc::new(store);
    let service = Arc::new(new_service(Arc::clone(&store), config, settings));
    if let Some((directory, listing)) = &envoy {
        directory.apply(&service, listing)?;
    }
    reload::start(&service, config_file)?;
    reload::start(&service, envoy)?;
    start_probing(Arc::clone(&store.redis), settings.timeout)?;
    tokio::spawn(background::sweep_metrics(metrics.clone()));

    // If Redis is slow or down, the start-up goes on while requests are served. It is fused, so it
    // stays pending once it has finished.
    let eviction = if allow_eviction { Eviction::Accepted } else { Eviction::Refused };
    let mut starting = pin!(startup::connect(Arc::clone(&store), &layouts, eviction).fuse());
    if let Ok(started) = timeout(FIRST_CONTACT_WAIT, &mut starting).await {
        started?;
    }
    let startup_failure = async {
        starting.await?;
        pending().await
    };

    let grpc_address = listeners.grpc.as_ref().map(TcpListener::local_addr).transpose()?;
    tracing::info!(address = %listeners.http.local_addr()?, grpc_address = grpc_address.map(display), "listening");
    let router = Router::new(Arc::clone(&service), metrics, settings.timeout, origins);
    let connections = Connections::new(limits);
    let serving_grpc = async {
        let Some(listener) = listeners.grpc else { return pending().await };
        connections
            .serve_grpc(listener, GrpcRouter::new(Arc::clone(&service), settings.timeout))
            .await
    };
    let result = tokio::select! {
        () = shutdown => Ok(()),
        failure = startup_failure => failure,
        never = connections.serve_http(listeners.http, router) => match never {},
        never = serving_grpc => match never {},
    };

    tracing::info!("draining");
    service.begin_draining();
    // A body has a whole timeout to arrive, and the work has its own from then on.
    let longest_request = settings.timeout + settings.timeout.max(settings.query_timeout);
    let _ = timeout(longest_request + DRAIN_GRACE, connections.drain()).await;
    let notes_deadline = Instant::now() + settings.timeout.min(DRAIN_GRACE);
    tokio::join!(store.rankings.flush_before_exit(), store.limits.flush(notes_deadline));
    result
}

fn new_service(store: Arc<Store>, config: Config, settings: Settings) -> Service {
    let rules = Rules::new(config.policies, config.tokens, config.audiences);
    let Settings { query_timeout, idempotency_seconds, .. } = settings;
    Service::new(store, rules, ServiceSettings { query_timeout, idempotency_seconds })
}
