//! Envoy's requests, and the rules that match them, with the meaning that envoyproxy/ratelimit gives.
//!
//! | Module | Job |
//! |---|---|
//! | `request`, `answer` | What Envoy asks, and what it is told |
//! | `limit` | So many requests a unit of time |
//! | `rules` | A domain's tree of rules, and the search for a descriptor's |
//! | `names` | The policy and the id under which a descriptor is counted |

mod answer;
mod limit;
mod names;
mod request;
mod rules;

pub use self::answer::{Answer, Metadata, Standing, Status, merge_metadata};
pub use self::limit::{Limit, Unit};
pub use self::names::{POLICY_PREFIX, descriptor_id, policy_name};
pub use self::request::{Descriptor, Entry, Request};
pub use self::rules::{Domain, Level, Node, Rule};
