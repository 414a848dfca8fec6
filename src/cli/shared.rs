//! The flags of all commands, and the way from them to Redis.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use clap::{Args, value_parser};
use tokio::runtime::Builder;

use super::private_redis::data_dir::DataDir;
use super::private_redis::{self, PrivateRedis};
use super::signals::run_with_cleanup;
use super::site::{Notices, Site};
use crate::bounds::RANKING_CANDIDATES_MAX;
use crate::clock::Clock;
use crate::envoy::files::{EnvoyFiles, Listing};
use crate::jobs::steps::deadline;
use crate::jobs::store::Store;
use crate::redis::{Context, Credentials, Endpoint, Namespace, Options, Redis};

/// A job has no caller waiting, so it can sit out a failover or a slot's move.
const JOB_PATIENCE: Duration = Duration::from_secs(20);
/// A job bounds its own steps, so this is set high enough never to turn one away.
const JOB_PENDING_MAX: usize = 1 << 20;

#[derive(Args)]
#[command(next_help_heading = "Shared options")]
pub struct Shared {
    #[command(flatten)]
    pub site: Site,
    /// A directory of envoyproxy/ratelimit's rule files
    #[arg(long, global = true, value_name = "DIR")]
    envoy_rules: Option<PathBuf>,
    /// Let several of those files add to one domain
    #[arg(long, global = true)]
    envoy_merge_domains: bool,
    /// The prefix of every key
    #[arg(long, global = true, default_value = "tb")]
    pub namespace: Namespace,
    /// redis://, rediss://, redis+unix://, redis+cluster:// or redis+sentinel:// [default: run a private Redis]
    #[arg(long, global = true, value_name = "URL")]
    pub redis: Option<String>,
    /// Where the private Redis keeps its data [default: tallybit-data]
    #[arg(long, global = true, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// Trust this PEM authority for TLS, instead of the system's
    #[arg(long, global = true, value_name = "FILE")]
    redis_ca: Option<PathBuf>,
    /// A PEM client certificate, for a Redis that asks for one
    #[arg(long, global = true, value_name = "FILE", requires = "redis_key")]
    redis_cert: Option<PathBuf>,
    /// The client certificate's PEM key
    #[arg(long, global = true, value_name = "FILE", requires = "redis_cert")]
    redis_key: Option<PathBuf>,
    /// The Sentinels' own ACL user
    #[arg(long, global = true, value_name = "USER")]
    sentinel_user: Option<String>,
    /// The Sentinels' own password
    #[arg(long, global = true, value_name = "PASSWORD")]
    sentinel_password: Option<String>,
    /// Acknowledge a write only once this many replicas have it
    #[arg(long, global = true, value_name = "N", default_value_t = 0)]
    pub wait_replicas: u32,
    /// How many records each ranking follows. More make `:top` complete more often, and cost memory
    #[arg(
        long,
        global = true,
        value_name = "N",
        default_value_t = 1_000,
        value_parser = value_parser!(u16).range(1..=i64::from(RANKING_CANDIDATES_MAX))
    )]
    pub ranking_candidates: u16,
    /// A level such as `debug`, or a tracing filter [default: info for serve, else error]
    #[arg(long, global = true, value_name = "FILTER")]
    pub log: Option<String>,
}

pub struct OpenRedis {
    pub context: Context,
    /// This is set if no URL was given, and the caller has to leave it afterwards.
    pub private_redis: Option<PrivateRedis>,
}

impl Shared {
    /// Reads Envoy's rule files, if there are any, without parsing them.
    pub fn envoy_files(&self, notices: Notices) -> anyhow::Result<Option<(EnvoyFiles, Listing)>> {
        let Some(directory) = self.envoy_rules.clone() else { return Ok(None) };
        let files = EnvoyFiles { directory, merge_domains: self.envoy_merge_domains };
        let listing = files.read()?;
        notices.say_read("Envoy's rules", &listing.sources);
        Ok(Some((files, listing)))
    }

    pub fn data_dir(&self) -> &Path {
        self.data_dir.as_deref().unwrap_or(Path::new("tallybit-data"))
    }

