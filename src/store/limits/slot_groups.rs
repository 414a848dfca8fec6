//! Divides a request's checks among the slots that hold them.

use std::collections::BTreeMap;

use super::protocol::calls::Check;
use crate::redis::{Redis, Slot};

/// The checks of one slot, which share a script call.
#[derive(Default)]
pub struct SlotGroup<'a> {
    pub checks: Vec<&'a Check>,
    /// Where each check stands in the request.
    pub positions: Vec<usize>,
}

pub fn group_by_slot<'a>(redis: &Redis, checks: &'a [Check]) -> Vec<SlotGroup<'a>> {
    let mut groups = BTreeMap::<Slot, SlotGroup>::new();
    for (position, check) in checks.iter().enumerate() {
        let group = groups.entry(redis.slot(check.target.keys.stem())).or_default();
        group.checks.push(check);
        group.positions.push(position);
    }
    groups.into_values().collect()
}
