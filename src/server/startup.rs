//! Waits for Redis, checks that it is fit, and registers the layouts. From then on it follows the
//! registry, and Redis's clock and health.

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use metrics::gauge;
use tokio::time::{Instant, sleep};

use super::app::App;
use crate::bounds::REGISTRY_LAG_MAX;
use crate::layouts::directory::LayoutFiles;
use crate::layouts::registry::hash::RegistryError;
use crate::layouts::registry::moves::MoveWatch;
use crate::layouts::registry::registration::Drops;
use crate::redis::StoreError;
use crate::redis::health::{self, Health};

const STEP_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
const REGISTRY_POLL: Duration = REGISTRY_LAG_MAX.checked_div(4).unwrap();
const CLOCK_POLL: Duration = Duration::from_millis(500);
const HEALTH_POLL: Duration = Duration::from_secs(1);
const POLL_TIMEOUT: Duration = Duration::from_secs(1);

/// Whether the operator accepts a Redis that may evict keys.
#[derive(Clone, Copy, PartialEq)]
pub enum Eviction {
    Accepted,
    Refused,
}

enum Attempt {
    Registered,
    TryAgain(StoreError),
}

/// Tries until Redis answers, and then starts the background tasks. An error is final.
pub async fn connect(
    app: &Arc<App>,
    layouts: &LayoutFiles,
    eviction: Eviction,
) -> anyhow::Result<()> {
    let mut logged_cause = String::new();
    while let Attempt::TryAgain(error) = register(app, layouts, eviction).await? {
        let cause = error.in_full();
        if cause != logged_cause {
            tracing::warn!(cause, "waiting for Redis");
            logged_cause = cause;
        }
        sleep(RETRY_PAUSE).await;
    }
    tokio::spawn(follow_registry(Arc::clone(app)));
    tokio::spawn(follow_clock(Arc::clone(app)));
    tokio::spawn(Arc::clone(&app.records).keep_expiring());
    tokio::spawn(watch_health(Arc::clone(app), eviction));
    log_wait_refusal(app).await;
    Ok(())
}

async fn register(app: &App, layouts: &LayoutFiles, eviction: Eviction) -> anyhow::Result<Attempt> {
    match check_health(app, step_deadline()).await {
        Ok(health) => check_fit(health, eviction)?,
        Err(error) => return Ok(Attempt::TryAgain(error)),
    }
    if let Err(error) = app.registry.set_clock(step_deadline()).await {
        return Ok(Attempt::TryAgain(error));
    }
    if let Err(error) = app.redis.detect_sharding(step_deadline()).await {
        return Ok(Attempt::TryAgain(error.into()));
    }
    let fitting = match app.registry.fitting(layouts, step_deadline()).await {
        Ok(fitting) => fitting,
        Err(error) => return Ok(Attempt::TryAgain(error)),
    };
    let registrations =
        match app.registry.register(&fitting, Drops::Withhold, step_deadline()).await {
            Ok(registrations) => registrations,
            Err(RegistryError::Conflict(conflict)) => bail!(conflict),
            Err(RegistryError::Store(error)) => return Ok(Attempt::TryAgain(error)),
        };
    for warning in registrations.iter().filter_map(|registration| registration.withheld.as_ref()) {
        tracing::warn!("not registered: {warning}");
    }
    if fitting.len() < layouts.lineages.len() {
        tracing::info!("no built-in layout is added, since the namespace has layouts of its own");
    }
    Ok(Attempt::Registered)
}

/// Each step has its own, because a shard that is silent uses up all of the health check's.
fn step_deadline() -> Instant {
    Instant::now() + STEP_TIMEOUT
}

/// Reads still work on such a Redis, so this is no reason to stop.
async fn log_wait_refusal(app: &App) {
    if let Some(cause) = health::wait_refusal(&app.redis, step_deadline()).await {
        tracing::error!(
            cause = cause.in_full(),
            "Redis refuses WAIT, so every write will be a 504: allow it, or drop --wait-replicas"
        );
    }
}

