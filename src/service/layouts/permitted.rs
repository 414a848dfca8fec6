//! A layout before and after its caller is authorized.

use std::sync::Arc;

use crate::domain::cells::{Element, Field};
use crate::domain::id::Id;
use crate::domain::layout::{Layout, RecordId};
use crate::domain::lineage::Lineage;
use crate::service::access::Caller;
use crate::service::error::{Result, ServiceError};
use crate::service::validate::Batch;

/// A registered layout. It tells only what is needed to pick an operation.
pub struct FoundLayout {
    pub(super) lineage: Arc<Lineage>,
}

impl FoundLayout {
    pub fn is_mask(&self) -> bool {
        self.lineage.latest().definition.mask
    }

    pub fn check_has_history(&self) -> Result<()> {
        if self.lineage.zone().is_none() {
            let name = self.lineage.latest().name();
            let cause = format!("{name} has no `daily`, and so no history");
            return Err(ServiceError::NotFound(cause));
        }
        Ok(())
    }

    pub fn authorize(self, caller: &Caller) -> Result<PermittedLayout> {
        caller.authorize_layout(self.lineage.latest().name())?;
        Ok(PermittedLayout { lineage: self.lineage })
    }
}

/// A layout that the caller may use. Every record and mask operation asks for one.
pub struct PermittedLayout {
    lineage: Arc<Lineage>,
}

impl PermittedLayout {
    pub fn record_id(&self, id: Id) -> Result<RecordId> {
        self.latest().record_id(id).map_err(ServiceError::invalid)
    }

    pub(in crate::service) fn record_ids(&self, ids: Batch<Id>) -> Result<Vec<RecordId>> {
        let ids = ids.into_items();
        let mut records = Vec::with_capacity(ids.len());
        for (position, id) in ids.into_iter().enumerate() {
            let record = self.latest().record_id(id).map_err(|cause| {
                ServiceError::Invalid(format!("in the body, at `ids[{position}]`: {cause}"))
            })?;
            records.push(record);
        }
        Ok(records)
    }

    pub(in crate::service) fn check_has_actors(&self) -> Result<()> {
        if !self.latest().definition.total {
            let cause = "actors are counted in a total, and this layout has `total = false`";
            return Err(ServiceError::invalid(cause));
        }
        Ok(())
    }

    /// Resolves the name of a field or a flag, such as `likes` or `hours.3`.
    pub fn element(&self, label: &str) -> Result<Element> {
        let layout = self.latest();
        match layout.element(label) {
            Ok(element) => Ok(element),
            Err(cause) if layout.definition.mask => Err(ServiceError::UnknownFlag(cause)),
            Err(cause) => Err(ServiceError::UnknownField(cause)),
        }
    }

    pub(in crate::service) fn field_and_element(&self, label: &str) -> Result<(&Field, Element)> {
        let element = self.element(label)?;
        let field = self.latest().numbered(element.field).expect("the element is of this version");
        Ok((field, element))
    }

    pub(in crate::service) fn latest(&self) -> &Layout {
        self.lineage.latest()
    }

    pub(in crate::service) fn lineage(&self) -> &Arc<Lineage> {
        &self.lineage
    }
}
