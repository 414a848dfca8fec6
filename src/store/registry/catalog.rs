//! The registry as one instance last read it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::entry::Entry;
use crate::domain::field::{Bound, Overflow};
use crate::domain::layout::{Field, Layout};
use crate::domain::lineage::Lineage;
use crate::telemetry::{self, FieldMeters};

pub struct Catalog {
    pub(super) revision: Option<String>,
    /// False if Redis lacked something, so that the next refresh reads it all again.
    pub(super) settled: bool,
    pub(super) entries: BTreeMap<String, Entry>,
}

impl Catalog {
    pub(super) fn read(revision: Option<String>, texts: &HashMap<String, String>) -> Self {
        let entries = texts.iter().filter_map(|(layout, text)| {
            let entry = Entry::parse(text).inspect_err(
                |cause| tracing::error!(layout, %cause, "cannot read a registry entry"),
            );
            Some((layout.clone(), entry.ok()?))
        });
        Self { revision, settled: true, entries: entries.collect() }
    }

    pub fn get(&self, layout: &str) -> Option<&Arc<Lineage>> {
        self.entries.get(layout)?.lineage.as_ref()
    }

    /// Whether the layout is registered, or once was.
    pub fn has_seen(&self, layout: &str) -> bool {
        self.entries.contains_key(layout)
    }

    /// In order of name.
    pub fn lineages(&self) -> impl Iterator<Item = &Arc<Lineage>> {
        self.entries.values().filter_map(|entry| entry.lineage.as_ref())
    }

    pub fn layouts(&self) -> impl Iterator<Item = &Arc<Layout>> {
        self.lineages().map(|lineage| lineage.latest())
    }

    /// Brings the metrics in line with what has changed since `before`.
    pub(super) fn announce(&self, before: Option<&Self>) {
        let lacks = |catalog: &Self, layout: &Layout| {
            catalog
                .get(layout.name())
                .is_none_or(|other| other.latest().fingerprint != layout.fingerprint)
        };
        for old in before.into_iter().flat_map(Self::layouts).filter(|old| lacks(self, old)) {
            telemetry::set_layout_version(old.name(), 0);
            counters(old).for_each(|(field, meters)| meters.set_info(field.alert, false));
        }
        for layout in self.layouts().filter(|new| before.is_none_or(|before| lacks(before, new))) {
            tracing::info!(
                layout = layout.name(),
                version = layout.definition.version,
                "layout in use"
            );
            telemetry::set_layout_version(layout.name(), layout.definition.version);
            telemetry::unreadable_records(layout.name()).increment(0);
            counters(layout).for_each(|(field, meters)| declare(layout, field, meters));
        }
    }
}

fn counters(layout: &Layout) -> impl Iterator<Item = (&Field, FieldMeters<'_>)> {
    let fields = layout.fields.iter().filter(|_| !layout.definition.mask);
    fields.map(|field| (field, FieldMeters { layout: layout.name(), field: &field.name }))
}

/// Starts every series that the field can have at 0, so that its first event is an increase.
fn declare(layout: &Layout, field: &Field, meters: FieldMeters) {
    meters.set_info(field.alert, true);
    meters.near_cap().increment(0);
    for bound in Bound::BOTH {
        meters.set_bound(bound.as_str(), field.limit(bound));
        match field.overflow {
            Overflow::Sat => meters.saturations(bound.as_str()).increment(0),
            Overflow::Fail => meters.rejections(bound.as_str()).increment(0),
            Overflow::Wrap => meters.wraps(bound.as_str()).increment(0),
        }
    }
    if layout.definition.total {
        // Under any policy, a like that cannot count is refused, and an unlike stops at the bound.
        meters.rejections(Bound::Max.as_str()).increment(0);
        meters.saturations(Bound::Min.as_str()).increment(0);
        if field.has_history {
            meters.slice_saturations().increment(0);
        }
    }
}
