//! An id's own terms under a policy: its plan, and limits that replace those of the plan.

use super::LimitService;
use super::permitted::{PermittedLimiter, audit_entry, find_tier};
use crate::http::{Caller, Problem, Result, within};
use crate::limits::address::{AddressPrefixes, looks_like_a_range};
use crate::limits::policy::{Limiter, StoredPlan};
use crate::limits::store::terms::OwnTerms;
use crate::limits::window::BillingDate;

pub struct OverrideRequest {
    pub limits: Vec<i64>,
    /// Without it, the limits stay until they are cleared.
    pub ttl_seconds: Option<i64>,
}

pub struct StoredOverride {
    pub limits: Vec<u64>,
    /// Why it may not do what its author means.
    pub warning: Option<String>,
}

impl LimitService {
    pub async fn terms(&self, permitted: &PermittedLimiter) -> Result<OwnTerms> {
        Ok(self.store.terms.get(&permitted.limiter, self.timeouts.deadline()).await?)
    }

    /// Replaces the whole plan. One with neither a tier nor a date is removed.
    pub async fn set_plan(
        &self,
        caller: &Caller,
        PermittedLimiter { limiter, .. }: &PermittedLimiter,
        tier: Option<String>,
        month_starts: Option<i64>,
    ) -> Result<StoredPlan> {
        if let Some(name) = &tier {
            find_tier(&limiter.policy, name)?;
        }
        let date = month_starts.map(BillingDate::try_from).transpose().map_err(Problem::invalid)?;
        let plan = StoredPlan { tier, month_starts: date };

        let entry = if plan == StoredPlan::default() {
            audit_entry("clear_plan", caller, limiter)
        } else {
            check_is_no_other_range(limiter, "a plan")?;
            audit_entry("set_plan", caller, limiter).with_detail(describe(&plan))
        };
        let result = self.store.terms.set_plan(limiter, &plan, self.timeouts.deadline()).await;
        let result = result.map_err(Into::into);
        entry.finish(&result);
        result.map(|()| plan)
    }

    pub async fn set_override(
        &self,
        caller: &Caller,
        permitted: &PermittedLimiter,
        request: OverrideRequest,
    ) -> Result<StoredOverride> {
        let limiter = &permitted.limiter;
        check_is_no_other_range(limiter, "an override")?;
        let limits =
            limiter.policy.check_limits("limits", &request.limits).map_err(Problem::invalid)?;
        let ttl_seconds = match request.ttl_seconds {
            Some(seconds) => Some(within("ttl_seconds", seconds, 1..=u32::MAX.into())?),
            None => None,
        };

        let lasting = ttl_seconds.map(|seconds| format!(" for {seconds} s")).unwrap_or_default();
        let entry = audit_entry("set_override", caller, limiter);
        let entry = entry.with_detail(format!("{limits:?}{lasting}"));
        let deadline = self.timeouts.deadline();
        let result =
            self.store.terms.set_override(limiter, Some(&limits), ttl_seconds, deadline).await;
        let result = result.map_err(Into::into);
        entry.finish(&result);
        result.map(|()| StoredOverride { limits, warning: warning(permitted) })
    }

    pub async fn clear_override(
        &self,
        caller: &Caller,
        PermittedLimiter { limiter, .. }: &PermittedLimiter,
    ) -> Result<()> {
        let entry = audit_entry("clear_override", caller, limiter);
        let result = self.store.terms.set_override(limiter, None, None, self.timeouts.deadline());
        let result = result.await.map_err(Into::into);
        entry.finish(&result);
        result
    }
}

/// Such as `tier pro, month_starts 15`.
fn describe(StoredPlan { tier, month_starts }: &StoredPlan) -> String {
    let tier = tier.iter().map(|name| format!("tier {name}"));
    let date = month_starts.map(|date| format!("month_starts {}", date.number()));
    tier.chain(date).collect::<Vec<_>>().join(", ")
}

/// Under `addresses`, a range can only be meant as one, and would match no request.
fn check_is_no_other_range(Limiter { policy, id, .. }: &Limiter, what: &str) -> Result<()> {
    match policy.addresses {
        Some(prefixes @ AddressPrefixes { ipv4, ipv6 })
            if looks_like_a_range(id.as_str()) && !prefixes.is_network(id) =>
        {
            Err(Problem::invalid(format!(
                "{what} on the range {id} would match nothing: `{}` counts IPv4 by /{ipv4} and \
                 IPv6 by /{ipv6}. Name an address in each such network, or list the range in `exempt`",
                policy.name
            )))
        }
        _ => Ok(()),
    }
}

fn warning(permitted: &PermittedLimiter) -> Option<String> {
    let Limiter { policy, id, .. } = &permitted.limiter;
    let name = &policy.name;
    if permitted.is_exempt {
        return Some(format!("this id is exempt under `{name}`, so no limit applies to it"));
    }
    // Without `addresses`, a caller may well use ranges as its ids.
    let is_range = policy.addresses.is_none() && looks_like_a_range(id.as_str());
    is_range
        .then(|| format!("under `{name}` a range is only text: this matches no address in {id}"))
}