fn check_fit(health: Health, eviction: Eviction) -> anyhow::Result<()> {
    if let Some(version) = health.unsupported_version {
        bail!("Redis is version {version}, and tallybit needs 7.0 or later");
    }
    if let Some(policy) = health.eviction_policy
        && eviction == Eviction::Refused
    {
        bail!(
            "Redis has maxmemory-policy {policy}, so eviction could silently zero counters and \
             limits. Set it to noeviction, or accept that with --allow-eviction"
        );
    }
    Ok(())
}

async fn follow_registry(app: Arc<App>) {
    let mut moves = MoveWatch::default();
    loop {
        sleep(REGISTRY_POLL).await;
        // The Redis client logs and counts a failure, and the last catalog stays in use.
        if app.registry.refresh(Instant::now() + POLL_TIMEOUT).await.is_ok() {
            moves.end_abandoned(&app.registry, Instant::now() + POLL_TIMEOUT).await;
        }
    }
}

async fn follow_clock(app: Arc<App>) {
    loop {
        sleep(CLOCK_POLL).await;
        // After a failure, the clock runs on from its last setting.
        let _ = app.registry.set_clock(Instant::now() + POLL_TIMEOUT).await;
    }
}

/// Keeps the health gauges current. It logs once if eviction is turned on while serving, once if the
/// policy cannot be read, and each time that Redis's disk begins to fail.
async fn watch_health(app: Arc<App>, eviction: Eviction) {
    let mut should_log_eviction = eviction == Eviction::Refused;
    let mut should_log_hidden_policy = true;
    let mut was_disk_failing = false;
    loop {
        if let Ok(health) = check_health(&app, Instant::now() + POLL_TIMEOUT).await {
            if !was_disk_failing && let Some(cause) = &health.disk_failure {
                tracing::error!(
                    cause = cause.in_full(),
                    "Redis refuses writes: free its disk before you stop it, or its last writes are lost"
                );
            }
            was_disk_failing = health.disk_failure.is_some();
            if should_log_eviction && let Some(policy) = health.eviction_policy {
                tracing::error!(
                    policy,
                    "Redis may now evict keys, which would zero counters and limits"
                );
                should_log_eviction = false;
            }
            if should_log_hidden_policy && health.hides_eviction_policy {
                tracing::warn!(
                    "cannot read Redis's eviction policy by INFO or CONFIG GET: make sure that \
                     maxmemory-policy is noeviction, or counters and limits could be zeroed"
                );
                should_log_hidden_policy = false;
            }
        }
        sleep(HEALTH_POLL).await;
    }
}

/// Asks Redis about itself, and records the answer in the health gauges.
async fn check_health(app: &App, deadline: Instant) -> Result<Health, StoreError> {
    let health = health::check(&app.redis, deadline).await;
    let is_up = health
        .as_ref()
        .is_ok_and(|health| health.outage.is_none() && health.disk_failure.is_none());
    gauge!(description: "1 if every primary answered the last check, and can write to its disk", "tallybit_redis_up")
        .set(u8::from(is_up));
    if let Ok(health) = &health {
        publish_memory(health);
    }
    Ok(health?)
}

/// What is not known is exported as NaN, because a 0 would read as safe.
fn publish_memory(health: &Health) {
    let evicting = gauge!(
        description: "1 if a primary has an eviction policy, and NaN if a policy cannot be read",
        "tallybit_redis_evicting",
    );
    evicting.set(health.is_evicting().map_or(f64::NAN, f64::from));
    let used_ratio = gauge!(
        description: "used_memory over maxmemory on the fullest primary, 0 without a limit",
        "tallybit_redis_memory_used_ratio",
    );
    used_ratio.set(health.memory_used_ratio.unwrap_or(f64::NAN));
}
