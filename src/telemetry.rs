//! Logs, and every metric's name and labels.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use anyhow::Context;
use metrics::{Counter, Histogram, counter, gauge, histogram};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use tracing_subscriber::EnvFilter;

const SATURATIONS: &str = "tallybit_saturations_total";
const REJECTIONS: &str = "tallybit_overflow_rejections_total";
const WRAPS: &str = "tallybit_wraps_total";
const NEAR_CAP: &str = "tallybit_near_cap_writes_total";
const SLICE_SATURATIONS: &str = "tallybit_slice_saturations_total";
const UNREADABLE: &str = "tallybit_unreadable_records_total";
const DECISIONS: &str = "tallybit_ratelimit_decisions_total";
const REQUESTS: &str = "tallybit_http_requests_total";
const REDIS_FAILURES: &str = "tallybit_redis_failures_total";
const FIELD_INFO: &str = "tallybit_field_info";
const FIELD_BOUND: &str = "tallybit_field_bound";
const LAYOUT_VERSION: &str = "tallybit_layout_version";
const CONFIG_VALID: &str = "tallybit_config_valid";
const REDIS_UP: &str = "tallybit_redis_up";
const REDIS_EVICTING: &str = "tallybit_redis_evicting";
const REDIS_MEMORY: &str = "tallybit_redis_memory_used_ratio";
const QUEUE_DEPTH: &str = "tallybit_redis_queue_depth";
const QUEUE_CAPACITY: &str = "tallybit_redis_queue_capacity";
const REQUEST_SECONDS: &str = "tallybit_http_request_duration_seconds";
const REDIS_SECONDS: &str = "tallybit_redis_round_trip_seconds";
const BATCH_SIZE: &str = "tallybit_redis_batch_size";

const COUNTERS: [(&str, &str); 9] = [
    (SATURATIONS, "Changes that lost a part at a bound"),
    (REJECTIONS, "Writes refused because a value would pass a bound"),
    (WRAPS, "Changes that wrapped around"),
    (NEAR_CAP, "Changes that left a value at 80% of its max or more"),
    (SLICE_SATURATIONS, "Changes that a day slice could not hold in full"),
    (UNREADABLE, "Operations that met a key with foreign or damaged bytes"),
    (DECISIONS, "Rate-limit hits, by decision"),
    (REQUESTS, "Requests answered"),
    (REDIS_FAILURES, "Calls to Redis that failed or were never sent"),
];

const GAUGES: [(&str, &str); 9] = [
    (FIELD_INFO, "1 for each field, with whether its cap should alert"),
    (FIELD_BOUND, "The ends of each field's range"),
    (LAYOUT_VERSION, "The latest version of each layout that this instance knows"),
    (CONFIG_VALID, "0 while the config file is refused and an older one is in force"),
    (REDIS_UP, "1 if every primary answered the last check"),
    (REDIS_EVICTING, "1 if a primary has an eviction policy"),
    (REDIS_MEMORY, "used_memory over maxmemory on the fullest primary, 0 without a limit"),
    (QUEUE_DEPTH, "Operations that wait for Redis"),
    (QUEUE_CAPACITY, "Operations that may wait before requests are refused"),
];

const HISTOGRAMS: [(&str, &str); 3] = [
    (REQUEST_SECONDS, "Time from a request's headers to its reply"),
    (REDIS_SECONDS, "Time for one pipeline to Redis and back"),
    (BATCH_SIZE, "Operations in one script call"),
];

const SECONDS: [f64; 12] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 5.];
const SIZES: [f64; 8] = [1., 2., 4., 8., 16., 32., 64., 128.];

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
pub struct Throttle(AtomicI64);

impl Throttle {
    pub const fn new() -> Self {
        Self(AtomicI64::new(0))
    }

    pub fn admits(&self) -> bool {
        let second = jiff::Timestamp::now().as_second();
        self.0.swap(second, Relaxed) != second
    }
}

/// Starts recording. A handle made before this records nothing.
pub fn start_metrics() -> anyhow::Result<PrometheusHandle> {
    let handle = PrometheusBuilder::new()
        .set_buckets(&SECONDS)?
        .set_buckets_for_metric(Matcher::Full(BATCH_SIZE.into()), &SIZES)?
        .install_recorder()?;
    COUNTERS.into_iter().for_each(|(name, help)| metrics::describe_counter!(name, help));
    GAUGES.into_iter().for_each(|(name, help)| metrics::describe_gauge!(name, help));
    HISTOGRAMS.into_iter().for_each(|(name, help)| metrics::describe_histogram!(name, help));
    Ok(handle)
}

