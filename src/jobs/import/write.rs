//! Writes the rows of one step of an import, and explains those that did not apply in full.

use std::sync::Arc;

use tokio::time::Instant;

use super::checkpoint::Round;
use crate::id::Id;
use crate::jobs::rows::row::{Row, Subject};
use crate::jobs::rows::validator::label;
use crate::jobs::steps::{Observer, Warning};
use crate::jobs::store::Store;
use crate::layouts::cells::Element;
use crate::layouts::layout::Layout;
use crate::layouts::lineage::Lineage;
use crate::records::update::{
    Action, Applied, Change, Outcome, Target, Update, Write, WriteResult,
};
use crate::redis::{CALL_WEIGHT_MAX, Result, StoreError};

/// Adds the rows as part of `round`, or without one, sets them. It fails only if Redis does.
pub async fn write_rows(
    store: &Store,
    lineage: &Arc<Lineage>,
    rows: &[Row],
    round: Option<&Round<'_>>,
    deadline: Instant,
) -> Result<StepLosses> {
    let layout = lineage.latest();
    let mut losses = StepLosses::default();

    let mut value_rows = Vec::new();
    let mut writes = Vec::new();
    for row in rows {
        if let Some(write) = value_write(layout, row, round) {
            value_rows.push(row);
            writes.push(write);
        }
    }
    if round.is_none() {
        let is_loaded = store.records.loader.load(lineage, &writes, deadline).await?;
        let all = value_rows.into_iter().zip(writes).zip(is_loaded);
        (value_rows, writes) =
            all.filter(|(_, is_loaded)| !is_loaded).map(|(left, _)| left).unzip();
    }
    let receipts = store.records.writer.apply_all(lineage, writes, deadline).await?;
    for (row, receipt) in value_rows.into_iter().zip(receipts) {
        match receipt {
            Ok(receipt) => losses.note_result(layout, row, receipt.result),
            Err(error) => losses.note_error(row, error)?,
        }
    }

    // A record's actors take the expiry of its total, so the totals are written first.
    write_memberships(store, layout, rows, &mut losses, deadline).await?;
    Ok(losses)
}

/// The write for a total or a day. An actor's row has none.
fn value_write(layout: &Layout, row: &Row, round: Option<&Round>) -> Option<Write> {
    let target = match row.subject {
        Subject::Total => Target::Total,
        Subject::Day(day) => Target::Slice(day),
        Subject::Actor(_) => return None,
    };
    let update = match round {
        Some(_) => adding(layout, row),
        None => setting(layout, row),
    };
    Some(Write {
        record: row.record.clone(),
        update: Update { target, ..update },
        idempotency_key: round.map(|round| round.idempotency_key(row)),
    })
}

fn adding(layout: &Layout, row: &Row) -> Update {
    let changes = if layout.definition.mask {
        granting_held_flags(row)
    } else {
        changing_each(row, |value| Action::Add(value.into()))
    };
    Update { changes, ..Update::default() }
}

fn setting(layout: &Layout, row: &Row) -> Update {
    if !layout.definition.mask {
        return Update { changes: changing_each(row, Action::Set), ..Update::default() };
    }
    let flag_count = layout.fields.iter().filter(|flag| !flag.retired).count();
    if row.values.len() == flag_count {
        // A whole mask is cleared at once, which spares a write for each flag that is not held.
        return Update { changes: granting_held_flags(row), replace: true, ..Update::default() };
    }
    Update { changes: changing_each(row, set_flag), ..Update::default() }
}

fn changing_each(row: &Row, action: impl Fn(i64) -> Action) -> Vec<Change> {
    row.values.iter().map(|&(element, value)| Change { element, action: action(value) }).collect()
}

fn granting_held_flags(row: &Row) -> Vec<Change> {
    let held = row.values.iter().filter(|&&(_, value)| value != 0);
    held.map(|&(element, value)| Change { element, action: set_flag(value) }).collect()
}

/// Duplicate rows may have been summed, which takes a flag above 1.
fn set_flag(value: i64) -> Action {
    Action::Set(value.min(1))
}

struct Membership<'a> {
    row: &'a Row,
    actor: &'a Id,
    element: Element,
}

async fn write_memberships(
    store: &Store,
    layout: &Layout,
    rows: &[Row],
    losses: &mut StepLosses,
    deadline: Instant,
) -> Result<()> {
    let memberships = memberships(rows);
    let mut first_rows = Vec::new();
    let mut calls = Vec::new();
    for of_record in memberships.chunk_by(|a, b| a.row.record == b.row.record) {
        for of_call in of_record.chunks(CALL_WEIGHT_MAX) {
            let first_row = of_call[0].row;
            let entries = of_call.iter().map(|entry| (entry.actor, u32::from(entry.element)));
            first_rows.push(first_row);
            calls.push((&first_row.record, entries.collect()));
        }
    }
    let results = store.records.actors.add(layout, &calls, deadline).await;
    for (row, result) in first_rows.into_iter().zip(results) {
        store.records.expiry.note(layout, &row.record.id);
        if let Err(error) = result {
            losses.note_error(row, error)?;
        }
    }
    Ok(())
}

fn memberships(rows: &[Row]) -> Vec<Membership<'_>> {
    let mut memberships = Vec::new();
    for row in rows {
        let Subject::Actor(actor) = &row.subject else { continue };
        for &(element, _) in &row.values {
            memberships.push(Membership { row, actor, element });
        }
    }
    memberships
}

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
            WriteResult::Unexpected { .. } => {}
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
                Outcome::Applied => {}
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
