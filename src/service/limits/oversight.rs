//! What an operator sees of all ids at once.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::permitted::PermittedPolicy;
use crate::domain::limits::Policy;
use crate::service::access::Caller;
use crate::service::deadline::query_pace;
use crate::service::envoy::EnvoyService;
use crate::service::error::{Result, ServiceError};
use crate::service::reports::Page;
use crate::service::seal::Seal;
use crate::store::Store;
use crate::store::limits::{Override, Refusal};
use crate::store::query_queue::QueryQueue;

pub struct Oversight {
    store: Arc<Store>,
    envoy: Arc<EnvoyService>,
    query_timeout: Duration,
    scans: QueryQueue,
}

impl Oversight {
    pub(super) fn new(
        store: Arc<Store>,
        envoy: Arc<EnvoyService>,
        query_timeout: Duration,
    ) -> Self {
        Self { store, envoy, query_timeout, scans: QueryQueue::new() }
    }

    /// The named policy, or else all that the caller may use, by name.
    pub fn policies(&self, caller: &Caller, name: Option<&str>) -> Result<Vec<Arc<Policy>>> {
        if name.is_some() {
            return Ok(vec![Arc::clone(&PermittedPolicy::find(caller, name)?.metered.policy)]);
        }
        let all = caller.rules().policies.values().map(|metered| &metered.policy);
        Ok(all.filter(|policy| caller.authorize_policy(&policy.name).is_ok()).cloned().collect())
    }

    /// The ids and Envoy's descriptors that were refused last, newest first.
    pub async fn throttled(
        &self,
        caller: &Caller,
        policy: Option<&str>,
        deadline: Instant,
    ) -> Result<Vec<Refusal>> {
        let mut policies = self.envoy.policies();
        policies.retain(|domain| {
            policy.is_none_or(|name| name == domain.name)
                && caller.authorize_policy(&domain.name).is_ok()
        });
        if policy.is_none() || policies.is_empty() {
            policies.extend(self.policies(caller, policy)?);
        }
        Ok(self.store.limits.throttled.latest(&policies, deadline).await?)
    }

    pub async fn overrides(
        &self,
        caller: &Caller,
        policy: Option<&str>,
        cursor: Option<&str>,
        deadline: Instant,
    ) -> Result<Page<Override>> {
        let policies = self.policies(caller, policy)?;
        let seal = Seal::new(&self.store, &format!("overrides of {}", policy.unwrap_or("*")));
        let start = seal.read_cursor(cursor)?;

        let pace = query_pace(deadline, self.query_timeout);
        let Ok(_turn) = self.scans.admit(pace.next_deadline()).await else {
            return Err(ServiceError::Overloaded(
                "too many listings of overrides are in progress".into(),
            ));
        };
        let page = self.store.limits.overrides.list(&policies, start, pace).await?;
        Ok(Page { items: page.overrides, cursor: page.next.map(|next| seal.write(&next)) })
    }
}
