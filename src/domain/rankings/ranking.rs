//! Names one ranking of a layout.

use crate::domain::calendar::Day;
use crate::domain::cells::Element;

/// One value of every record, in the slices of `day` or else in the totals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ranking {
    pub element: Element,
    pub day: Option<Day>,
}
