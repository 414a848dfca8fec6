//! Hits, windows, charges, refunds and resets.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::checks::{Check, CheckDecisions, MergedChecks};
use super::decision::Decision;
use super::overrides::OverrideService;
use super::oversight::Oversight;
use super::permitted::{Cost, PermittedLimiter};
use super::reservations::ReservationService;
use crate::domain::limits::{BillingDate, Hit};
use crate::service::access::Caller;
use crate::service::audit::AuditEntry;
use crate::service::envoy::EnvoyService;
use crate::service::error::{Result, ServiceError};
use crate::store::Store;
use crate::store::limits::LimiterState;

pub struct LimitService {
    pub reservations: ReservationService,
    pub overrides: OverrideService,
    pub oversight: Oversight,
    store: Arc<Store>,
}

impl LimitService {
    pub(in crate::service) fn new(
        store: Arc<Store>,
        envoy: Arc<EnvoyService>,
        query_timeout: Duration,
    ) -> Self {
        Self {
            reservations: ReservationService::new(Arc::clone(&store)),
            overrides: OverrideService { store: Arc::clone(&store) },
            oversight: Oversight::new(Arc::clone(&store), envoy, query_timeout),
            store,
        }
    }

    pub async fn hit(
        &self,
        permitted: PermittedLimiter<'_>,
        cost: Cost,
        deadline: Instant,
    ) -> Result<Decision> {
        permitted.check_takes_plain_hits()?;
        let limits = &self.store.limits;
        let hit = Hit { limiter: permitted.limiter, cost: cost.get() };
        let decision = if permitted.is_exempt {
            Decision::exempt(limits, hit)
        } else {
            let evaluation = limits.hit(&hit, deadline).await;
            Decision::new(limits, hit, evaluation)?
        };
        if !decision.is_free() {
            decision.record(limits, permitted.meters);
        }
        Ok(decision)
    }

    /// Charges every check, or none.
    pub async fn check(
        &self,
        caller: &Caller,
        checks: Vec<Check>,
        deadline: Instant,
    ) -> Result<CheckDecisions> {
        let merged = MergedChecks::new(caller, checks)?;
        merged.limiters.iter().try_for_each(PermittedLimiter::check_takes_plain_hits)?;
        merged.decide(&self.store.limits, None, deadline).await
    }

    pub async fn windows(
        &self,
        permitted: &PermittedLimiter<'_>,
        deadline: Instant,
    ) -> Result<LimiterState> {
        if permitted.is_exempt {
            return Ok(self.store.limits.unused(&permitted.limiter));
        }
        Ok(self.store.limits.read(&permitted.limiter, deadline).await?)
    }

    /// Records work that is done, whatever the limits say, and returns the windows as they are then.
    pub async fn charge(
        &self,
        permitted: &PermittedLimiter<'_>,
        cost: Cost,
        deadline: Instant,
    ) -> Result<LimiterState> {
        let policy = permitted.policy();
        if policy.timed_windows().is_empty() {
            return Err(ServiceError::Invalid(format!(
                "`{}` has only slots, and no window to charge",
                policy.name
            )));
        }
        if permitted.is_exempt {
            return Ok(self.store.limits.unused(&permitted.limiter));
        }
        Ok(self.store.limits.charge(&permitted.hit(cost), deadline).await?)
    }

    /// Gives back the newest hits, and returns the windows as they are then.
    pub async fn refund(
        &self,
        permitted: &PermittedLimiter<'_>,
        cost: Cost,
        deadline: Instant,
    ) -> Result<LimiterState> {
        if permitted.is_exempt {
            return Ok(self.store.limits.unused(&permitted.limiter));
        }
        Ok(self.store.limits.refund(&permitted.hit(cost), deadline).await?)
    }

    /// Forgets the id's hits, its slots and any block. An override stays. With `every_date`, it
    /// forgets the month of each billing date, and not only that of the limiter's own.
    pub async fn reset(
        &self,
        caller: &Caller,
        PermittedLimiter { limiter, .. }: &PermittedLimiter<'_>,
        every_date: bool,
        deadline: Instant,
    ) -> Result<()> {
        let dates =
            if every_date { BillingDate::all().collect() } else { vec![limiter.plan.month_starts] };
        let entry = AuditEntry::of_limiter("reset", caller, limiter);
        let result = self.store.limits.reset(limiter, &dates, deadline).await.map_err(Into::into);
        entry.finish(&result);
        result
    }
}
