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
    /// Whose increments they are, in fields with `once`.
    pub actor: Option<Id>,
}

/// An amount for one field. The members are those of a [`Patch`].
pub struct Step {
    pub by: Option<i64>,
    pub at: Option<Timestamp>,
    pub actor: Option<Id>,
}

impl Patch {
    pub(super) fn value_count(&self) -> usize {
        self.increments.len() + self.sets.len() + self.expects.len()
    }
}

/// Adds to one field, or subtracts from it.
pub fn step(
    layout: &PermittedLayout,
    element: Element,
    direction: Direction,
    step: Step,
) -> Result<Update> {
    let change = Update::single(element, add(direction, step.by.unwrap_or(DEFAULT_STEP)));
    checked(layout, Update { target: target(step.at), viewer: step.actor, ..change })
}

pub fn set(layout: &PermittedLayout, element: Element, value: i64) -> Result<Update> {
    checked(layout, Update::single(element, Action::Set(value)))
}

/// Counts an actor in a field, or takes their count back, unless that is done already.
pub fn count_actor(
    layout: &PermittedLayout,
    element: Element,
    actor: Id,
    direction: Direction,
) -> Result<Update> {
    layout.check_counts_actors(element)?;
    Ok(Update { actor: Some(actor), ..Update::single(element, add(direction, 1)) })
}

pub fn patch(layout: &PermittedLayout, patch: Patch) -> Result<Update> {
    let count = patch.value_count();
    if count > WRITE_VALUES_MAX {
        return Err(Problem::invalid(format!(
            "a write changes and expects at most {WRITE_VALUES_MAX} values, not {count}"
        )));
    }

    let mut update = Update { target: target(patch.at), viewer: patch.actor, ..Update::default() };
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
    checked(layout, update)
}

/// Refuses an update that writes a sum, or whose actor is missing or would go unheeded.
fn checked(layout: &PermittedLayout, update: Update) -> Result<Update> {
    update.elements().try_for_each(|element| layout.check_is_stored(element))?;
    let field_of = |change: &Change| layout.latest().field_of(change.element);
    let mut counted_once = update.changes.iter().filter(|change| field_of(change).once.is_some());
    if update.viewer.is_some() && counted_once.next().is_none() {
        return Err(Problem::invalid(
            "`actor` is for a field with `once`, and none is changed: to count an actor once for \
             good, use `PUT .../actors/{actor}`",
        ));
    }
    match counted_once.find(|change| update.viewer.is_none() && change.is_increment()) {
        Some(change) => Err(Problem::invalid(format!(
            "`{}` has `once`, so an increment needs an `actor`",
            field_of(change).name
        ))),
        None => Ok(update),
    }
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
