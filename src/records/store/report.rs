//! Makes lost changes, refusals and damage visible: in metrics, logs and the list of capped records.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use super::capped::Capped;
use crate::id::Id;
use crate::layouts::cells::{Element, Field};
use crate::layouts::field::Bound;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::Lineage;
use crate::layouts::meters::{FieldMeters, unreadable_records};
use crate::records::update::{Applied, Effect, Outcome, WriteResult};
use crate::redis::{StoreError, Unreadable};
use crate::telemetry::Throttle;

/// A value is near its cap from this share of its max on.
const NEAR_CAP_PERCENT: i128 = 80;

pub fn write_result(capped: &Capped, id: &Id, result: &WriteResult) {
    match result {
        WriteResult::Overflow { found, element, bound } => {
            if let Some(counter) = Counter::find(&found.layout, *element) {
                counter.meters().rejections(*bound).increment(1);
                counter.note_cap(capped, id, *bound);
            }
        }
        WriteResult::Applied(applied) => {
            for effect in &applied.effects {
                if let Some(counter) = Counter::find(&applied.found.layout, effect.element) {
                    counter.report(capped, id, effect);
                }
            }
        }
        _ => {}
    }
}

/// Counts a record that gave no number, logs at most one a second, and returns its error.
pub fn unreadable(lineage: &Lineage, record: &RecordId, cause: &Unreadable) -> StoreError {
    static THROTTLE: Throttle = Throttle::new(1);

    let layout = lineage.latest().name();
    unreadable_records(layout).increment(1);
    if THROTTLE.admit().is_some() {
        tracing::warn!(layout, id = record.id.as_str(), %cause, "a record cannot be read");
    }
    StoreError::Unreadable(cause.clone())
}

/// As [`unreadable`], for what a scan has found. `what` names the key.
pub fn unreadable_key(lineage: &Lineage, what: &str, cause: &Unreadable) {
    static THROTTLE: Throttle = Throttle::new(1);

    let layout = lineage.latest().name();
    unreadable_records(layout).increment(1);
    if THROTTLE.admit().is_some() {
        tracing::warn!(layout, what, %cause, "a key cannot be read");
    }
}

/// The fields that some writes have saturated, for a command, whose metrics nobody reads.
#[derive(Default)]
pub struct Saturations(Mutex<BTreeSet<String>>);

impl Saturations {
    pub fn fields(&self) -> Vec<String> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    pub fn note(&self, Applied { found, effects }: &Applied) {
        for effect in effects.iter().filter(|it| matches!(it.outcome, Outcome::Saturated(_))) {
            let field = &found.layout.field_of(effect.element).name;
            let name = format!("`{field}` of {}", found.layout.name());
            self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(name);
        }
    }
}

/// One value of a layout with fields. The flags of a mask have no caps to report.
struct Counter<'a> {
    layout: &'a Layout,
    field: &'a Field,
    element: Element,
}

impl<'a> Counter<'a> {
    fn find(layout: &'a Layout, element: Element) -> Option<Self> {
        if layout.definition.mask {
            return None;
        }
        Some(Self { layout, field: layout.numbered(element.field)?, element })
    }

    fn meters(&self) -> FieldMeters<'a> {
        FieldMeters { layout: self.layout, field: self.field }
    }

    fn report(&self, capped: &Capped, id: &Id, effect: &Effect) {
        match effect.outcome {
            Outcome::Applied => {}
            Outcome::Repeated => return,
            Outcome::Wrapped(bound) => self.meters().wraps(bound).increment(1),
            Outcome::Saturated(bound) => {
                self.meters().saturations(bound).increment(1);
                self.note_cap(capped, id, bound);
            }
        }
        if effect.slice_saturated {
            self.meters().slice_saturations().increment(1);
        }
        let max = i128::from(self.field.max);
        if max > 0 && i128::from(effect.value) * 100 >= max * NEAR_CAP_PERCENT {
            self.meters().near_cap().increment(1);
        }
    }

    fn note_cap(&self, capped: &Capped, id: &Id, bound: Bound) {
        // Stopping at zero is what a counter does, so it is not listed as a cap.
        if self.field.limit(bound) != 0 {
            capped.note(self.layout.name(), self.element, bound, id);
        }
    }
}
