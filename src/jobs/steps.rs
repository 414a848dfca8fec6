//! Deadlines, and the registry steps that several jobs take.

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::clock::Clock;
use crate::domain::bounds::REGISTRY_LAG_MAX;
use crate::domain::lineage::Lineage;
use crate::store::Store;
use crate::store::pace::Pace;

/// A step takes milliseconds, so this only ends a wait on a Redis that has hung.
const STEP_TIMEOUT: Duration = Duration::from_secs(30);

/// The deadline of a step that starts now.
pub fn deadline() -> Instant {
    Instant::now() + STEP_TIMEOUT
}

/// For work of many steps, each of which has such a deadline.
pub fn pace() -> Pace {
    Pace::endless(STEP_TIMEOUT)
}

/// Under `--wait-replicas`, waits until the replicas have all that Redis now holds. A job skips what
/// an earlier run has done, and that run may have ended without their confirmation.
pub async fn confirm_replicated(store: &Store) -> anyhow::Result<()> {
    Ok(store.redis.confirm_all_replicated(deadline()).await?)
}

/// The layout as Redis has it now.
pub async fn registered(store: &Store, layout: &str) -> anyhow::Result<Arc<Lineage>> {
    let catalog = store.registry.refresh(deadline()).await?;
    if let Some(lineage) = catalog.get(layout) {
        return Ok(Arc::clone(lineage));
    }
    let names: Vec<_> = catalog.layouts().map(|layout| layout.name()).collect();
    let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    bail!(
        "{layout} is not registered in this Redis, which has {known}; `serve` and `migrate` \
         register layouts"
    )
}

/// Waits until every running instance knows of a change that was made to the registry at `changed`.
pub async fn let_instances_learn(clock: &Clock, changed: Timestamp) {
    let elapsed = clock.now().duration_since(changed);
    // The change may be stamped by a host whose clock is ahead, which makes the time negative.
    let elapsed = Duration::try_from(elapsed).unwrap_or_default();
    sleep(REGISTRY_LAG_MAX.saturating_sub(elapsed)).await;
}
