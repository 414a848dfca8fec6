//! `tallybit serve`

use std::fs::File;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::{Args, value_parser};
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{Builder, Runtime};

use super::private_redis;
use super::private_redis::data_dir::DataDir;
use super::shared::{OpenRedis, Shared};
use super::signals::interruption;
use super::site::Notices;
use crate::deadline::Timeouts;
use crate::envoy::files::{EnvoyFiles, Listing};
use crate::http::{HostName, Origin, Origins};
use crate::redis::Options;
use crate::server::app::Settings;
use crate::server::config::Config;
use crate::server::connections::ConnectionLimits;
use crate::server::reload::{ConfigFile, EnvoyDirectory};
use crate::server::{self, Listeners, ServerOptions};
use crate::telemetry;

/// The default of 128 drops connections when a proxy opens its whole pool at once.
const BACKLOG: u32 = 4_096;
/// How many ready sockets one turn of the event loop takes. With the default of 1,024, all callers
/// are read in one turn and leave in one batch, and the service and Redis then work in turns.
const SOCKETS_PER_TURN: usize = 12;

#[derive(Args)]
pub struct Serve {
    /// The address to serve on
    #[arg(long, default_value = "127.0.0.1:8080", value_name = "HOST:PORT")]
    listen: String,
    /// The address on which to answer Envoy, over gRPC. It needs --envoy-rules
    #[arg(long, value_name = "HOST:PORT")]
    grpc_listen: Option<String>,
    /// Let gRPC calls go without a token, which most control planes cannot send. HTTP keeps its tokens
    #[arg(long)]
    grpc_allow_anonymous: bool,
    /// Store and list only a hash of each of Envoy's descriptors, for values that are secrets
    #[arg(long)]
    envoy_hash_descriptors: bool,
    /// Wait this long for a request's body, and answer within this time of its end
    #[arg(long, default_value_t = 1_000, value_name = "MS", value_parser = value_parser!(u32).range(1..))]
    timeout_ms: u32,
    /// Answer an audience query, or a read across records, within this time instead
    #[arg(long, default_value_t = 10_000, value_name = "MS", value_parser = value_parser!(u32).range(1..))]
    query_timeout_ms: u32,
    /// Close a connection that takes this long to send a request's headers, or is idle or unread as long
    #[arg(long, default_value_t = 10_000, value_name = "MS", value_parser = value_parser!(u32).range(1..))]
    header_timeout_ms: u32,
    /// Remember an idempotency key for this long
    #[arg(long, default_value_t = 3_600, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    idempotency_seconds: u32,
    /// Answer `overloaded` while this many operations of one workload wait for Redis
    #[arg(long, default_value_t = 32_768, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_pending: u32,
    /// Accept no more while this many connections are open
    #[arg(long, default_value_t = 10_000, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_connections: u32,
    /// Threads that serve requests [default: half the cores]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// Let replicas answer record and audience reads, which may then lag
    #[arg(long)]
    replica_reads: bool,
    /// Serve a non-loopback address without any token
    #[arg(long)]
    allow_anonymous: bool,
    /// Let pages of this origin call the service, such as https://app.example. May be repeated
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',')]
    allow_origin: Vec<Origin>,
    /// Without tokens, also answer to this host name, such as tallybit.test. May be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow_host: Vec<HostName>,
    /// Use a Redis that may evict keys, and so zero counters and limits
    #[arg(long)]
    allow_eviction: bool,
}

impl Serve {
    pub fn run(self, shared: &Shared) -> anyhow::Result<()> {
        let options = self.server_options(shared)?;
        let address = resolve("--listen", &self.listen)?;
        let grpc_address =
            self.grpc_listen.as_deref().map(|text| resolve("--grpc-listen", text)).transpose()?;
        ensure!(
            grpc_address.is_none() || options.envoy.is_some(),
            "--grpc-listen needs --envoy-rules DIR"
        );
        ensure!(
            grpc_address.is_some() || !self.grpc_allow_anonymous,
            "--grpc-allow-anonymous needs --grpc-listen HOST:PORT"
        );
        let may_be_reached = !options.config.tokens.is_empty() || self.allow_anonymous;
        if let Some(address) = grpc_address {
            check_exposure(address, shared, may_be_reached || self.grpc_allow_anonymous)?;
        }
        check_exposure(address, shared, may_be_reached)?;
        let _serve_lock = lock_data_dir(shared)?;
        let metrics = telemetry::start_metrics()?;

        self.runtime()?.block_on(async {
            let shutdown = interruption()?;
            let listeners =
                Listeners { http: listen(address)?, grpc: grpc_address.map(listen).transpose()? };
            let OpenRedis { context, private_redis } =
                shared.open(self.redis_options(shared)).await?;
            let served = server::run(listeners, context, metrics, options, shutdown).await;
            let left = private_redis::leave(private_redis).await;
            served.and(left)
        })
    }

