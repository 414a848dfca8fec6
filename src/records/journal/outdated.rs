//! Ends a layout's epoch after a write that should have left an entry, and did not.
//!
//! A process that was stalled can write by a version without a feed or a ranking, long after others
//! rely on that.

use tokio::time::Instant;

use super::state::State;
use crate::records::store::Records;
use crate::redis::Result;

pub async fn end_outdated_epochs(records: &Records, deadline: Instant) -> Result<()> {
    let Records { context, registry, agendas, .. } = records;
    let Ok(catalog) = registry.catalog() else { return Ok(()) };
    for lineage in catalog.lineages() {
        let layout = lineage.latest();
        let Some(writes) = agendas.writes_before(layout) else { continue };
        if writes.iter().any(|(&version, &time)| lineage.has_missed_write(version, time)) {
            State::end_epoch(context, layout.name(), deadline).await?;
            tracing::warn!(layout = layout.name(), "a write by an old version has ended the epoch");
        }
        agendas.forget_writes(layout, &writes);
    }
    Ok(())
}
