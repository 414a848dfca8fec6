//! The lists that show an operator all ids at once.

use std::sync::Arc;

use super::LimitService;
use crate::deadline::Pace;
use crate::http::{Caller, Code, Page, Result, Seal};
use crate::limits::store::listing::ScanPage;
use crate::limits::store::terms::Override;
use crate::limits::store::throttled::Refusal;
use crate::limits::store::usage::{self, UsageRow};
use crate::redis::{self, ScanPosition};

impl LimitService {
    /// The ids and Envoy's descriptors that were refused last, newest first.
    pub async fn throttled(&self, caller: &Caller, policy: Option<&str>) -> Result<Vec<Refusal>> {
        let mut policies: Vec<_> =
            self.envoy_domains.load().iter().map(|domain| Arc::clone(&domain.policy)).collect();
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
        let purpose = format!("overrides of {}", policy.unwrap_or("*"));
        let scan = |start, pace| self.store.terms.list_overrides(&policies, start, pace);
        self.page(&purpose, cursor, scan).await
    }

    /// The open and the kept periods of each id, under the named policy or the default one.
    pub async fn usage(
        &self,
        caller: &Caller,
        policy: Option<&str>,
        cursor: Option<&str>,
    ) -> Result<Page<UsageRow>> {
        let policy = Arc::clone(self.policies().find(caller, policy)?.policy());
        let scan = |start, pace| usage::list(&self.store.context, &policy, start, pace);
        self.page(&format!("usage of {}", policy.name), cursor, scan).await
    }

    /// `purpose` keeps the cursor of one listing out of another.
    async fn page<T, F: Future<Output = redis::Result<ScanPage<T>>>>(
        &self,
        purpose: &str,
        cursor: Option<&str>,
        scan: impl FnOnce(Option<ScanPosition>, Pace) -> F,
    ) -> Result<Page<T>> {
        let seal = Seal::new(&self.store.context.namespace, purpose);
        let start = seal.read_cursor(cursor)?;

        let pace = self.timeouts.query_pace();
        let Some(_turn) = self.listings.admit(pace.next_deadline()).await else {
            return Err(Code::Overloaded.because("too many listings are in progress"));
        };
        let ScanPage { rows, next } = scan(start, pace).await?;
        Ok(Page { items: rows, cursor: next.map(|next| seal.write(&next)) })
    }
}
