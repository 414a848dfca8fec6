//! Reads and changes a record's parents.

use std::slice;

use super::RecordService;
use crate::bounds::REGISTRY_LAG_MAX;
use crate::http::{CallerKey, Problem, Result};
use crate::layouts::layout::RecordId;
use crate::layouts::link::ParentIds;
use crate::layouts::parents;
use crate::layouts::permitted::PermittedLayout;
use crate::records::store::links::{Linking, ParentChanges};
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
        // An instance that has yet to learn of the parents could create the record without telling them.
        self.store.context.clock.wait_until(layout.lineage().links_start(), REGISTRY_LAG_MAX).await;
        let key = key.map(|key| key.stored(self.idempotency_seconds));
        let links = self.store.links(layout.lineage(), self.timeouts.query_pace());
        Ok(links.change(record, Vec::new(), changes, key).await?)
    }
}
