//! Starts the log and the metrics.
//!
//! A metric is declared where it is recorded. Dashboards and alerts depend on the names never changing.

use std::io::IsTerminal;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Instant;

use anyhow::Context;
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use tracing_subscriber::EnvFilter;

const SECONDS_BUCKETS: [f64; 12] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 5.];
const SIZE_BUCKETS: [f64; 8] = [1., 2., 4., 8., 16., 32., 64., 128.];
const LOGGED_TEXT_BYTES_MAX: usize = 256;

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

/// As much of a caller's text as a line of the log may hold.
pub fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(LOGGED_TEXT_BYTES_MAX)]
}

/// Lets a few events a second through to the log.
pub struct Throttle {
    per_second: u32,
    second: AtomicU64,
    /// How many events that second has had.
    events: AtomicU32,
    skipped: AtomicU64,
}

impl Throttle {
    pub const fn new(per_second: u32) -> Self {
        Self {
            per_second,
            second: AtomicU64::new(0),
            events: AtomicU32::new(0),
            skipped: AtomicU64::new(0),
        }
    }

    /// If the event may be logged, returns how many have been skipped since the last that was.
    pub fn admit(&self) -> Option<u64> {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);

        let second = START.elapsed().as_secs();
        if self.second.fetch_max(second, Relaxed) < second {
            self.events.store(0, Relaxed);
        }
        if self.events.fetch_add(1, Relaxed) < self.per_second {
            return Some(self.skipped.swap(0, Relaxed));
        }
        self.skipped.fetch_add(1, Relaxed);
        None
    }
}
