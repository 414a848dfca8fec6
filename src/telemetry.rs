//! Starts the log and the metrics.
//!
//! A metric is declared where it is recorded. Dashboards and alerts depend on the names never changing.

use std::io::IsTerminal;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Context;
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use tracing_subscriber::EnvFilter;

const SECONDS_BUCKETS: [f64; 12] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 5.];
const SIZE_BUCKETS: [f64; 8] = [1., 2., 4., 8., 16., 32., 64., 128.];

/// Starts recording. A counter, gauge or histogram that is made before this records nothing.
pub fn start_metrics() -> anyhow::Result<PrometheusHandle> {
    let builder = PrometheusBuilder::new()
        .set_buckets(&SECONDS_BUCKETS)?
        .set_buckets_for_metric(Matcher::Suffix("_size".into()), &SIZE_BUCKETS)?;
    Ok(builder.install_recorder()?)
}

/// Logs to standard error: for people on a terminal, and as JSON lines anywhere else.
pub fn start_logs(filter: &str) -> anyhow::Result<()> {
    let filter = EnvFilter::try_new(filter).context("--log is not a level or a filter")?;
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    if std::io::stderr().is_terminal() {
        logs.with_target(false).init();
    } else {
        logs.json().flatten_event(true).init();
    }
    Ok(())
}

/// Lets one event a second through to the log.
pub struct Throttle {
    last_second: AtomicU64,
}

impl Throttle {
    pub const fn new() -> Self {
        Self { last_second: AtomicU64::new(u64::MAX) }
    }

    pub fn admits(&self) -> bool {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);

        let second = START.elapsed().as_secs();
        self.last_second.swap(second, Relaxed) != second
    }
}
