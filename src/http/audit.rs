//! The log of who changed what: resets, overrides, deletes and mask writes.

use std::fmt::Display;

use super::caller::Caller;
use super::problem::{Code, Result};
use crate::id::Id;

/// One change on its way to Redis. It is logged when it is dropped, so that a caller who hangs up
/// cannot keep a change out of the log.
pub struct AuditEntry<'a> {
    action: &'static str,
    token: Option<&'a str>,
    policy: Option<&'a str>,
    layout: Option<&'a str>,
    /// Under `hash_ids`, the id's hash.
    id: String,
    detail: Option<String>,
    outcome: &'static str,
}

impl<'a> AuditEntry<'a> {
    /// `id` is as the policy stores it.
    pub fn of_limiter(
        action: &'static str,
        caller: &'a Caller,
        policy: &'a str,
        id: impl Display,
    ) -> Self {
        let mut entry = Self::new(action, caller, id.to_string());
        entry.policy = Some(policy);
        entry
    }

    pub fn of_record(action: &'static str, caller: &'a Caller, layout: &'a str, id: &Id) -> Self {
        let mut entry = Self::new(action, caller, id.to_string());
        entry.layout = Some(layout);
        entry
    }

    pub fn with_detail(mut self, detail: String) -> Self {
        self.detail = Some(detail);
        self
    }

    /// Logs the entry, as done if `result` is a success.
    pub fn finish<T>(self, result: &Result<T>) {
        self.finish_if(result, |_| true);
    }

    /// For an operation that can answer without changing anything.
    pub fn finish_if<T>(mut self, result: &Result<T>, has_changed: impl FnOnce(&T) -> bool) {
        self.outcome = match result.as_ref().map(has_changed) {
            Ok(true) => "done",
            Err(problem) if problem.code() == Code::OutcomeUnknown => "unknown",
            Ok(false) | Err(_) => "not_applied",
        };
    }

    fn new(action: &'static str, caller: &'a Caller, id: String) -> Self {
        let token = caller.token().map(|token| token.name.as_str());
        Self { action, token, policy: None, layout: None, id, detail: None, outcome: "unknown" }
    }
}

impl Drop for AuditEntry<'_> {
    fn drop(&mut self) {
        let Self { action, token, policy, layout, ref id, ref detail, outcome } = *self;
        tracing::info!(target: "tallybit::audit", action, token, policy, layout, id, detail, outcome, "change");
    }
}
