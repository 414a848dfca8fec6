//! The counts that `/window` and a reset are about: an id's under a policy, or those of one of Envoy's
//! descriptors under its domain.

use std::slice;
use std::sync::Arc;

use super::LimitService;
use super::permitted::{PermittedLimiter, PolicyChoice};
use crate::http::{Caller, Code, Problem, Result};
use crate::id::Id;
use crate::limits::policy::{Policy, StoredId};
use crate::limits::store::target::Target;
use crate::limits::window::Window;

/// Gives the limit of a descriptor's rule, and the id that it counts under.
pub type FindRule = Arc<dyn Fn(&Id) -> Option<(Window, Id)> + Send + Sync>;

#[derive(Clone)]
pub struct EnvoyDomain {
    /// It has no window. It stands for all the domain's rules, which share its name.
    pub policy: Arc<Policy>,
    pub find_rule: FindRule,
}

pub struct Subject {
    /// The id that it counts as.
    pub id: Id,
    pub is_exempt: bool,
    pub(super) stored_id: StoredId,
    pub(super) target: Target,
}

impl Subject {
    pub fn policy(&self) -> &Policy {
        &self.target.policy
    }
}

impl LimitService {
    pub async fn subject(&self, caller: &Caller, choice: &PolicyChoice, id: Id) -> Result<Subject> {
        let Some(domain) = choice.policy.as_deref().and_then(|name| self.envoy_domain(name)) else {
            return Ok(self.subject_of(&self.policies().choose(caller, choice)?.limiter(id)));
        };
        caller.authorize_policy(&domain.policy.name)?;
        if choice.tier.is_some() || choice.month_starts.is_some() {
            return Err(Problem::invalid("Envoy's rules have no `tier` and no `month_starts`"));
        }
        self.descriptor(&domain, id).await
    }

    pub fn subject_of(
        &self,
        PermittedLimiter { limiter, is_exempt, .. }: &PermittedLimiter,
    ) -> Subject {
        Subject {
            id: limiter.id.clone(),
            is_exempt: *is_exempt,
            stored_id: limiter.stored_id(),
            target: Target::new(&self.store.context.namespace, limiter),
        }
    }

    fn envoy_domain(&self, name: &str) -> Option<EnvoyDomain> {
        self.envoy_domains.load().iter().find(|domain| domain.policy.name == name).cloned()
    }

    /// A hashed or shortened id leads to no rule, and a descriptor may bring a limit of its own. The
    /// list of throttled ids has the limit that refused each of those.
    async fn descriptor(&self, domain: &EnvoyDomain, id: Id) -> Result<Subject> {
        let EnvoyDomain { policy, find_rule } = domain;
        let (rule, id) = find_rule(&id).map_or((None, id), |(window, id)| (Some(window), id));
        let stored_id = StoredId::listed(policy, id.as_str());
        let stored_id = stored_id.unwrap_or_else(|| StoredId::new(policy, &id));

        let deadline = self.timeouts.deadline();
        let refusals = self.store.throttled.latest(slice::from_ref(policy), deadline).await?;
        let listed_id = stored_id.to_string();
        let refusal = refusals.into_iter().find(|refusal| refusal.id == listed_id);
        let rule = rule.filter(|_| !refusal.as_ref().is_some_and(|refusal| refusal.is_own_limit));
        let exceeded = refusal.into_iter().flat_map(|refusal| refusal.exceeded);
        let others = exceeded.filter(|window| rule.is_none_or(|rule| rule.span != window.span));
        let windows: Vec<_> = rule.into_iter().chain(others).collect();
        if windows.is_empty() {
            return Err(Code::NotFound.because(format!(
                "no rule of `{}` limits this descriptor, and /_/throttled does not list it. Write it \
                 as that list does, such as `user=ann,path=/x`",
                policy.name
            )));
        }
        let policy = Arc::new(policy.with_windows(windows));
        let target = Target::of_stored(&self.store.context.namespace, policy, &stored_id);
        Ok(Subject { id, is_exempt: false, stored_id, target })
    }
}