    pub async fn open(&self, options: Options) -> anyhow::Result<OpenRedis> {
        if let Some(url) = &self.redis {
            let endpoint = self.endpoint(url)?;
            return Ok(OpenRedis { context: self.context(endpoint, options), private_redis: None });
        }
        let directory = DataDir::open(self.data_dir())?;
        let endpoint = Endpoint::parse(&directory.url(), &Credentials::default())?;
        let private_redis = Some(PrivateRedis::join(directory).await?);
        Ok(OpenRedis { context: self.context(endpoint, options), private_redis })
    }

    pub fn job_options(&self) -> Options {
        Options {
            replica_reads: false,
            wait_replicas: self.wait_replicas,
            pending_max: JOB_PENDING_MAX,
            patience: JOB_PATIENCE,
            always_pooled: true,
        }
    }

    /// Says on standard error which Redis a job will use. One that writes succeeds on any Redis, so
    /// a forgotten `--redis` would otherwise go unnoticed.
    pub fn announce_redis(&self) -> anyhow::Result<()> {
        let namespace = &self.namespace;
        if let Some(url) = &self.redis {
            eprintln!("using {}, namespace {namespace}", self.endpoint(url)?);
            return Ok(());
        }
        let directory = path::absolute(self.data_dir()).context("--data-dir")?;
        let action = if DataDir::has_been_used(&directory) {
            "using the private Redis"
        } else {
            "creating a new, empty private Redis"
        };
        eprintln!(
            "no --redis is given: {action} in {}, namespace {namespace}",
            directory.display()
        );
        Ok(())
    }

    /// For a job that needs existing data. A new, empty Redis would only hide a wrong path.
    pub fn check_has_data(&self) -> anyhow::Result<()> {
        ensure!(
            self.redis.is_some() || DataDir::has_been_used(self.data_dir()),
            "there is no data in {}: give --data-dir DIR or --redis URL",
            self.data_dir().display()
        );
        Ok(())
    }

    /// Runs a job that needs existing data.
    pub fn with_stored_data<T>(
        &self,
        job: impl AsyncFnOnce(&Store) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.check_has_data()?;
        self.with_store(job)
    }

    /// Runs a job on the store. It has this thread to itself, so it may block on files and pipes.
    pub fn with_store<T>(
        &self,
        job: impl AsyncFnOnce(&Store) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        runtime.block_on(async {
            let OpenRedis { context, private_redis } = self.open(self.job_options()).await?;
            let store = Store::new(context, self.ranking_candidates.into());
            let prepared_job = async {
                store.registry.set_clock(deadline()).await?;
                store.context.redis.detect_sharding(deadline()).await?;
                let result = job(&store).await?;
                store.check_parents().await?;
                Ok(result)
            };
            let journal = Arc::clone(&store.journal);
            let cleanup = async move {
                // A job that fails or is interrupted still has its last writes to drain.
                if let Err(cause) = journal.flush_before_exit().await {
                    eprintln!("warning: the last writes wait in the journal until an instance drains it: {cause}");
                }
                private_redis::leave(private_redis).await
            };
            run_with_cleanup(prepared_job, cleanup).await
        })
    }

    fn endpoint(&self, url: &str) -> anyhow::Result<Endpoint> {
        Endpoint::parse(url, &self.credentials()?).context("--redis")
    }

    fn context(&self, endpoint: Endpoint, options: Options) -> Context {
        let redis = Redis::new(endpoint, options, self.namespace.scratch());
        Context { redis, namespace: self.namespace.clone(), clock: Clock::new() }
    }

    fn credentials(&self) -> anyhow::Result<Credentials> {
        let authority = read_if_given(self.redis_ca.as_deref())?;
        let certificate = read_if_given(self.redis_cert.as_deref())?;
        let key = read_if_given(self.redis_key.as_deref())?;
        Ok(Credentials {
            authority,
            identity: certificate.zip(key),
            sentinel_user: self.sentinel_user.clone(),
            sentinel_password: self.sentinel_password.clone(),
        })
    }
}

fn read_if_given(path: Option<&Path>) -> anyhow::Result<Option<Vec<u8>>> {
    let Some(path) = path else { return Ok(None) };
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Some(bytes))
}
