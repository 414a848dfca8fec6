//! A policy that the caller may use, and what a hit under it is made of.

use std::sync::Arc;

use crate::domain::bounds::USAGE_MAX;
use crate::domain::id::Id;
use crate::domain::limits::{BillingDate, Gate, Hit, Limiter, Period, Plan, Policy, Span};
use crate::service::access::Caller;
use crate::service::error::{Result, ServiceError};
use crate::service::rules::MeteredPolicy;
use crate::service::validate::within;
use crate::telemetry::PolicyMeters;

const DEFAULT_POLICY: &str = "default";

/// What a request says of the limits that it wants applied.
#[derive(Default)]
pub struct PolicyChoice {
    pub policy: Option<String>,
    pub tier: Option<String>,
    pub month_starts: Option<i64>,
}

#[derive(Clone, Copy)]
pub struct PermittedPolicy<'a> {
    pub(super) metered: &'a MeteredPolicy,
    plan: Plan,
}

impl<'a> PermittedPolicy<'a> {
    /// Finds the named policy, or the default one, and checks that the caller may use it.
    pub fn find(caller: &'a Caller, name: Option<&str>) -> Result<Self> {
        let name = name.unwrap_or(DEFAULT_POLICY);
        let Some(metered) = caller.rules().policies.get(name) else {
            return Err(ServiceError::UnknownPolicy(format!("there is no policy {name:?}")));
        };
        caller.authorize_policy(name)?;
        Ok(Self { metered, plan: Plan::DEFAULT })
    }

    /// As [`Self::find`], with the tier and the billing date.
    pub fn choose(caller: &'a Caller, choice: &PolicyChoice) -> Result<Self> {
        let mut chosen = Self::find(caller, choice.policy.as_deref())?;
        let policy = &chosen.metered.policy;
        if let Some(name) = &choice.tier {
            chosen.plan.tier = Some(find_tier(policy, name)?);
        }
        if let Some(number) = choice.month_starts {
            let date = BillingDate::try_from(number).map_err(ServiceError::Invalid)?;
            // A caller may send a customer's date with every policy, whether or not it has a month.
            if policy.windows.iter().any(|window| window.span == Span::Calendar(Period::Month)) {
                chosen.plan.month_starts = date;
            }
        }
        Ok(chosen)
    }

    pub fn gate(self) -> Result<&'a Gate> {
        let policy = &self.metered.policy;
        policy.gate.as_ref().ok_or_else(|| {
            ServiceError::UnknownPolicy(format!("the policy `{}` has no `gate`", policy.name))
        })
    }

    /// Every route gets its limiter here, so all of them agree on which ids are one.
    pub fn limiter(self, id: Id) -> PermittedLimiter<'a> {
        let policy = Arc::clone(&self.metered.policy);
        let id = if policy.fold_case { id.fold_case() } else { id };
        let is_exempt = policy.exempt.cover(&id);
        let network = policy.addresses.and_then(|prefixes| prefixes.network_of(&id));
        let limiter = Limiter { policy, plan: self.plan, id: network.unwrap_or(id) };
        PermittedLimiter { limiter, is_exempt, meters: &self.metered.meters }
    }
}

fn find_tier(policy: &Policy, name: &str) -> Result<usize> {
    policy.tiers.iter().position(|tier| tier.name == name).ok_or_else(|| {
        let names: Vec<_> = policy.tiers.iter().map(|tier| tier.name.as_str()).collect();
        let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        ServiceError::Invalid(format!("`{}` has no tier {name:.64?}; it has {known}", policy.name))
    })
}

/// One id under a policy that the caller may use. Every operation on a limiter asks for one.
pub struct PermittedLimiter<'a> {
    pub(super) limiter: Limiter,
    pub(super) is_exempt: bool,
    pub(super) meters: &'a PolicyMeters,
}

impl PermittedLimiter<'_> {
    pub fn id(&self) -> &Id {
        &self.limiter.id
    }

    pub fn policy(&self) -> &Policy {
        &self.limiter.policy
    }

    pub fn is_exempt(&self) -> bool {
        self.is_exempt
    }

    /// For a request that is free whatever its id, as a CORS preflight may be.
    pub fn exempted(self) -> Self {
        Self { is_exempt: true, ..self }
    }

    pub(super) fn hit(&self, cost: Cost) -> Hit {
        Hit { limiter: self.limiter.clone(), cost: cost.get() }
    }

    /// A plain hit is never settled, so it could not give its slot back.
    pub(super) fn check_takes_plain_hits(&self) -> Result<()> {
        if self.policy().concurrent().is_some() {
            let name = &self.policy().name;
            let cause = format!(
                "`{name}` is `concurrent`, and so takes only reservations: POST /_/reservations"
            );
            return Err(ServiceError::Invalid(cause));
        }
        Ok(())
    }
}

/// How much of a limit a hit uses.
#[derive(Clone, Copy)]
pub struct Cost(u64);

impl Cost {
    pub const DEFAULT: Self = Self(1);
    /// Is answered as a cost of 1 would be, and charges nothing.
    pub const FREE: Self = Self(0);

    pub fn new(cost: Option<i64>) -> Result<Self> {
        match cost {
            Some(cost) => within("cost", cost, 0..=i64::MAX).map(Self),
            None => Ok(Self::DEFAULT),
        }
    }

    /// The cost of work that is done. No limit refuses it, so it has to fit in a count.
    pub fn spent(name: &str, cost: Option<i64>) -> Result<Self> {
        match cost {
            Some(cost) => within(name, cost, 0..=USAGE_MAX as i64).map(Self),
            None => Ok(Self::DEFAULT),
        }
    }

    pub(super) fn get(self) -> u64 {
        self.0
    }
}
