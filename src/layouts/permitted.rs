//! A layout that the caller may use, and the names that it resolves.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use super::cells::{Element, Field};
use super::layout::{Layout, RecordId};
use super::lineage::Lineage;
use super::registry::Registry;
use crate::http::scope::Requirement;
use crate::http::{Authorized, Batch, Caller, Code, Problem, Result, no_route};
use crate::id::Id;

/// The layout that a request's path names, as an extension of the request.
#[derive(Clone)]
pub struct RequestedLayout(pub Arc<Lineage>);

/// Extracts the requested layout, for a caller who meets the requirement `R` and may use it.
pub struct Permitted<R>(PermittedLayout, PhantomData<R>);

impl<R: Requirement, S: Sync> FromRequestParts<S> for Permitted<R> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let caller = Authorized::<R>::from_request_parts(parts, state).await?.clone();
        let Some(RequestedLayout(lineage)) = parts.extensions.remove() else {
            return Err(no_route());
        };
        caller.authorize_layout(lineage.latest().name())?;
        Ok(Self(PermittedLayout { caller, lineage }, PhantomData))
    }
}

impl<R> Deref for Permitted<R> {
    type Target = PermittedLayout;

    fn deref(&self) -> &PermittedLayout {
        &self.0
    }
}

/// A layout that the caller may use. Every record and mask operation asks for one.
pub struct PermittedLayout {
    pub caller: Caller,
    lineage: Arc<Lineage>,
}

impl PermittedLayout {
    pub fn record_id(&self, id: Id) -> Result<RecordId> {
        self.latest().record_id(id).map_err(Problem::invalid)
    }

    pub fn record_ids(&self, ids: Batch<Id>) -> Result<Vec<RecordId>> {
        let ids = ids.into_items();
        let mut records = Vec::with_capacity(ids.len());
        for (position, id) in ids.into_iter().enumerate() {
            let record = self.latest().record_id(id).map_err(|cause| {
                Problem::invalid(format!("in the body, at `ids[{position}]`: {cause}"))
            })?;
            records.push(record);
        }
        Ok(records)
    }

    pub fn check_has_days(&self) -> Result<()> {
        if self.lineage.zone().is_none() {
            let name = self.latest().name();
            return Err(Code::NotFound.because(format!("{name} has no `daily`, and so no history")));
        }
        Ok(())
    }

    pub fn check_has_parents(&self) -> Result<()> {
        if self.latest().parents.is_empty() {
            return Err(
                Code::NotFound.because(format!("{} has no `parents`", self.latest().name()))
            );
        }
        Ok(())
    }

    pub fn check_is_stored(&self, element: Element) -> Result<()> {
        self.latest().field_of(element).check_is_stored().map_err(Problem::invalid)
    }

    pub fn check_counts_actors(&self, element: Element) -> Result<()> {
        if !self.latest().definition.total {
            let cause = "actors are counted in a total, and this layout has `total = false`";
            return Err(Problem::invalid(cause));
        }
        self.check_is_stored(element)
    }

    /// Resolves the name of a field or a flag, such as `likes` or `hours.3`.
    pub fn element(&self, label: &str) -> Result<Element> {
        let layout = self.latest();
        match layout.element(label) {
            Ok(element) => Ok(element),
            Err(cause) if layout.definition.mask => Err(Code::UnknownFlag.because(cause)),
            Err(cause) => Err(Code::UnknownField.because(cause)),
        }
    }

    pub fn field_and_element(&self, label: &str) -> Result<(&Field, Element)> {
        let element = self.element(label)?;
        Ok((self.latest().field_of(element), element))
    }

    pub fn latest(&self) -> &Layout {
        self.lineage.latest()
    }

    pub fn lineage(&self) -> &Arc<Lineage> {
        &self.lineage
    }
}

/// The latest version of each layout that the caller may use, in order of name.
pub fn permitted_layouts(registry: &Registry, caller: &Caller) -> Result<Vec<Arc<Layout>>> {
    let catalog = registry.catalog()?;
    let permitted =
        catalog.layouts().filter(|layout| caller.authorize_layout(layout.name()).is_ok());
    Ok(permitted.cloned().collect())
}
