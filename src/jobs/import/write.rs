//! Writes the rows of one step of an import.

use std::sync::Arc;

use tokio::time::Instant;

use super::actors::NewActors;
use super::checkpoint::Round;
use super::losses::StepLosses;
use crate::id::Id;
use crate::jobs::relink::{Relink, relink_all};
use crate::jobs::rows::row::{Row, Subject};
use crate::jobs::store::Store;
use crate::layouts::cells::Element;
use crate::layouts::layout::Layout;
use crate::layouts::lineage::Lineage;
use crate::records::store::actors::edits::Edit;
use crate::records::update::{Action, Change, Target, Update, Write, WriteResult};
use crate::redis::Result;

/// Adds the rows as part of `round`, or without one, sets them. It fails only if Redis does.
pub async fn write_rows(
    store: &Store,
    lineage: &Arc<Lineage>,
    rows: &[Row],
    round: Option<&Round<'_>>,
    new_actors: &mut NewActors,
    deadline: Instant,
) -> Result<StepLosses> {
    let layout = lineage.latest();
    let mut losses = StepLosses::default();

    link_parents(store, lineage, rows, &mut losses).await?;

    // What is left of a total can be negative, so the actors who count in it are written first.
    let counts_actors = round.is_some_and(|round| round.counts_actors);
    let (counted, uncounted): (Vec<_>, Vec<_>) =
        memberships(rows).into_iter().partition(|entry| counts_actors && entry.amount != 0);
    for entry in &counted {
        new_actors.add(&entry.row.record, entry.element, 0);
    }
    for entry in count_actors(store, lineage, counted, &mut losses, deadline).await? {
        new_actors.add(&entry.row.record, entry.element, 1);
    }

    let mut value_rows = Vec::new();
    let mut writes = Vec::new();
    for row in rows {
        if let Some(mut write) = value_write(layout, row, round) {
            if counts_actors && row.subject == Subject::Total {
                for (change, &(element, rest)) in write.update.changes.iter_mut().zip(&row.values) {
                    change.action =
                        Action::Add(new_actors.limit(&row.record, element, rest).into());
                }
            }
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
    join_actors(store, lineage, &uncounted, &mut losses, deadline).await?;
    Ok(losses)
}

async fn link_parents(
    store: &Store,
    lineage: &Arc<Lineage>,
    rows: &[Row],
    losses: &mut StepLosses,
) -> Result<()> {
    let mut first_rows = Vec::new();
    let mut relinks = Vec::new();
    let rows: Vec<_> = rows.iter().filter(|row| row.subject.parent().is_some()).collect();
    for rows in rows.chunk_by(|a, b| a.record == b.record) {
        let parents = rows.iter().filter_map(|row| row.subject.parent());
        let changes = parents.map(|(name, id)| (name.clone(), id.clone())).collect();
        first_rows.push(rows[0]);
        relinks.push(Relink { record: rows[0].record.clone(), stored: Vec::new(), changes });
    }
    for (row, result) in first_rows.into_iter().zip(relink_all(store, lineage, &relinks).await?) {
        if let Err(cause) = result {
            losses.note_error(row, cause.into())?;
        }
    }
    Ok(())
}

/// The write for a total or a day. Other rows have none.
fn value_write(layout: &Layout, row: &Row, round: Option<&Round>) -> Option<Write> {
    let target = match row.subject {
        Subject::Total => Target::Total,
        Subject::Day(day) => Target::Slice(day),
        Subject::Children(_) | Subject::Parent { .. } | Subject::Actor(_) => return None,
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

pub(super) struct Membership<'a> {
    pub row: &'a Row,
    pub actor: &'a Id,
    pub element: Element,
    /// What the value moves by, if the actor is counted: 1 as they join, and -1 as they leave.
    pub amount: i64,
}

/// Has the actors join or leave as a like does, but in no day. Returns those who were not in or out
/// already.
pub(super) async fn count_actors<'a>(
    store: &Store,
    lineage: &Arc<Lineage>,
    memberships: Vec<Membership<'a>>,
    losses: &mut StepLosses,
    deadline: Instant,
) -> Result<Vec<Membership<'a>>> {
    let writes = memberships.iter().map(|entry| {
        let change = Update::single(entry.element, Action::Add(entry.amount.into()));
        let update = Update { actor: Some(entry.actor.clone()), target: Target::Total, ..change };
        Write { record: entry.row.record.clone(), update, idempotency_key: None }
    });
    let receipts = store.records.writer.apply_all(lineage, writes.collect(), deadline).await?;
    let mut changed = Vec::new();
    for (entry, receipt) in memberships.into_iter().zip(receipts) {
        match receipt.map(|receipt| receipt.result) {
            Ok(WriteResult::Applied(_)) => changed.push(entry),
            Ok(result) => losses.note_result(lineage.latest(), entry.row, result),
            Err(error) => losses.note_error(entry.row, error)?,
        }
    }
    Ok(changed)
}

/// Makes the actors members, and moves no value.
async fn join_actors(
    store: &Store,
    lineage: &Arc<Lineage>,
    memberships: &[Membership<'_>],
    losses: &mut StepLosses,
    deadline: Instant,
) -> Result<()> {
    let layout = lineage.latest();
    let edit = |&Membership { row, actor, element, .. }| Edit {
        record: &row.record,
        actor,
        leaves: Some(layout.rivals(element).collect()),
        joins: vec![element],
    };
    let edits: Vec<_> = memberships.iter().map(edit).collect();
    let damaged = store.records.actors.edit(lineage, &edits, deadline).await?;
    for of_record in memberships.chunk_by(|a, b| a.row.record == b.row.record) {
        let row = of_record[0].row;
        store.records.expiry.note(layout, &row.record.id);
        if let Some((_, cause)) = damaged.iter().find(|(record, _)| **record == row.record) {
            losses.note_error(row, cause.clone().into())?;
        }
    }
    Ok(())
}

pub(super) fn memberships(rows: &[Row]) -> Vec<Membership<'_>> {
    let mut memberships = Vec::new();
    for row in rows {
        let Subject::Actor(actor) = &row.subject else { continue };
        for &(element, amount) in &row.values {
            memberships.push(Membership { row, actor, element, amount });
        }
    }
    memberships
}
