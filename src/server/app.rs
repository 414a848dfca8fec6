//! Every feature's service, and the state of the server as a whole.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use metrics_exporter_prometheus::PrometheusHandle;
use tokio::time::Instant;

use super::config::Config;
use crate::audiences::service::AudienceService;
use crate::deadline::Timeouts;
use crate::envoy::service::EnvoyService;
use crate::http::{Code, Guard, Origins, ReplyBudget, Result};
use crate::layouts::registry::Registry;
use crate::layouts::routes::LayoutService;
use crate::limits::service::LimitService;
use crate::records::journal::{Journal, Process};
use crate::records::service::RecordService;
use crate::records::store::Records;
use crate::redis::{Context, Redis};

pub struct Settings {
    pub timeouts: Timeouts,
    /// How long an idempotency key is remembered, unless its request says.
    pub idempotency_seconds: u32,
    /// How many records each ranking follows.
    pub ranking_candidates: usize,
    pub origins: Origins,
}

pub struct App {
    pub redis: Arc<Redis>,
    pub registry: Arc<Registry>,
    pub guard: Arc<Guard>,
    pub layouts: Arc<LayoutService>,
    pub records: Arc<RecordService>,
    pub audiences: Arc<AudienceService>,
    pub limits: Arc<LimitService>,
    pub envoy: Arc<EnvoyService>,
    pub metrics: PrometheusHandle,
    /// For the replies that describe the service: its layouts and its metrics.
    pub replies: ReplyBudget,
    pub timeouts: Timeouts,
    draining: AtomicBool,
}

impl App {
    /// It connects lazily, so this works while Redis is down. It has no policy and no token until
    /// [`Self::replace_config`].
    pub fn new(context: &Context, metrics: PrometheusHandle, settings: Settings) -> Self {
        let Settings { timeouts, idempotency_seconds, ranking_candidates, origins } = settings;
        let registry = Arc::new(Registry::new(context));
        let records = Arc::new(Records::new(context, &registry));
        let journal = Journal::start(&records, ranking_candidates, Process::Service);
        let limits = Arc::new(LimitService::new(context, timeouts, idempotency_seconds));
        let replies = ReplyBudget::new();
        let layouts =
            LayoutService { registry: Arc::clone(&registry), replies: replies.clone(), timeouts };
        Self {
            redis: Arc::clone(&context.redis),
            registry,
            guard: Arc::new(Guard::new(origins)),
            layouts: Arc::new(layouts),
            records: Arc::new(RecordService::new(records, journal, timeouts, idempotency_seconds)),
            audiences: Arc::new(AudienceService::new(context, timeouts)),
            envoy: Arc::new(EnvoyService::new(Arc::clone(&limits))),
            limits,
            metrics,
            replies,
            timeouts,
            draining: AtomicBool::new(false),
        }
    }

    /// The tokens come last, so that a new token never names a policy that is not there yet. A request
    /// that is under way keeps the token that it was let in with, and looks up its policy once it has its body.
    pub fn replace_config(&self, config: Config) {
        self.limits.replace_policies(config.policies);
        self.audiences.replace_calendar(config.audiences);
        self.guard.replace_tokens(config.tokens);
    }

    /// Succeeds from the first reading of the layouts until the drain begins.
    pub fn check_ready(&self) -> Result<()> {
        if self.is_draining() {
            return Err(Code::Overloaded.because("this instance is shutting down"));
        }
        self.registry.catalog()?;
        Ok(())
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Relaxed)
    }

    pub fn begin_draining(&self) {
        self.draining.store(true, Relaxed);
        self.records.followers.close();
    }

    /// Sends what Redis has yet to be told, as the process ends.
    pub async fn flush(&self, deadline: Instant) {
        tokio::join!(self.records.flush(deadline), self.limits.store.flush(deadline));
    }
}
