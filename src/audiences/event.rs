//! Events, what callers report of them, and the marks that record that.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::days::{Calendar, OutsideRetention};
use crate::calendar::Day;
use crate::id::{Id, check_name};

/// The name of something that actors do, such as `view`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Event(Arc<str>);

impl Event {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Event {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        check_name(&name)?;
        Ok(Self(name.into()))
    }
}

/// One event on one day, which is what a bitmap stands for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventDay {
    pub event: Event,
    pub day: Day,
}

/// The fact that an actor did something on a day.
pub struct Mark {
    pub actor: Id,
    pub of: EventDay,
}

/// Something that an actor did.
pub struct Activity {
    pub event: Event,
    pub actor: Id,
    /// The time that picks the day. By default, now.
    pub at: Option<Timestamp>,
}

impl Activity {
    pub fn into_mark(self, calendar: &Calendar, now: Timestamp) -> Result<Mark, OutsideRetention> {
        let day = calendar.day_of(self.at, now)?;
        Ok(Mark { actor: self.actor, of: EventDay { event: self.event, day } })
    }
}
