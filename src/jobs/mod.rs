//! Long work on stored data. Every job goes in short steps, and can be killed and run again.

pub mod erase;
pub mod forget;
pub mod migrate;
pub mod progress;
pub mod transfer;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::domain::bounds::REGISTRY_LAG_MAX;
use crate::domain::lineage::Lineage;
use crate::store::Store;

/// For each step. A step takes milliseconds, so this only ends a wait on a Redis that has hung.
const STEP_TIMEOUT: Duration = Duration::from_secs(30);

pub fn deadline() -> Instant {
    Instant::now() + STEP_TIMEOUT
}

/// The layout as Redis has it now.
pub async fn registered(store: &Store, layout: &str) -> anyhow::Result<Arc<Lineage>> {
    let catalog = store.registry.refresh(deadline()).await?;
    catalog.get(layout).cloned().with_context(|| {
        let names: Vec<_> = catalog.layouts().map(|layout| layout.name()).collect();
        let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        format!("{layout} is not registered in this Redis, which has {known}; `serve` and `migrate` register layouts")
    })
}

/// Waits until every running instance knows of a change that was made to the registry at `changed`.
async fn let_instances_learn(changed: Timestamp) {
    let elapsed = Timestamp::now().duration_since(changed).try_into().unwrap_or_default();
    sleep(REGISTRY_LAG_MAX.saturating_sub(elapsed)).await;
}
