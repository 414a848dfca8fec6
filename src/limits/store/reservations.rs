//! Settles and renews reservations. `check` opens them.
//!
//! Each slot remembers by itself whether its part is settled, so after a failure in one of them, the
//! whole can be sent again.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::time::Instant;

use super::arguments::send;
use super::calls::{self, Action, Check, group_by_slot};
use super::replies::{self, Keyed, Mismatch, Receipt, Standing};
use super::target::Target;
use crate::digest::Digest;
use crate::idempotency::KeyedRequest;
use crate::limits::policy::{Plan, Policy, StoredId};
use crate::redis::{Access, Cause, Context, Result, StoreError, Workload};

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
        key: Option<&KeyedRequest>,
        deadline: Instant,
    ) -> Result<Keyed<Standing>> {
        self.apply(reservation, Action::Settle { idempotency: key }, deadline).await
    }

    /// Has it expire `ttl` from now.
    pub async fn renew(
        &self,
        reservation: &HeldReservation,
        ttl: Duration,
        deadline: Instant,
    ) -> Result<Standing> {
        let renewal = Action::Renew { ttl_ms: ttl.as_millis() as u64 };
        let receipt = self.apply(reservation, renewal, deadline).await?;
        Ok(receipt.map_err(|Mismatch| Cause::UnexpectedReply)?.value)
    }

    async fn apply(
        &self,
        reservation: &HeldReservation,
        action: Action<'_>,
        deadline: Instant,
    ) -> Result<Keyed<Standing>> {
        let context = &self.context;
        let checks: Vec<_> = reservation.checks.iter().map(|held| self.check_of(held)).collect();
        let windows = checks.iter().map(|check| check.target.policy.windows.len()).sum();
        let _admission = context.redis.admit(Workload::Checks, windows)?;

        let HeldReservation { name, adopt_until, .. } = *reservation;
        let groups = group_by_slot(&context.redis, &checks);
        let parts = groups.iter().map(async |group| {
            let prepare =
                |attempt| calls::settle(context, name, &group.checks, action, adopt_until, attempt);
            let reply = send(context, Access::Write, prepare, deadline).await?;
            replies::keyed(reply, replies::standing)
        });
        combine(&join_all(parts).await)
    }

    fn check_of(&self, held: &HeldCheck) -> Check {
        let target = Target::of_stored(&self.context.namespace, Arc::clone(&held.policy), &held.id);
        Check { target: Target { plan: held.plan, ..target }, cost: held.cost }
    }
}

/// If one slot has changed and another has not, neither a 200 nor "nothing was written" is true.
fn combine(parts: &[Result<Keyed<Standing>>]) -> Result<Keyed<Standing>> {
    let receipts = || parts.iter().flatten().flatten();
    let open = || receipts().filter(|part| matches!(part.value, Standing::Open { .. }));
    let has_changed = open().any(|part| !part.is_replayed);
    let is_mismatch = parts.iter().flatten().any(Result::is_err);
    let is_partly_unknown = receipts().any(|part| part.value == Standing::Unknown);

    let errors = parts.iter().filter_map(|part| part.as_ref().err());
    if let Some(error) = errors.max_by_key(|error| error.is_outcome_unknown()).cloned() {
        return Err(if has_changed { error.into_outcome_unknown() } else { error });
    }
    if has_changed && (is_partly_unknown || is_mismatch) {
        return Err(StoreError::outcome_unknown(Cause::Timeout));
    }
    if is_mismatch {
        return Ok(Err(Mismatch));
    }
    let value = match open().next() {
        Some(_) if is_partly_unknown => Standing::PartlySettled,
        Some(part) => part.value,
        None if is_partly_unknown => Standing::Unknown,
        None => Standing::Settled,
    };
    Ok(Ok(Receipt { value, is_replayed: receipts().all(|part| part.is_replayed) }))
}
