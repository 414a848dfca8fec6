//! What all requests share.

use std::sync::Arc;
use std::time::Duration;

use metrics_exporter_prometheus::PrometheusHandle;

use super::document_cache::DocumentCache;
use super::origins::Origins;
use crate::service::{ReplyBudget, Service};

#[derive(Clone, Copy)]
pub struct Settings {
    pub timeout: Duration,
    /// For audience queries and reads across records, instead of `timeout`.
    pub query_timeout: Duration,
    pub idempotency_seconds: u32,
}

/// It lives as long as the process, so that a request need not count references to it.
pub struct App {
    pub service: Arc<Service>,
    pub metrics: PrometheusHandle,
    pub timeout: Duration,
    pub origins: Origins,
    /// For the replies that grow with the number of layouts.
    pub report_budget: ReplyBudget,
    pub openapi: DocumentCache,
}
