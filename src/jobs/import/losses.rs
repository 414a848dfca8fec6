//! Explains the writes of an import that did not apply in full.

use crate::jobs::rows::row::{Row, Subject};
use crate::jobs::rows::validator::label;
use crate::jobs::steps::{Observer, Warning};
use crate::layouts::layout::Layout;
use crate::records::update::{Applied, Outcome, WriteResult};
use crate::redis::{Result, StoreError};

#[derive(Default)]
pub struct StepLosses {
    lost_writes: Vec<LostWrite>,
    wraps: u64,
}

struct LostWrite {
    line: Option<u64>,
    row: String,
    cause: String,
}

impl StepLosses {
    pub fn count(&self) -> u64 {
        self.lost_writes.len() as u64
    }

    /// How many values wrapped around. That is what a `wrap` field is for, so these are not lost.
    pub fn wraps(&self) -> u64 {
        self.wraps
    }

    pub fn warn(&self, observer: &dyn Observer) {
        for LostWrite { line, row, cause } in &self.lost_writes {
            observer.warn(Warning::LostWrite { line: *line, row, cause });
        }
    }

    pub fn note_result(&mut self, layout: &Layout, row: &Row, result: WriteResult) {
        match result {
            WriteResult::Applied(applied) => self.note_applied(layout, row, &applied),
            WriteResult::Overflow { element, .. } if let Subject::Actor(actor) = &row.subject => {
                let (actor, field) = (actor.as_str(), label(layout, element));
                self.push(row, format!("{actor:?} is refused, since `{field}` is at its max"));
            }
            WriteResult::Overflow { found, element, bound } => {
                let cause = format!(
                    "refused, with its other fields: adding {} to {} takes `{}` past its {}",
                    row.value(element),
                    found.get(element).unwrap_or_default(),
                    label(layout, element),
                    bound.as_str()
                );
                self.push(row, cause);
            }
            WriteResult::FieldDropped => {
                self.push(row, "not written: a field has just been dropped".to_owned());
            }
            // Expired days were counted when the source was checked.
            WriteResult::OutsideRetention(_) => {}
            // An earlier run added this key of a source Redis, and its values have changed since.
            WriteResult::Mismatch => {}
            WriteResult::Unchanged(_) => {}
            // An import sends no expected values, so it never gets this result.
            WriteResult::Unexpected { .. } | WriteResult::Delivered => {}
        }
    }

    /// A damaged key stops only its own write. Any other error is returned, and stops the import.
    pub fn note_error(&mut self, row: &Row, error: StoreError) -> Result<()> {
        let StoreError::Unreadable(_) = error else { return Err(error) };
        self.push(row, format!("not written: {error}"));
        Ok(())
    }

    fn note_applied(&mut self, layout: &Layout, row: &Row, applied: &Applied) {
        let mut saturations = Vec::new();
        for effect in &applied.effects {
            match effect.outcome {
                Outcome::Applied | Outcome::Repeated => {}
                Outcome::Wrapped(_) => self.wraps += 1,
                Outcome::Saturated(_) => saturations.push(format!(
                    "`{}` saturated at {} when {} was added to {}",
                    label(layout, effect.element),
                    effect.value,
                    row.value(effect.element),
                    effect.previous
                )),
            }
        }
        if !saturations.is_empty() {
            self.push(row, saturations.join("; "));
        }
    }

    fn push(&mut self, row: &Row, cause: String) {
        let line = (row.line != Row::NO_LINE).then_some(row.line);
        self.lost_writes.push(LostWrite { line, row: row.to_string(), cause });
    }
}
