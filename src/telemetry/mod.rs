//! Logs, and every metric's name and labels.
//!
//! | Module | Job |
//! |---|---|
//! | `logs` | The log on standard error |
//! | `names` | Every metric's name and help text |
//! | `meters` | Handles to the metrics, with their labels |
//! | `policies` | The series of decisions and reservations, which go when their policy does |

mod logs;
mod meters;
mod names;
mod policies;

pub use self::logs::{Throttle, start_logs};
pub use self::meters::*;
pub use self::names::start_metrics;
pub use self::policies::{PolicyMeters, render_policies};
