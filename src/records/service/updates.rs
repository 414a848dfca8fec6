//! Turns what a caller asks for into a valid [`Update`].

use jiff::Timestamp;

use crate::bounds::WRITE_VALUES_MAX;
use crate::http::{Problem, Result};
use crate::id::Id;
use crate::layouts::cells::Element;
use crate::layouts::permitted::PermittedLayout;
use crate::records::update::{Action, Change, Target, Update};

const DEFAULT_STEP: i64 = 1;

#[derive(Clone, Copy)]
pub enum Direction {
    Up,
    Down,
}

/// An integer for the field of this name.
pub struct Amount {
    pub field: String,
    pub value: i64,
}

/// Changes to several fields, which apply together or not at all.
pub struct Patch {
    pub increments: Vec<Amount>,
    pub sets: Vec<Amount>,
    /// Values that the record must have, or nothing changes.
    pub expects: Vec<Amount>,
    /// When it happened, which picks the day.
    pub at: Option<Timestamp>,
}

impl Patch {
    pub(super) fn value_count(&self) -> usize {
        self.increments.len() + self.sets.len() + self.expects.len()
    }
}

/// Adds to one field, or subtracts from it.
pub fn step(
    element: Element,
    direction: Direction,
    by: Option<i64>,
    at: Option<Timestamp>,
) -> Update {
    let action = add(direction, by.unwrap_or(DEFAULT_STEP));
    Update { target: target(at), ..Update::single(element, action) }
}

pub fn set(element: Element, value: i64) -> Update {
    Update::single(element, Action::Set(value))
}

/// Counts an actor in a field, or takes their count back, unless that is done already.
pub fn count_actor(
    layout: &PermittedLayout,
    element: Element,
    actor: Id,
    direction: Direction,
) -> Result<Update> {
    layout.check_has_actors()?;
    Ok(Update { actor: Some(actor), ..Update::single(element, add(direction, 1)) })
}

pub fn patch(layout: &PermittedLayout, patch: Patch) -> Result<Update> {
    let count = patch.value_count();
    if count > WRITE_VALUES_MAX {
        return Err(Problem::invalid(format!(
            "a write changes and expects at most {WRITE_VALUES_MAX} values, not {count}"
        )));
    }

    let mut update = Update { target: target(patch.at), ..Update::default() };
    for Amount { field, value } in patch.increments {
        let element = layout.element(&field)?;
        update.changes.push(Change { element, action: Action::Add(value.into()) });
    }
    for Amount { field, value } in patch.sets {
        let element = layout.element(&field)?;
        update.changes.push(Change { element, action: Action::Set(value) });
    }
    for Amount { field, value } in patch.expects {
        update.expects.push((layout.element(&field)?, value));
    }

    if update.changes.is_empty() {
        let cause = "there is nothing to change: give `incr` or `set` a field";
        return Err(Problem::invalid(cause));
    }
    if let Some(repeated) = update.normalize()
        && let Some(field) = layout.latest().numbered(repeated.field)
    {
        let label = field.label(repeated.index);
        let cause = format!("`{label}` is repeated, or both set and incremented");
        return Err(Problem::invalid(cause));
    }
    Ok(update)
}

fn add(direction: Direction, amount: i64) -> Action {
    match direction {
        Direction::Up => Action::Add(i128::from(amount)),
        Direction::Down => Action::Add(-i128::from(amount)),
    }
}

fn target(at: Option<Timestamp>) -> Target {
    at.map_or(Target::Now, Target::At)
}
