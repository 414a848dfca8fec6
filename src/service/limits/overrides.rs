//! An id's own limits.

use std::sync::Arc;

use tokio::time::Instant;

use super::permitted::PermittedLimiter;
use crate::domain::limits::{AddressPrefixes, Limiter, looks_like_a_range};
use crate::service::access::Caller;
use crate::service::audit::AuditEntry;
use crate::service::error::{Result, ServiceError};
use crate::service::validate::within;
use crate::store::Store;

pub struct OverrideService {
    pub(super) store: Arc<Store>,
}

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

impl OverrideService {
    /// The id's own limit for each window, if it has any.
    pub async fn get(
        &self,
        permitted: &PermittedLimiter<'_>,
        deadline: Instant,
    ) -> Result<Option<Vec<u64>>> {
        Ok(self.store.limits.overrides.get(&permitted.limiter, deadline).await?)
    }

    pub async fn set(
        &self,
        caller: &Caller,
        permitted: &PermittedLimiter<'_>,
        request: OverrideRequest,
        deadline: Instant,
    ) -> Result<StoredOverride> {
        let limiter = &permitted.limiter;
        check_is_no_other_range(limiter)?;
        let limits = limiter
            .policy
            .check_limits("limits", &request.limits)
            .map_err(ServiceError::Invalid)?;
        let ttl_seconds = match request.ttl_seconds {
            Some(seconds) => Some(within("ttl_seconds", seconds, 1..=u32::MAX.into())?),
            None => None,
        };

        let lasting = ttl_seconds.map(|seconds| format!(" for {seconds} s")).unwrap_or_default();
        let entry = AuditEntry::of_limiter("set_override", caller, limiter);
        let entry = entry.with_detail(format!("{limits:?}{lasting}"));
        let result = self.store.limits.overrides.set(limiter, &limits, ttl_seconds, deadline).await;
        let result = result.map_err(Into::into);
        entry.finish(&result);
        result.map(|()| StoredOverride { limits, warning: warning(permitted) })
    }

    pub async fn clear(
        &self,
        caller: &Caller,
        PermittedLimiter { limiter, .. }: &PermittedLimiter<'_>,
        deadline: Instant,
    ) -> Result<()> {
        let entry = AuditEntry::of_limiter("clear_override", caller, limiter);
        let result = self.store.limits.overrides.clear(limiter, deadline).await.map_err(Into::into);
        entry.finish(&result);
        result
    }
}

/// Under `addresses`, a range can only be meant as one, and would match no request.
fn check_is_no_other_range(Limiter { policy, id, .. }: &Limiter) -> Result<()> {
    match policy.addresses {
        Some(prefixes @ AddressPrefixes { ipv4, ipv6 })
            if looks_like_a_range(id.as_str()) && !prefixes.is_network(id) =>
        {
            Err(ServiceError::Invalid(format!(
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
