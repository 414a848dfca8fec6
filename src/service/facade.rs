//! The one value through which a protocol reaches every operation.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arc_swap::ArcSwap;

use super::access::{Caller, Requirement};
use super::audiences::AudienceService;
use super::envoy::EnvoyService;
use super::error::{Result, ServiceError};
use super::layouts::LayoutService;
use super::limits::LimitService;
use super::masks::MaskService;
use super::records::RecordService;
use super::reports::ReportService;
use super::rules::Rules;
use crate::store::Store;

pub struct ServiceSettings {
    /// How long an audience query, or a read across records, may take.
    pub query_timeout: Duration,
    /// How long an idempotency key is remembered.
    pub idempotency_seconds: u32,
}

pub struct Service {
    pub layouts: LayoutService,
    pub records: RecordService,
    pub reports: ReportService,
    pub masks: MaskService,
    pub limits: LimitService,
    pub envoy: Arc<EnvoyService>,
    pub audiences: AudienceService,
    store: Arc<Store>,
    rules: ArcSwap<Rules>,
    draining: AtomicBool,
}

impl Service {
    pub fn new(store: Arc<Store>, rules: Rules, settings: ServiceSettings) -> Self {
        let records = RecordService::new(Arc::clone(&store), settings.idempotency_seconds);
        let envoy = Arc::new(EnvoyService::new(Arc::clone(&store)));
        Self {
            layouts: LayoutService::new(Arc::clone(&store)),
            masks: MaskService::new(records.clone()),
            records,
            reports: ReportService::new(Arc::clone(&store), settings.query_timeout),
            limits: LimitService::new(
                Arc::clone(&store),
                Arc::clone(&envoy),
                settings.query_timeout,
            ),
            envoy,
            audiences: AudienceService::new(Arc::clone(&store), settings.query_timeout),
            store,
            rules: ArcSwap::from_pointee(rules),
            draining: AtomicBool::new(false),
        }
    }

    pub fn authenticate(&self, secret: Option<&[u8]>, requirement: Requirement) -> Result<Caller> {
        Caller::authenticate(self.rules.load_full(), secret, requirement)
    }

    pub fn has_tokens(&self) -> bool {
        !self.rules.load().tokens.is_empty()
    }

    /// Requests that have already begun keep the old rules.
    pub fn replace_rules(&self, rules: Rules) {
        self.rules.store(Arc::new(rules));
    }

    /// Succeeds from the first reading of the layouts until the drain begins.
    pub fn check_ready(&self) -> Result<()> {
        if self.is_draining() {
            return Err(ServiceError::Overloaded("this instance is shutting down".into()));
        }
        self.store.registry.catalog()?;
        Ok(())
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Relaxed)
    }

    pub fn begin_draining(&self) {
        self.draining.store(true, Relaxed);
    }

    /// Sets the gauges that would be too costly to keep current on every request.
    pub fn refresh_gauges(&self) {
        self.store.redis.publish_queue();
    }
}
