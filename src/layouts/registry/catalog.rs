//! The registry as one instance last read it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::hash::{Contents, Entry};
use crate::layouts::layout::Layout;
use crate::layouts::lineage::Lineage;
use crate::layouts::meters;

pub struct Catalog {
    pub(super) revision: Option<String>,
    /// False if Redis lacked something, so that the next refresh reads it all again.
    pub(super) matches_redis: bool,
    pub(super) entries: BTreeMap<String, Entry>,
}

impl Catalog {
    /// An entry that cannot be read is left out, so that the other layouts are still served.
    pub(super) fn parse(contents: &Contents) -> Self {
        let mut entries = BTreeMap::new();
        for (layout, text) in &contents.entries {
            match Entry::parse(text) {
                Ok(entry) => {
                    entries.insert(layout.clone(), entry);
                }
                Err(cause) => tracing::error!(layout, %cause, "cannot read a registry entry"),
            }
        }
        Self { revision: contents.revision.clone(), matches_redis: true, entries }
    }

    pub fn get(&self, layout: &str) -> Option<&Arc<Lineage>> {
        self.entries.get(layout)?.lineage.as_ref()
    }

    pub fn latest(&self, layout: &str) -> Option<&Layout> {
        Some(self.get(layout)?.latest())
    }

    /// The layouts whose records may have a parent in this one.
    pub fn children(&self, layout: &str) -> impl Iterator<Item = &Arc<Layout>> {
        let is_child = move |child: &&Arc<Lineage>| {
            child.linked_versions().any(|version| version.has_parent_in(layout))
        };
        self.lineages().filter(is_child).map(|child| child.latest())
    }

    /// Whether the layout is registered, or once was.
    pub fn has_seen(&self, layout: &str) -> bool {
        self.entries.contains_key(layout)
    }

    /// In order of name.
    pub fn lineages(&self) -> impl Iterator<Item = &Arc<Lineage>> {
        self.entries.values().filter_map(|entry| entry.lineage.as_ref())
    }

    /// The latest version of each layout, in order of name.
    pub fn layouts(&self) -> impl Iterator<Item = &Arc<Layout>> {
        self.lineages().map(|lineage| lineage.latest())
    }
}

/// Keeps the metrics of layouts and their fields in line with the registry.
pub fn publish_changes(before: Option<&Catalog>, after: &Catalog) {
    for layout in before.into_iter().flat_map(Catalog::layouts) {
        if !is_latest_in(after, layout) {
            meters::withdraw(layout);
        }
    }
    for layout in after.layouts() {
        if !before.is_some_and(|before| is_latest_in(before, layout)) {
            meters::publish(layout);
        }
    }
}

fn is_latest_in(catalog: &Catalog, layout: &Layout) -> bool {
    let lineage = catalog.get(layout.name());
    lineage.is_some_and(|lineage| lineage.latest().fingerprint == layout.fingerprint)
}
