//! Rate limits.
//!
//! | Module | Job |
//! |---|---|
//! | `operations` | Hits, windows, charges, refunds and resets |
//! | `permitted` | Authorizes a policy, turns an id into its limiter, and checks a cost |
//! | `decision` | Applies exemptions, shadow mode and failing open to what Redis says of a hit |
//! | `quota` | What is left in each window, and which holds a caller back most |
//! | `checks` | Several hits that are all charged, or none |
//! | `reservations`, `ticket` | Reserves, settles and renews; and what a reservation's text holds |
//! | `overrides` | An id's own limits |
//! | `oversight` | Lists the policies, the ids refused last, and the overrides |
//! | `gate` | Finds the id of a request that a proxy asks about |

mod checks;
mod decision;
mod gate;
mod operations;
mod overrides;
mod oversight;
mod permitted;
mod quota;
mod reservations;
mod ticket;

pub use self::checks::{Check, CheckDecisions};
pub use self::decision::{Decision, Denial, longest_denial};
pub use self::gate::proxied_id;
pub use self::operations::LimitService;
pub use self::overrides::OverrideRequest;
pub use self::permitted::{Cost, PermittedLimiter, PermittedPolicy, PolicyChoice};
pub use self::quota::{WindowQuota, most_restrictive, window_quotas};
pub use self::reservations::Settlement;
pub use crate::store::limits::{LimiterState, Override, Refusal, WindowState};
