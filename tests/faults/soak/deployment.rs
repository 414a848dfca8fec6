//! The Redis servers of a soak, and what can happen to them.

use crate::faults::rig::{Calendar, Fault};
use crate::support::Redis;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    Midnight,
    Fault(Fault),
    PlannedFailover,
    FailoverAfterKill,
    AutomaticFailover,
    SlotMove,
    LateWrite,
    InstanceKill,
}

pub trait Deployment {
    /// What happens to Redis on every day after its midnight, in order.
    const EVENTS: &[Event];

    fn start(calendar: &Calendar) -> Self;

    fn url(&self) -> String;

    /// What `serve` needs in order to lose no acknowledged write here.
    fn flags(&self) -> &[&str];

    /// Each call picks the next of the primaries.
    fn next_primary(&mut self) -> &mut Redis;

    /// Returns once it is over. An outage lasts as long as `outage` runs, and a slot that moves is
    /// the one of `busy_tag`.
    fn undergo(&mut self, event: Event, busy_tag: &str, outage: impl FnOnce());

    /// Ends the faults that go on between events, and returns how many replies they have lost.
    fn calm_down(&self) -> u64;
}
