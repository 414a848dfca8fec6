//! Makes lost changes, refusals and damage visible: in metrics, logs and the list of capped records.

use crate::domain::cells::{Element, Field};
use crate::domain::codec::Unreadable;
use crate::domain::field::Bound;
use crate::domain::id::Id;
use crate::domain::layout::{Layout, RecordId};
use crate::domain::lineage::Lineage;
use crate::domain::receipt::{Effect, Outcome, WriteResult};
use crate::store::capped::Capped;
use crate::store::error::StoreError;
use crate::telemetry::{self, FieldMeters, Throttle};

/// A value is near its cap from this share of its max on.
const NEAR_CAP_PERCENT: i128 = 80;

pub fn write_result(capped: &Capped, id: &Id, result: &WriteResult) {
    match result {
        WriteResult::Overflow { found, element, bound } => {
            if let Some(counter) = Counter::find(&found.layout, *element) {
                counter.meters().rejections(bound.as_str()).increment(1);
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
    static THROTTLE: Throttle = Throttle::new();

    let layout = lineage.latest().name();
    telemetry::unreadable_records(layout).increment(1);
    if THROTTLE.admits() {
        tracing::warn!(layout, id = record.id.as_str(), %cause, "a record cannot be read");
    }
    StoreError::Unreadable(cause.clone())
}

/// As [`unreadable`], for what a scan has found. `what` names the key.
pub fn unreadable_key(lineage: &Lineage, what: &str, cause: &Unreadable) {
    static THROTTLE: Throttle = Throttle::new();

    let layout = lineage.latest().name();
    telemetry::unreadable_records(layout).increment(1);
    if THROTTLE.admits() {
        tracing::warn!(layout, what, %cause, "a key cannot be read");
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
        FieldMeters { layout: self.layout.name(), field: &self.field.name }
    }

    fn report(&self, capped: &Capped, id: &Id, effect: &Effect) {
        match effect.outcome {
            Outcome::Applied => {}
            Outcome::Wrapped(bound) => self.meters().wraps(bound.as_str()).increment(1),
            Outcome::Saturated(bound) => {
                self.meters().saturations(bound.as_str()).increment(1);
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
