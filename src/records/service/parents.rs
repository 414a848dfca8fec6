//! Reads and changes a record's parents.

use std::slice;

use futures_util::FutureExt;
use tokio::time::Instant;

use super::RecordService;
use crate::http::{CallerKey, Problem, Result};
use crate::layouts::layout::RecordId;
use crate::layouts::link::ParentIds;
use crate::layouts::parents;
use crate::layouts::permitted::PermittedLayout;
use crate::records::store::links::{Linking, ParentChanges};
use crate::records::update::{Action, Change, Write};
use crate::redis::{StoreError, Workload};

impl RecordService {
    pub async fn parents(&self, layout: &PermittedLayout, record: &RecordId) -> Result<ParentIds> {
        layout.check_has_parents()?;
        let _admission =
            self.store.context.redis.admit(Workload::reading(1), 1).map_err(StoreError::from)?;
        let mut links = self.store.links(layout.lineage(), self.timeouts.query_pace());
        Ok(links.read(slice::from_ref(record)).await?.remove(0).map_err(StoreError::from)?)
    }

    pub async fn change_parents(
        &self,
        layout: &PermittedLayout,
        record: &RecordId,
        changes: &ParentChanges,
        key: Option<CallerKey>,
    ) -> Result<Linking> {
        layout.check_has_parents()?;
        let catalog = self.store.registry.catalog()?;
        for (name, id) in changes {
            parents::check_id(layout.latest(), name, id.as_ref(), |name| catalog.latest(name))
                .map_err(Problem::invalid)?;
        }
        let key = key.map(|key| key.stored(self.idempotency_seconds));
        let links = self.store.links(layout.lineage(), self.timeouts.query_pace());
        Ok(links.change(record, Vec::new(), changes, key).await?)
    }

    /// Lets a parent have its children's shares before any of `writes` sets a value that they add to.
    pub(super) async fn catch_up_before_sets(
        &self,
        layout: &PermittedLayout,
        writes: &[Write],
        deadline: Instant,
    ) -> Result<()> {
        let is_set = |change: &&Change| matches!(change.action, Action::Set(_));
        let sets = || writes.iter().flat_map(|write| &write.update.changes).filter(is_set);
        if sets().next().is_some() {
            let is_wanted = |element| sets().any(|change| change.element == element);
            // Boxed, so that this rare step does not enlarge the future of every write.
            self.journal.catch_up_parent(layout.latest(), is_wanted, deadline).boxed().await?;
        }
        Ok(())
    }
}
