//! The policies in force, one that the caller may use, and what a hit under it is made of.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use crate::bounds::USAGE_MAX;
use crate::http::audit::AuditEntry;
use crate::http::{Caller, Code, Problem, Result, within};
use crate::id::Id;
use crate::limits::meters::PolicyMeters;
use crate::limits::policy::{Gate, Hit, Limiter, Plan, Policy};
use crate::limits::window::BillingDate;

const DEFAULT_POLICY: &str = "default";

/// What a request says of the limits that it wants applied.
#[derive(Default)]
pub struct PolicyChoice {
    pub policy: Option<String>,
    pub tier: Option<String>,
    pub month_starts: Option<i64>,
}

/// By name. A reload replaces them whole.
#[derive(Default)]
pub struct Policies(BTreeMap<String, MeteredPolicy>);

/// A policy with its counters, which are looked up once here and not on every hit.
pub(super) struct MeteredPolicy {
    pub policy: Arc<Policy>,
    pub meters: Arc<PolicyMeters>,
}

#[derive(Clone, Copy)]
pub struct PermittedPolicy<'a> {
    metered: &'a MeteredPolicy,
    plan: Plan,
}

impl Policies {
    pub(super) fn new(policies: Vec<Policy>) -> Self {
        let metered = policies.into_iter().map(|policy| {
            let meters = Arc::new(PolicyMeters::new(&policy.name));
            (policy.name.clone(), MeteredPolicy { policy: Arc::new(policy), meters })
        });
        Self(metered.collect())
    }

    pub(super) fn get(&self, name: &str) -> Option<&MeteredPolicy> {
        self.0.get(name)
    }

    /// The named policy, or else all that the caller may use, by name.
    pub fn list(&self, caller: &Caller, name: Option<&str>) -> Result<Vec<Arc<Policy>>> {
        if name.is_some() {
            return Ok(vec![Arc::clone(&self.find(caller, name)?.metered.policy)]);
        }
        let all = self.0.values().map(|metered| &metered.policy);
        Ok(all.filter(|policy| caller.authorize_policy(&policy.name).is_ok()).cloned().collect())
    }

    /// Finds the named policy, or the default one, and checks that the caller may use it.
    pub fn find(&self, caller: &Caller, name: Option<&str>) -> Result<PermittedPolicy<'_>> {
        let name = name.unwrap_or(DEFAULT_POLICY);
        let Some(metered) = self.get(name) else {
            return Err(Code::UnknownPolicy.because(format!("there is no policy {name:?}")));
        };
        caller.authorize_policy(name)?;
        Ok(PermittedPolicy { metered, plan: Plan::DEFAULT })
    }

    /// As [`Self::find`], with the tier and the billing date.
    pub fn choose(&self, caller: &Caller, choice: &PolicyChoice) -> Result<PermittedPolicy<'_>> {
        let mut chosen = self.find(caller, choice.policy.as_deref())?;
        let policy = &chosen.metered.policy;
        if let Some(name) = &choice.tier {
            chosen.plan.tier = Some(find_tier(policy, name)?);
        }
        if let Some(number) = choice.month_starts {
            let date = BillingDate::try_from(number).map_err(Problem::invalid)?;
            // A caller may send a customer's date with every policy, whether or not it has a month.
            chosen.plan.month_starts = policy.has_billing_month().then_some(date);
        }
        Ok(chosen)
    }
}

impl<'a> PermittedPolicy<'a> {
    pub fn policy(self) -> &'a Arc<Policy> {
        &self.metered.policy
    }

    pub fn gate(self) -> Result<&'a Gate> {
        let policy = &self.metered.policy;
        policy.gate.as_ref().ok_or_else(|| {
            Code::UnknownPolicy.because(format!("the policy `{}` has no `gate`", policy.name))
        })
    }

    /// Every route gets its limiter here, so all of them agree on which ids are one.
    pub fn limiter(self, id: Id) -> PermittedLimiter {
        let policy = Arc::clone(&self.metered.policy);
        let id = if policy.fold_case { id.fold_case() } else { id };
        let is_exempt = policy.exempt.cover(&id);
        let network = policy.addresses.and_then(|prefixes| prefixes.network_of(&id));
        let limiter = Limiter { policy, plan: self.plan, id: network.unwrap_or(id) };
        PermittedLimiter { limiter, is_exempt, meters: Arc::clone(&self.metered.meters) }
    }
}

pub(super) fn find_tier(policy: &Policy, name: &str) -> Result<usize> {
    policy.tier_position(name).ok_or_else(|| {
        let names: Vec<_> = policy.tiers.iter().map(|tier| tier.name.as_str()).collect();
        let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        Problem::invalid(format!("`{}` has no tier {name:.64?}; it has {known}", policy.name))
    })
}

/// One id under a policy that the caller may use. Every operation on a limiter asks for one.
pub struct PermittedLimiter {
    pub(super) limiter: Limiter,
    pub(super) is_exempt: bool,
    pub(super) meters: Arc<PolicyMeters>,
}

impl PermittedLimiter {
    pub fn id(&self) -> &Id {
        &self.limiter.id
    }

    pub fn policy(&self) -> &Policy {
        &self.limiter.policy
    }

    /// For a request that is free whatever its id, as a CORS preflight may be.
    pub fn exempted(self) -> Self {
        Self { is_exempt: true, ..self }
    }

    /// What tells it, and the plan that its request names, from any other.
    pub(super) fn identity(&self) -> impl Serialize {
        let Limiter { policy, plan, id } = &self.limiter;
        (&policy.name, id, plan.tier_name(policy), plan.month_starts)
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
            return Err(Problem::invalid(cause));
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

pub(super) fn audit_entry<'a>(
    action: &'static str,
    caller: &'a Caller,
    limiter: &'a Limiter,
) -> AuditEntry<'a> {
    AuditEntry::of_limiter(action, caller, &limiter.policy.name, limiter.stored_id())
}
