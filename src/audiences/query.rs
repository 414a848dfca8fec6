//! What every query has in common: sets of actors, described by events and the operators of `BITOP`.

use fixedbitset::FixedBitSet;
use serde::Deserialize;

use super::days::InvalidQuery;
use super::event::{Event, EventDay};
use crate::bounds::EVENT_DAYS_MAX;
use crate::calendar::Day;

/// A set of one chunk's actors, with a bit for each. Actors beyond its length are not in it.
pub type Actors = FixedBitSet;

/// A query is answered one chunk of actors at a time. It names the bitmaps that it needs, and is
/// then fed them one by one, so that it never holds them all.
pub trait Query: Send + 'static {
    /// The bitmaps that it needs of each chunk, in the order in which it takes them.
    fn reads(&self) -> &[EventDay];

    /// Starts on a chunk. `everyone` leaves out erased actors, who must not be counted.
    fn begin(&mut self, everyone: Actors);

    /// Takes the next of [`Self::reads`].
    fn feed(&mut self, actors: Actors);
}

pub(super) fn check_read_count(count: usize) -> Result<(), InvalidQuery> {
    if count > EVENT_DAYS_MAX {
        return Err(InvalidQuery::Invalid(format!(
            "a query reads at most {EVENT_DAYS_MAX} event-days: ask about fewer events or days"
        )));
    }
    Ok(())
}

pub enum Expression {
    /// Those marked on any of the days. `to` defaults to today, and `from` to `to`.
    Marked { event: Event, from: Option<Day>, to: Option<Day> },
    /// All actors ever marked, except those in the expression.
    Not(Box<Self>),
    /// An operator and its operands, of which there is at least one.
    Of(Operator, Vec<Self>),
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operator {
    And,
    Or,
    /// Those in an odd number of operands.
    Xor,
    /// Those in exactly one operand.
    One,
    /// Those in the first operand and in no other.
    Diff,
    /// Those in a later operand and not in the first.
    Diff1,
    /// Those in the first operand and in a later one.
    AndOr,
}

/// Applies an operator to operands that arrive one at a time. Two sets are enough for any number.
pub(super) struct Accumulator {
    operator: Operator,
    /// The first operand, with the later ones folded in where the operator allows that.
    main: Option<Actors>,
    /// For `one`, those seen twice. For `diff1` and `andor`, those in any later operand.
    extra: Actors,
}

impl Accumulator {
    pub fn new(operator: Operator) -> Self {
        Self { operator, main: None, extra: Actors::new() }
    }

    pub fn add(&mut self, mut operand: Actors) {
        let Some(main) = &mut self.main else {
            self.main = Some(operand);
            return;
        };
        match self.operator {
            Operator::And => main.intersect_with(&operand),
            Operator::Or => main.union_with(&operand),
            Operator::Xor => main.symmetric_difference_with(&operand),
            Operator::Diff => main.difference_with(&operand),
            Operator::Diff1 | Operator::AndOr => self.extra.union_with(&operand),
            Operator::One => {
                main.symmetric_difference_with(&operand);
                // Whoever is in the operand and no longer in `main` has now been seen twice.
                operand.difference_with(main);
                self.extra.union_with(&operand);
            }
        }
    }

    pub fn finish(self) -> Actors {
        let mut main = self.main.unwrap_or_default();
        let mut extra = self.extra;
        match self.operator {
            Operator::And | Operator::Or | Operator::Xor | Operator::Diff => main,
            Operator::One => {
                main.difference_with(&extra);
                main
            }
            Operator::AndOr => {
                main.intersect_with(&extra);
                main
            }
            Operator::Diff1 => {
                extra.difference_with(&main);
                extra
            }
        }
    }
}
