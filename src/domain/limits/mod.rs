//! Rate-limit policies, and the answer to a hit.
//!
//! | Module | Job |
//! |---|---|
//! | `policy` | What the config file says of one policy |
//! | `window`, `period` | One of its limits, and the calendar's days, weeks and months |
//! | `address`, `exemptions` | IP addresses as ids, and the ids that are never limited |
//! | `limiter` | One id under one policy, and a hit on it |
//! | `evaluation` | What Redis says of a hit |

mod address;
mod evaluation;
mod exemptions;
mod limiter;
mod period;
mod policy;
mod window;

pub use self::address::AddressPrefixes;
pub use self::evaluation::{Evaluation, Usage, Verdict};
pub use self::exemptions::{Exemptions, looks_like_a_range};
pub use self::limiter::{Hit, Limiter, Plan, StoredId};
pub use self::period::{BillingDate, Period};
pub use self::policy::{Gate, Policy, Tier, is_refused};
pub use self::window::{Span, Window};
