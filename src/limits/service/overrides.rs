//! An id's own limits, and the lists that show an operator all ids at once.

use super::LimitService;
use super::permitted::{PermittedLimiter, audit_entry};
use crate::http::{Caller, Code, Page, Problem, Result, Seal, within};
use crate::limits::address::{AddressPrefixes, looks_like_a_range};
use crate::limits::policy::Limiter;
use crate::limits::store::overrides::Override;
use crate::limits::store::throttled::Refusal;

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
    /// The id's own limit for each window, if it has any.
    pub async fn get_override(&self, permitted: &PermittedLimiter) -> Result<Option<Vec<u64>>> {
        Ok(self.store.overrides.get(&permitted.limiter, self.timeouts.deadline()).await?)
    }

    pub async fn set_override(
        &self,
        caller: &Caller,
        permitted: &PermittedLimiter,
        request: OverrideRequest,
    ) -> Result<StoredOverride> {
        let limiter = &permitted.limiter;
        check_is_no_other_range(limiter)?;
        let limits =
            limiter.policy.check_limits("limits", &request.limits).map_err(Problem::invalid)?;
        let ttl_seconds = match request.ttl_seconds {
            Some(seconds) => Some(within("ttl_seconds", seconds, 1..=u32::MAX.into())?),
            None => None,
        };

        let lasting = ttl_seconds.map(|seconds| format!(" for {seconds} s")).unwrap_or_default();
        let entry = audit_entry("set_override", caller, limiter);
        let entry = entry.with_detail(format!("{limits:?}{lasting}"));
        let result =
            self.store.overrides.set(limiter, &limits, ttl_seconds, self.timeouts.deadline()).await;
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
        let result =
            self.store.overrides.clear(limiter, self.timeouts.deadline()).await.map_err(Into::into);
        entry.finish(&result);
        result
    }

    /// The ids and Envoy's descriptors that were refused last, newest first.
    pub async fn throttled(&self, caller: &Caller, policy: Option<&str>) -> Result<Vec<Refusal>> {
        let mut policies = Vec::clone(&self.envoy_policies.load());
        policies.retain(|domain| {
            policy.is_none_or(|name| name == domain.name)
                && caller.authorize_policy(&domain.name).is_ok()
        });
        if policy.is_none() || policies.is_empty() {
            policies.extend(self.policies().list(caller, policy)?);
        }
        Ok(self.store.throttled.latest(&policies, self.timeouts.deadline()).await?)
    }

    pub async fn overrides(
        &self,
        caller: &Caller,
        policy: Option<&str>,
        cursor: Option<&str>,
    ) -> Result<Page<Override>> {
        let policies = self.policies().list(caller, policy)?;
        let seal = Seal::new(
            &self.store.context.namespace,
            &format!("overrides of {}", policy.unwrap_or("*")),
        );
        let start = seal.read_cursor(cursor)?;

        let pace = self.timeouts.query_pace();
        let Some(_turn) = self.override_listings.admit(pace.next_deadline()).await else {
            return Err(Code::Overloaded.because("too many listings of overrides are in progress"));
        };
        let page = self.store.overrides.list(&policies, start, pace).await?;
        Ok(Page { items: page.overrides, cursor: page.next.map(|next| seal.write(&next)) })
    }
}

/// Under `addresses`, a range can only be meant as one, and would match no request.
fn check_is_no_other_range(Limiter { policy, id, .. }: &Limiter) -> Result<()> {
    match policy.addresses {
        Some(prefixes @ AddressPrefixes { ipv4, ipv6 })
            if looks_like_a_range(id.as_str()) && !prefixes.is_network(id) =>
        {
            Err(Problem::invalid(format!(
                "an override on the range {id} would match nothing: `{}` counts IPv4 by /{ipv4} and \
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
