//! Unregisters a layout, and deletes its keys.

use anyhow::{bail, ensure};

use super::relink::{Goal, relink_layout};
use super::steps::{
    Observer, confirm_replicated, deadline, let_instances_learn, progress, registered,
};
use super::store::Store;
use crate::layouts::layout::Layout;
use crate::records::journal::Need;
use crate::records::store::placement::interface::KeyKind::{
    Bookkeeping, Feed, Journal, Marker, Ranking,
};

/// Returns how many keys were deleted. Without `delete_data`, it refuses a layout with records.
pub async fn forget(
    store: &Store,
    name: &str,
    delete_data: bool,
    observer: &dyn Observer,
) -> anyhow::Result<u64> {
    let catalog = store.registry.refresh(deadline()).await?;
    if let Some(child) = catalog.children(name).next() {
        let child = child.name();
        bail!(
            "{name} is a parent of {child}: forget that first, or give it a version without this \
             parent and run `tallybit migrate`"
        );
    }
    ensure!(
        catalog.get(name).is_none_or(|lineage| lineage.moving.is_none()),
        "{name} has not finished moving: let `tallybit migrate` finish first"
    );
    if delete_data {
        // An earlier run may have unregistered the layout, and been stopped before it had finished.
        if !catalog.has_seen(name) {
            registered(store, name).await?;
        }
        if let Some(lineage) = catalog.get(name).filter(|lineage| lineage.latest().has_links()) {
            relink_layout(store, lineage, Goal::Remove, observer).await?;
        }
        unregister(store, name).await?;
    } else {
        unregister_if_empty(store, name).await?;
    }
    delete_keys(store, name, observer).await
}

async fn unregister_if_empty(store: &Store, name: &str) -> anyhow::Result<()> {
    let lineage = registered(store, name).await?;
    ensure!(
        !has_records(store, lineage.latest()).await?,
        "{name} has records; --delete-data deletes them with it"
    );
    unregister(store, name).await?;
    ensure!(
        !has_records(store, lineage.latest()).await?,
        "{name} is forgotten, but was written to meanwhile. Its records are still there: \
         `migrate` registers it again, and --delete-data deletes them"
    );
    Ok(())
}

/// Returns once no instance writes to the layout any more.
async fn unregister(store: &Store, name: &str) -> anyhow::Result<()> {
    if store.registry.catalog()?.latest(name).is_some_and(Layout::has_links) {
        // What another process has left in a journal must reach the parents before it is deleted.
        store.journal.catch_up(name, Need::AllWrites, deadline()).await?;
    }
    store.registry.forget(name, deadline()).await?;
    let_instances_learn(&store.context.clock, store.context.clock.now()).await;
    Ok(())
}

async fn has_records(store: &Store, layout: &Layout) -> anyhow::Result<bool> {
    let maintenance = &store.records.maintenance;
    let mut scan = maintenance.scan(layout, deadline()).await?;
    while let Some(keys) = scan.next(deadline()).await? {
        let mut kinds = keys.iter().map(|key| maintenance.identify(layout, key).kind);
        if kinds.any(|kind| {
            !matches!(kind, Some(Bookkeeping | Marker(_) | Ranking(_) | Journal | Feed))
        }) {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn delete_keys(store: &Store, name: &str, observer: &dyn Observer) -> anyhow::Result<u64> {
    let maintenance = &store.records.maintenance;
    let progress = progress(observer, name, "keys deleted");
    let mut scan = maintenance.scan_by_name(name, deadline()).await?;
    while let Some(keys) = scan.next(deadline()).await? {
        let keys: Vec<_> = keys.iter().filter_map(|key| str::from_utf8(key).ok()).collect();
        maintenance.unlink(&keys, deadline()).await?;
        progress.advance(keys.len() as u64);
    }
    confirm_replicated(store).await?;
    Ok(progress.done())
}
