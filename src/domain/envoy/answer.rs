//! What Envoy is told.

use serde_json::{Map, Value};

use super::limit::Limit;

pub type Metadata = Map<String, Value>;

pub struct Answer {
    pub is_over_limit: bool,
    /// One for each descriptor.
    pub statuses: Vec<Status>,
    /// For Envoy's dynamic metadata, if a rule that was passed has any.
    pub metadata: Option<Metadata>,
}

#[derive(Default)]
pub struct Status {
    pub is_over_limit: bool,
    /// It is 0 over the limit, since Envoy makes its headers from the status with least left.
    pub remaining: u32,
    /// `None` if no limit applies.
    pub standing: Option<Standing>,
}

pub struct Standing {
    pub limit: Limit,
    /// The rule's, or empty.
    pub name: String,
    /// Until the cost fits, or if it does, until more is free. It is rounded up.
    pub reset_seconds: u32,
}

/// Where both have a value, the one that is there stays.
pub fn merge_metadata(into: &mut Metadata, from: &Metadata) {
    for (key, new) in from {
        match (into.get_mut(key), new) {
            (Some(Value::Object(old)), Value::Object(new)) => merge_metadata(old, new),
            (Some(_), _) => {}
            (None, _) => drop(into.insert(key.clone(), new.clone())),
        }
    }
}
