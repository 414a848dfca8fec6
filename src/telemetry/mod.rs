//! Logs, and every metric's name and labels.
//!
//! | Module | Job |
//! |---|---|
//! | `logs` | The log on standard error |
//! | `names` | Every metric's name and help text |
//! | `meters` | Handles to the metrics, with their labels |
//! | `policies`, `envoy` | The series of each policy, and of each of Envoy's rules |
//! | `removable` | Lets those go when a reload removes what they count |

mod envoy;
mod logs;
mod meters;
mod names;
mod policies;
mod removable;

pub use self::envoy::{RuleMeters, render_envoy_rules};
pub use self::logs::{Throttle, start_logs};
pub use self::meters::*;
pub use self::names::start_metrics;
pub use self::policies::{PolicyMeters, render_policies};
