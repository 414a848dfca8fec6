//! Fields that are weighted sums of others. They are worked out when read, and take no storage.

use std::collections::BTreeMap;

use super::cells::{Element, Field, Part};
use super::definition::DefinitionError;
use super::layout::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term {
    /// Of a stored field.
    pub element: Element,
    pub weight: i64,
}

impl Layout {
    pub fn sums(&self) -> impl Iterator<Item = &Field> + Clone {
        self.sums.iter().map(|&position| &self.fields[position])
    }

    pub(super) fn work_out_sums(&mut self) -> Result<(), DefinitionError> {
        for position in 0..self.fields.len() {
            let field = &self.fields[position];
            let Some(weights) = &field.sum else { continue };
            let Sum { terms, min, max, has_history } = Sum::new(self, &field.name, weights)
                .map_err(|cause| field.error(position, cause))?;
            let field = &mut self.fields[position];
            (field.terms, field.has_history) = (terms, has_history);
            (field.definition.min, field.definition.max) = (min, max);
            self.sums.push(position);
        }
        Ok(())
    }
}

/// What follows from a sum's weights.
struct Sum {
    terms: Vec<Term>,
    min: i64,
    max: i64,
    has_history: bool,
}

impl Sum {
    /// `name` is the sum's own. An error is a cause, before which the caller puts that name.
    fn new(layout: &Layout, name: &str, weights: &BTreeMap<String, i64>) -> Result<Self, String> {
        let mut terms = Vec::new();
        let mut has_history = true;
        for (label, &weight) in weights {
            let element = layout.element(label)?;
            let field = layout.field_of(element);
            if field.name == name {
                return Err("a sum cannot have itself as a term".into());
            } else if field.is_sum() {
                return Err(format!("`{label}` is a sum too: name its terms here"));
            } else if weight == 0 {
                return Err(format!("the weight of `{label}` is 0: leave the term out"));
            }
            has_history &= field.has_history;
            terms.push(Term { element, weight });
        }
        if terms.is_empty() {
            return Err("`sum` is empty: write it as in `{ up = 1, down = -1 }`".into());
        }
        terms.sort_unstable();
        let (min, max) = range(layout, &terms, Part::Total)
            .ok_or("its range is beyond 64 bits: narrow its terms, or lower their weights")?;
        // A day's net change has twice the range of a total.
        has_history &= range(layout, &terms, Part::Slice).is_some();
        Ok(Self { terms, min, max, has_history })
    }
}

/// `None` if it does not fit 64 bits, or a term has no place in `part`.
fn range(layout: &Layout, terms: &[Term], part: Part) -> Option<(i64, i64)> {
    // Every range holds 0, so both ends only grow, and no step can overflow unless the result does.
    terms.iter().try_fold((0_i64, 0_i64), |(min, max), &Term { element, weight }| {
        let cells = layout.cells(element, part)?;
        let ends = (cells.min.checked_mul(weight)?, cells.max.checked_mul(weight)?);
        Some((min.checked_add(ends.0.min(ends.1))?, max.checked_add(ends.0.max(ends.1))?))
    })
}
