//! Makes every lost or refused change visible: in the metrics, and in the list of capped records.

use crate::domain::field::Bound;
use crate::domain::id::Id;
use crate::domain::layout::{Element, Field, Layout};
use crate::domain::update::{Outcome, Verdict};
use crate::store::capped::Capped;
use crate::telemetry::FieldMeters;

pub fn report(capped: &Capped, id: &Id, verdict: &Verdict) {
    let note = |layout: &Layout, field: &Field, element: Element, bound: Bound| {
        // Stopping at zero is what a counter does, not a cap.
        if field.limit(bound) != 0 {
            capped.note(layout.name(), element, bound, id);
        }
    };
    match verdict {
        Verdict::Overflow { found, element, bound } => {
            if let Some((field, meters)) = metered(&found.layout, *element) {
                meters.rejections(bound.as_str()).increment(1);
                note(&found.layout, field, *element, *bound);
            }
        }
        Verdict::Applied(applied) => {
            let layout = &applied.found.layout;
            for effect in &applied.effects {
                let Some((field, meters)) = metered(layout, effect.element) else { continue };
                match effect.outcome {
                    Outcome::Applied => {}
                    Outcome::Wrapped(bound) => meters.wraps(bound.as_str()).increment(1),
                    Outcome::Saturated(bound) => {
                        meters.saturations(bound.as_str()).increment(1);
                        note(layout, field, effect.element, bound);
                    }
                }
                if effect.slice_saturated {
                    meters.slice_saturations().increment(1);
                }
                if field.max > 0 && i128::from(effect.value) * 5 >= i128::from(field.max) * 4 {
                    meters.near_cap().increment(1);
                }
            }
        }
        _ => {}
    }
}

fn metered(layout: &Layout, element: Element) -> Option<(&Field, FieldMeters<'_>)> {
    let field = layout.numbered(element.field).filter(|_| !layout.definition.mask)?;
    Some((field, FieldMeters { layout: layout.name(), field: &field.name }))
}
