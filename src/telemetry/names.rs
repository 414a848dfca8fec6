//! Every metric's name and help text. Dashboards and alerts depend on the names never changing.

use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};

pub const SATURATIONS: &str = "tallybit_saturations_total";
pub const REJECTIONS: &str = "tallybit_overflow_rejections_total";
pub const WRAPS: &str = "tallybit_wraps_total";
pub const NEAR_CAP: &str = "tallybit_near_cap_writes_total";
pub const SLICE_SATURATIONS: &str = "tallybit_slice_saturations_total";
pub const UNREADABLE: &str = "tallybit_unreadable_records_total";
pub const DECISIONS: &str = "tallybit_ratelimit_decisions_total";
pub const RESERVATIONS: &str = "tallybit_reservations_total";
pub const OPEN_RESERVATIONS: &str = "tallybit_reservations_open";
pub const ENVOY_DECISIONS: &str = "tallybit_envoy_decisions_total";
pub const REQUESTS: &str = "tallybit_http_requests_total";
pub const REDIS_FAILURES: &str = "tallybit_redis_failures_total";
pub const FIELD_INFO: &str = "tallybit_field_info";
pub const FIELD_BOUND: &str = "tallybit_field_bound";
pub const LAYOUT_VERSION: &str = "tallybit_layout_version";
pub const CONFIG_VALID: &str = "tallybit_config_valid";
pub const REDIS_UP: &str = "tallybit_redis_up";
pub const REDIS_EVICTING: &str = "tallybit_redis_evicting";
pub const REDIS_MEMORY: &str = "tallybit_redis_memory_used_ratio";
pub const QUEUE_DEPTH: &str = "tallybit_redis_queue_depth";
pub const QUEUE_CAPACITY: &str = "tallybit_redis_queue_capacity";
pub const WORKLOAD_DEPTH: &str = "tallybit_redis_workload_depth";
pub const REQUEST_SECONDS: &str = "tallybit_http_request_duration_seconds";
pub const REDIS_SECONDS: &str = "tallybit_redis_round_trip_seconds";
pub const BATCH_SIZE: &str = "tallybit_redis_batch_size";

pub const DECISIONS_HELP: &str = "Rate-limit hits, by decision";
pub const ENVOY_DECISIONS_HELP: &str = "Envoy's descriptors, by their rule and their own decision";
pub const RESERVATIONS_HELP: &str =
    "Reservations that were opened, were settled, or expired unsettled";
pub const OPEN_RESERVATIONS_HELP: &str = "Reservations that are open, from all instances";

const COUNTERS: [(&str, &str); 8] = [
    (SATURATIONS, "Changes that lost a part at a bound"),
    (REJECTIONS, "Writes refused because a value would pass a bound"),
    (WRAPS, "Changes that wrapped around"),
    (NEAR_CAP, "Changes that left a value at 80% of its max or more"),
    (SLICE_SATURATIONS, "Changes that a day slice could not hold in full"),
    (UNREADABLE, "Operations that met a key with foreign or damaged bytes"),
    (REQUESTS, "Requests answered"),
    (REDIS_FAILURES, "Calls to Redis that failed or were never sent"),
];

const GAUGES: [(&str, &str); 10] = [
    (FIELD_INFO, "1 for each field, with whether its cap should alert"),
    (FIELD_BOUND, "The ends of each field's range"),
    (LAYOUT_VERSION, "The latest version of each layout that this instance knows"),
    (
        CONFIG_VALID,
        "0 while the config file or Envoy's rules are refused, and older ones are in force",
    ),
    (REDIS_UP, "1 if every primary answered the last check"),
    (REDIS_EVICTING, "1 if a primary has an eviction policy, and NaN if a policy cannot be read"),
    (REDIS_MEMORY, "used_memory over maxmemory on the fullest primary, 0 without a limit"),
    (QUEUE_DEPTH, "Operations that wait for Redis, in the workload that has most"),
    (QUEUE_CAPACITY, "Operations of one workload that may wait before requests are refused"),
    (WORKLOAD_DEPTH, "Operations that wait for Redis, by workload"),
];

const HISTOGRAMS: [(&str, &str); 3] = [
    (REQUEST_SECONDS, "Time from a request's headers to its reply"),
    (REDIS_SECONDS, "Time for one pipeline to Redis and back"),
    (BATCH_SIZE, "Operations in one script call"),
];

const SECONDS_BUCKETS: [f64; 12] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 5.];
const SIZE_BUCKETS: [f64; 8] = [1., 2., 4., 8., 16., 32., 64., 128.];

/// Starts recording. A counter, gauge or histogram that is made before this records nothing.
pub fn start_metrics() -> anyhow::Result<PrometheusHandle> {
    let handle = PrometheusBuilder::new()
        .set_buckets(&SECONDS_BUCKETS)?
        .set_buckets_for_metric(Matcher::Full(BATCH_SIZE.into()), &SIZE_BUCKETS)?
        .install_recorder()?;
    for (name, help) in COUNTERS {
        metrics::describe_counter!(name, help);
    }
    for (name, help) in GAUGES {
        metrics::describe_gauge!(name, help);
    }
    for (name, help) in HISTOGRAMS {
        metrics::describe_histogram!(name, help);
    }
    Ok(handle)
}
