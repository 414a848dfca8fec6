//! Settles and renews reservations. `check` opens them.
//!
//! Each slot remembers by itself whether its part is settled, so after a failure in one of them, the
//! whole can be sent again.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::time::Instant;

use super::calls::{self, Action, Check, group_by_slot};
use super::keys::LimiterKeys;
use super::replies::{self, Standing};
use super::target::Target;
use crate::digest::Digest;
use crate::limits::policy::{Plan, Policy, StoredId};
use crate::redis::{Access, Cause, Context, Result, StoreError, Workload, call_on_its_day};

/// A reservation that a caller holds, as Redis knows it.
pub struct HeldReservation {
    pub name: Digest,
    /// There is at least one, and no limiter comes twice.
    pub checks: Vec<HeldCheck>,
    /// Set if it was given without Redis's answer. Until this time, it need not be stored.
    pub adopt_until: Option<Timestamp>,
}

pub struct HeldCheck {
    pub policy: Arc<Policy>,
    pub plan: Plan,
    pub id: StoredId,
    /// What it is to be settled for.
    pub cost: u64,
}

pub struct Reservations {
    pub(super) context: Context,
}

impl Reservations {
    pub async fn settle(
        &self,
        reservation: &HeldReservation,
        deadline: Instant,
    ) -> Result<Standing> {
        self.apply(reservation, Action::Settle, deadline).await
    }

    /// Has it expire `ttl` from now.
    pub async fn renew(
        &self,
        reservation: &HeldReservation,
        ttl: Duration,
        deadline: Instant,
    ) -> Result<Standing> {
        self.apply(reservation, Action::Renew { ttl_ms: ttl.as_millis() as u64 }, deadline).await
    }

    async fn apply(
        &self,
        reservation: &HeldReservation,
        action: Action,
        deadline: Instant,
    ) -> Result<Standing> {
        let context = &self.context;
        let checks: Vec<_> = reservation.checks.iter().map(|held| self.check_of(held)).collect();
        let windows = checks.iter().map(|check| check.target.policy.windows.len()).sum();
        let _admission = context.redis.admit(Workload::Checks, windows)?;

        let HeldReservation { name, adopt_until, .. } = *reservation;
        let groups = group_by_slot(&context.redis, &checks);
        let parts = groups.iter().map(async |group| {
            let prepare =
                |now| calls::settle(context, name, &group.checks, action, adopt_until, now);
            let (reply, _) = call_on_its_day(context, Access::Write, prepare, deadline).await?;
            replies::standing(reply)
        });
        combine(join_all(parts).await)
    }

    fn check_of(&self, held: &HeldCheck) -> Check {
        let keys = LimiterKeys::of_stored(&self.context.namespace, &held.policy, &held.id);
        let target = Target { policy: Arc::clone(&held.policy), plan: held.plan, keys };
        Check { target, cost: held.cost }
    }
}

/// If one slot has changed and another has not, neither a 200 nor "nothing was written" is true.
fn combine(parts: Vec<Result<Standing>>) -> Result<Standing> {
    let open = parts.iter().flatten().find(|part| matches!(part, Standing::Open { .. })).copied();
    let errors = parts.iter().filter_map(|part| part.as_ref().err());
    let failure = errors.max_by_key(|error| error.is_outcome_unknown()).cloned();
    let is_partly_unknown = parts.iter().flatten().any(|&part| part == Standing::Unknown);
    match (open, failure) {
        (Some(_), Some(error)) => Err(error.into_outcome_unknown()),
        (None, Some(error)) => Err(error),
        (Some(_), None) if is_partly_unknown => Err(StoreError::outcome_unknown(Cause::Timeout)),
        (Some(open), None) => Ok(open),
        (None, None) if is_partly_unknown => Ok(Standing::Unknown),
        (None, None) => Ok(Standing::Settled),
    }
}