/// The series of one field. Asking for a counter makes it exist, at 0.
#[derive(Clone, Copy)]
pub struct FieldMeters<'a> {
    pub layout: &'a str,
    pub field: &'a str,
}

impl FieldMeters<'_> {
    pub fn saturations(self, bound: &'static str) -> Counter {
        counter!(SATURATIONS, self.labels([("bound", bound)]))
    }

    pub fn rejections(self, bound: &'static str) -> Counter {
        counter!(REJECTIONS, self.labels([("bound", bound)]))
    }

    pub fn wraps(self, bound: &'static str) -> Counter {
        counter!(WRAPS, self.labels([("bound", bound)]))
    }

    pub fn near_cap(self) -> Counter {
        counter!(NEAR_CAP, self.labels([]))
    }

    pub fn slice_saturations(self) -> Counter {
        counter!(SLICE_SATURATIONS, self.labels([]))
    }

    pub fn set_bound(self, bound: &'static str, value: i64) {
        gauge!(FIELD_BOUND, self.labels([("bound", bound)])).set(value as f64);
    }

    /// A series cannot be removed, so one that no longer holds is set to 0.
    pub fn set_info(self, alert: bool, holds: bool) {
        let alert = if alert { "true" } else { "false" };
        gauge!(FIELD_INFO, self.labels([("alert", alert)])).set(u8::from(holds));
    }

    fn labels<const N: usize>(
        self,
        more: [(&'static str, &'static str); N],
    ) -> Vec<metrics::Label> {
        let own = [("layout", self.layout), ("field", self.field)];
        let own = own.map(|(name, value)| metrics::Label::new(name, value.to_owned()));
        own.into_iter().chain(more.map(|(name, value)| metrics::Label::new(name, value))).collect()
    }
}

pub fn unreadable_records(layout: &str) -> Counter {
    counter!(UNREADABLE, "layout" => layout.to_owned())
}

pub fn set_layout_version(layout: &str, version: u32) {
    gauge!(LAYOUT_VERSION, "layout" => layout.to_owned()).set(version);
}

pub struct PolicyMeters {
    pub allowed: Counter,
    pub denied: Counter,
    pub shadow_denied: Counter,
    pub degraded: Counter,
}

impl PolicyMeters {
    pub fn new(policy: &str) -> Self {
        let count =
            |decision| counter!(DECISIONS, "policy" => policy.to_owned(), "decision" => decision);
        Self {
            allowed: count("allowed"),
            denied: count("denied"),
            shadow_denied: count("shadow_denied"),
            degraded: count("degraded"),
        }
    }
}

/// The series of one route. They appear with its first request.
pub struct RouteMeters {
    route: &'static str,
    handles: OnceLock<(Histogram, [(u16, Counter); 4])>,
}

impl RouteMeters {
    pub const fn new(route: &'static str) -> Self {
        Self { route, handles: OnceLock::new() }
    }

    pub fn record(&self, status: u16, elapsed: Duration) {
        let count =
            |status: u16| counter!(REQUESTS, "route" => self.route, "status" => status.to_string());
        let (seconds, usual) = self.handles.get_or_init(|| {
            let usual = [200, 429, 503, 504].map(|status| (status, count(status)));
            (histogram!(REQUEST_SECONDS, "route" => self.route), usual)
        });
        seconds.record(elapsed);
        match usual.iter().find(|(usual, _)| *usual == status) {
            Some((_, requests)) => requests.increment(1),
            None => count(status).increment(1),
        }
    }
}

pub fn redis_failures(cause: &'static str) -> Counter {
    counter!(REDIS_FAILURES, "cause" => cause)
}

pub fn record_round_trip(elapsed: Duration) {
    static HANDLE: LazyLock<Histogram> = LazyLock::new(|| histogram!(REDIS_SECONDS));
    HANDLE.record(elapsed);
}

pub fn record_batch(operations: usize) {
    static HANDLE: LazyLock<Histogram> = LazyLock::new(|| histogram!(BATCH_SIZE));
    HANDLE.record(operations as f64);
}

pub fn set_queue(depth: usize, capacity: usize) {
    gauge!(QUEUE_DEPTH).set(depth as f64);
    gauge!(QUEUE_CAPACITY).set(capacity as f64);
}

pub fn set_redis_up(up: bool) {
    gauge!(REDIS_UP).set(u8::from(up));
}

pub fn set_redis_memory(evicting: bool, used_ratio: f64) {
    gauge!(REDIS_EVICTING).set(u8::from(evicting));
    gauge!(REDIS_MEMORY).set(used_ratio);
}

pub fn set_config_valid(valid: bool) {
    gauge!(CONFIG_VALID).set(u8::from(valid));
}