    fn server_options(&self, shared: &Shared) -> anyhow::Result<ServerOptions> {
        let source = shared.site.config(Notices::Log)?;
        let envoy = shared.envoy_files(Notices::Log)?;
        Ok(ServerOptions {
            layouts: shared.site.layouts(Notices::Log)?,
            config: Config::parse(&source)?,
            config_file: shared.site.config_path().map(|path| (ConfigFile(path.into()), source)),
            envoy: envoy
                .map(|(files, listing)| self.envoy_directory(files, listing))
                .transpose()?,
            allow_eviction: self.allow_eviction,
            grpc_allow_anonymous: self.grpc_allow_anonymous,
            settings: Settings {
                timeouts: Timeouts {
                    request: milliseconds(self.timeout_ms),
                    query: milliseconds(self.query_timeout_ms),
                },
                idempotency_seconds: self.idempotency_seconds,
                ranking_candidates: shared.ranking_candidates.into(),
                // Any other address needs a token or `--allow-anonymous`.
                origins: Origins {
                    allowed: self.allow_origin.clone(),
                    allowed_hosts: self.allow_host.clone(),
                    relies_on_loopback: !self.allow_anonymous,
                },
            },
            limits: ConnectionLimits {
                connections: self.max_connections as usize,
                header_timeout: milliseconds(self.header_timeout_ms),
            },
        })
    }

    fn redis_options(&self, shared: &Shared) -> Options {
        Options {
            replica_reads: self.replica_reads,
            wait_replicas: shared.wait_replicas,
            pending_max: self.max_pending as usize,
            // Time must be left for the last try, so that it can end in a 503 and not a 504.
            patience: milliseconds(self.timeout_ms) / 4,
            always_pooled: false,
        }
    }

    fn envoy_directory(
        &self,
        files: EnvoyFiles,
        listing: Listing,
    ) -> anyhow::Result<(EnvoyDirectory, Listing)> {
        // A bad file is reported before anything is started.
        files.parse(&listing)?;
        Ok((EnvoyDirectory { files, hash_descriptors: self.envoy_hash_descriptors }, listing))
    }

    fn runtime(&self) -> io::Result<Runtime> {
        let workers = self.workers.map_or_else(default_workers, NonZeroUsize::get);
        let mut builder = match workers {
            1 => Builder::new_current_thread(),
            _ => Builder::new_multi_thread(),
        };
        builder.max_io_events_per_tick(SOCKETS_PER_TURN);
        builder.worker_threads(workers).enable_all().build()
    }
}

/// Beyond loopback, this refuses the two defaults that are safe only on one's own machine.
/// `may_be_reached` says whether the address has tokens, or is meant to be open.
fn check_exposure(
    address: SocketAddr,
    shared: &Shared,
    may_be_reached: bool,
) -> anyhow::Result<()> {
    if address.ip().to_canonical().is_loopback() {
        return Ok(());
    }
    let mut missing = Vec::new();
    if shared.redis.is_none() && shared.data_dir.is_none() {
        missing.push(
            "--redis URL, or --data-dir DIR if this instance is meant to keep counts of its own",
        );
    }
    if !may_be_reached {
        missing.push("a token in the config file, or --allow-anonymous");
    }
    ensure!(
        missing.is_empty(),
        "{address} is not a loopback address, so it needs {}",
        missing.join("; and ")
    );
    Ok(())
}

fn milliseconds(count: u32) -> Duration {
    Duration::from_millis(count.into())
}

fn default_workers() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    (cores / 2).max(1)
}

/// Keeps any other `serve` away from the private Redis, if that is used, while the file is held.
fn lock_data_dir(shared: &Shared) -> anyhow::Result<Option<File>> {
    if shared.redis.is_some() {
        return Ok(None);
    }
    let directory = DataDir::open(shared.data_dir())?;
    directory.lock_for_serving().map(Some)
}

fn resolve(flag: &str, text: &str) -> anyhow::Result<SocketAddr> {
    let mut addresses = text.to_socket_addrs().unwrap_or_default();
    addresses.next().with_context(|| format!("{flag} {text} is not a host and port"))
}

fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    bind(address).with_context(|| format!("cannot listen on {address}"))
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
