//! Sets of actors, described by events and the operators of `BITOP`.

use serde::Deserialize;

use super::{Actors, Event};
use crate::domain::calendar::Day;

pub enum Expression {
    /// Those marked on any of the days. `to` defaults to today, and `from` to `to`.
    Marked { event: Event, from: Option<Day>, to: Option<Day> },
    /// Among all actors ever marked.
    Not(Box<Self>),
    /// There is at least one operand.
    Of(Operator, Vec<Self>),
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operator {
    And,
    Or,
    /// In an odd number.
    Xor,
    /// In exactly one.
    One,
    /// In the first and no other.
    Diff,
    /// In another, and not the first.
    Diff1,
    /// In the first and another.
    AndOr,
}

/// An operator part of the way through its operands. Two sets are enough for any number of them.
pub(super) struct Operation {
    operator: Operator,
    /// The first operand, with the later ones folded in where the operator allows that.
    lead: Option<Actors>,
    /// For `one`, those seen twice. For `diff1` and `andor`, those in any later operand.
    aside: Actors,
}

impl Operation {
    pub fn new(operator: Operator) -> Self {
        Self { operator, lead: None, aside: Actors::new() }
    }

    pub fn take(&mut self, mut operand: Actors) {
        let Some(lead) = &mut self.lead else {
            self.lead = Some(operand);
            return;
        };
        match self.operator {
            Operator::And => lead.intersect_with(&operand),
            Operator::Or => lead.union_with(&operand),
            Operator::Xor => lead.symmetric_difference_with(&operand),
            Operator::Diff => lead.difference_with(&operand),
            Operator::Diff1 | Operator::AndOr => self.aside.union_with(&operand),
            Operator::One => {
                lead.symmetric_difference_with(&operand);
                // Whoever the operand has just taken out of the lead was there already.
                operand.difference_with(lead);
                self.aside.union_with(&operand);
            }
        }
    }

    pub fn result(self) -> Actors {
        let (mut lead, mut aside) = (self.lead.unwrap_or_default(), self.aside);
        match self.operator {
            Operator::And | Operator::Or | Operator::Xor | Operator::Diff => {}
            Operator::One => lead.difference_with(&aside),
            Operator::AndOr => lead.intersect_with(&aside),
            Operator::Diff1 => {
                aside.difference_with(&lead);
                return aside;
            }
        }
        lead
    }
}
