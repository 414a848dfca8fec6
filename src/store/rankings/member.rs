//! The names and scores in a ranking's Sorted Set. `docs/storage.md` describes them.

use crate::domain::id::Id;
use crate::domain::layout::{Layout, RecordId};

/// The member that stands for all other records. No id is empty.
pub const OTHERS: &str = "";

/// Stands between a name and the token under which it is set aside. No id has a control character.
const ASIDE: char = '\n';

pub struct Member {
    pub name: String,
    pub ceiling: i64,
}

/// Tells the members that one review has set aside from those of any other.
#[derive(Clone, Copy)]
pub struct Token(u64);

impl Token {
    pub fn new() -> Self {
        Self(getrandom::u64().expect("the system has random numbers"))
    }

    /// The name under which `subject`, an id or [`OTHERS`], is set aside.
    pub fn aside_name(self, subject: &str) -> String {
        format!("{subject}{ASIDE}{:016x}", self.0)
    }
}

impl Member {
    /// The id that the ceiling is for, or [`OTHERS`].
    pub fn subject(&self) -> &str {
        self.name.split_once(ASIDE).map_or(&self.name, |(subject, _)| subject)
    }

    pub fn is_aside(&self) -> bool {
        self.name.contains(ASIDE)
    }

    /// `None` for the others, and for a name that no record of `layout` can have.
    pub fn record(&self, layout: &Layout) -> Option<RecordId> {
        layout.record_id(Id::new(self.subject()).ok()?).ok()
    }
}

/// A score is a double, so a ceiling above 2^53 is rounded up.
pub fn score_of(ceiling: i64) -> f64 {
    let nearest = ceiling as f64;
    let is_too_low = (nearest as i128) < i128::from(ceiling);
    -if is_too_low { nearest.next_up() } else { nearest }
}

pub fn ceiling_of(score: f64) -> i64 {
    -score as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_ceiling_comes_back_lower_than_it_was_stored() {
        let stored = |ceiling| ceiling_of(score_of(ceiling));
        assert_eq!(stored(1 << 53), 1 << 53);
        assert_eq!(stored((1 << 53) + 1), (1 << 53) + 2);
        assert_eq!(stored(i64::MAX - 1), i64::MAX);
    }
}
