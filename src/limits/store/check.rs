//! Several hits that are all charged, or none.
//!
//! Within a slot, one script call decides. Across slots, a first pass only finds refusals, and a
//! second charges. If the second meets a refusal after all, what it charged is taken back.
//!
//! With an idempotency key, a failure takes nothing back. The caller's repeat charges the rest, and a
//! copy that is still under way may already have done so.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::arguments::send;
use super::calls::{self, Action, Amount, Check, CheckRequest, Pass, SlotGroup, group_by_slot};
use super::overload;
use super::refund::refund;
use super::replies::{self, CheckedHit, Conflict, Marker, Receipt};
use crate::limits::evaluation::{Evaluation, Verdict};
use crate::limits::policy::{Hit, is_refused};
use crate::redis::{Access, Cause, Context, Result, StoreError};

/// One result for each hit of a request, in its order.
pub type Evaluations = Vec<Result<Evaluation>>;

/// One request's hits on their way.
pub struct Checker<'a> {
    pub context: &'a Context,
    pub request: CheckRequest<'a>,
}

/// What one pass has found.
#[derive(Default)]
struct Findings {
    /// By the hit's position. Those of a slot that has a conflict are errors.
    results: BTreeMap<usize, Result<CheckedHit>>,
    conflict: Option<Conflict>,
}

impl Checker<'_> {
    pub async fn check(
        &self,
        hits: &[Hit],
        deadline: Instant,
    ) -> Result<Receipt<Evaluations>, Conflict> {
        let Context { redis, namespace, .. } = self.context;
        // Checks share no call, so Redis's work for them grows with every window.
        let windows = hits.iter().map(|hit| hit.limiter.policy.windows.len()).sum();
        let _admission = match overload::admit(redis, hits, windows, deadline).await {
            Ok(admission) => admission,
            Err(error) => return Ok(Receipt::new(vec![Err(error.into()); hits.len()])),
        };
        let checks: Vec<_> = hits.iter().map(|hit| Check::new(namespace, hit)).collect();
        let groups = group_by_slot(redis, &checks);
        let results = if groups.len() == 1 {
            self.run_pass(&groups, Pass::Whole, deadline).await.into_results()?
        } else {
            self.check_across_slots(hits, &groups, deadline).await?
        };
        let is_replayed = results.iter().all(|result| marker_of(result) == Marker::Replayed);
        Ok(Receipt { value: evaluations(hits, results), is_replayed })
    }

    async fn check_across_slots(
        &self,
        hits: &[Hit],
        groups: &[SlotGroup<'_>],
        deadline: Instant,
    ) -> Result<Vec<Result<CheckedHit>>, Conflict> {
        // The last third of the time is kept for refunds.
        let time_left = deadline.saturating_duration_since(Instant::now());
        let pass_deadline = deadline - time_left / 3;

        let found =
            self.run_pass(groups, Pass::FindRefusals, pass_deadline).await.into_results()?;
        let not_applied = |result: Result<_>| result.map_err(StoreError::into_not_applied);
        let mut results: Vec<_> = found.into_iter().map(not_applied).collect();
        let mut conflict = None;
        if all_allowed(hits, &results) {
            let charged = self.charge(groups, pass_deadline).await;
            conflict = charged.conflict;
            charged.results.into_iter().for_each(|(position, result)| results[position] = result);
        }

        let has_failed = results.iter().any(Result::is_err);
        let is_mismatch = matches!(conflict, Some(Conflict::Mismatch));
        if any_refused(hits, &results) || is_mismatch || (has_failed && self.request.key.is_none())
        {
            self.undo(hits, groups, &mut results, deadline).await;
        } else if results.iter().any(|result| marker_of(result) == Marker::New) {
            for error in results.iter_mut().filter_map(|result| result.as_mut().err()) {
                *error = error.clone().into_outcome_unknown();
            }
        }
        let may_have_charged =
            |result: &Result<_>| result.as_ref().is_err_and(StoreError::is_outcome_unknown);
        match conflict {
            Some(conflict) if !results.iter().any(may_have_charged) => Err(conflict),
            _ => Ok(results),
        }
    }

    /// Two copies of a keyed reservation must not each open their own in some of the slots. So the
    /// first slot goes first, and only the copy whose seed it holds goes on.
    async fn charge(&self, groups: &[SlotGroup<'_>], deadline: Instant) -> Findings {
        if self.request.key.is_none() || self.request.reservation.is_none() {
            return self.run_pass(groups, Pass::Charge, deadline).await;
        }
        let (first, rest) = groups.split_at(1);
        let mut findings = self.run_pass(first, Pass::Charge, deadline).await;
        if findings.results.values().all(|result| marker_of(result) != Marker::None) {
            let later = self.run_pass(rest, Pass::Charge, deadline).await;
            findings.results.extend(later.results);
            findings.conflict = later.conflict;
        }
        findings
    }

    /// Calls the script once for each group.
    async fn run_pass(&self, groups: &[SlotGroup<'_>], pass: Pass, deadline: Instant) -> Findings {
        let calls = groups.iter().map(async |SlotGroup { checks, .. }| {
            let prepare = |attempt| calls::check(self.context, checks, pass, self.request, attempt);
            replies::check(checks, send(self.context, Access::Write, prepare, deadline).await?)
        });
        let mut findings = Findings::default();
        for (group, reply) in groups.iter().zip(join_all(calls).await) {
            let positions = group.positions.iter().copied();
            let error = match reply {
                Ok(Ok(checked_hits)) => {
                    findings.results.extend(positions.zip(checked_hits.into_iter().map(Ok)));
                    continue;
                }
                Ok(Err(conflict)) => {
                    findings.conflict = Some(conflict);
                    Cause::UnexpectedReply.into()
                }
                Err(error) => error,
            };
            findings.results.extend(positions.map(|position| (position, Err(error.clone()))));
        }
        findings
    }

    /// Takes back what this request or an earlier copy has charged, and corrects the results to match.
    async fn undo(
        &self,
        hits: &[Hit],
        groups: &[SlotGroup<'_>],
        results: &mut [Result<CheckedHit>],
        deadline: Instant,
    ) {
        let undoing = groups.iter().map(|group| self.undo_group(group, results, deadline));
        for (group, undone) in groups.iter().zip(join_all(undoing).await) {
            for &position in &group.positions {
                match (&mut results[position], &undone) {
                    (Ok(checked), Ok(())) if checked.report.charged > 0 => {
                        for usage in &mut checked.report.evaluation.windows {
                            usage.used -= usage.span.share_of(hits[position].cost);
                        }
                    }
                    // The charge may stand, so the reply can no longer say that nothing was written.
                    (result, Err(error)) => *result = Err(error.clone().into_outcome_unknown()),
                    _ => {}
                }
            }
        }
    }

    async fn undo_group(
        &self,
        group: &SlotGroup<'_>,
        results: &[Result<CheckedHit>],
        deadline: Instant,
    ) -> Result<()> {
        let CheckRequest { reservation, key } = self.request;
        let mut written = Vec::new();
        for (check, &position) in group.checks.iter().zip(&group.positions) {
            if let Ok(checked) = &results[position]
                && (checked.report.charged > 0 || checked.marker != Marker::None)
            {
                written.push((check, checked));
            }
        }
        if let Some(reservation) = reservation.filter(|_| !written.is_empty()) {
            let (name, action) = (reservation.name, Action::Cancel { opened_with: key });
            let prepare =
                |attempt| calls::settle(self.context, name, &group.checks, action, None, attempt);
            let reply = send(self.context, Access::Write, prepare, deadline).await?;
            return replies::standing(reply).map(drop);
        }
        let refunds = written.into_iter().map(async |(check, checked)| {
            let cost = check.cost * u64::from(checked.report.charged);
            let amount = Amount { check: &Check { target: check.target.clone(), cost }, key };
            refund(self.context, amount, Some(&checked.buckets), deadline).await.map(drop)
        });
        join_all(refunds).await.into_iter().collect()
    }
}

impl Findings {
    fn into_results(self) -> Result<Vec<Result<CheckedHit>>, Conflict> {
        self.conflict.map_or_else(|| Ok(self.results.into_values().collect()), Err)
    }
}

fn marker_of(result: &Result<CheckedHit>) -> Marker {
    result.as_ref().map_or(Marker::None, |checked| checked.marker)
}

/// Whether every hit was decided, and none was refused.
fn all_allowed(hits: &[Hit], results: &[Result<CheckedHit>]) -> bool {
    results.iter().all(Result::is_ok) && !any_refused(hits, results)
}

fn any_refused(hits: &[Hit], results: &[Result<CheckedHit>]) -> bool {
    let is_over = |checked: &CheckedHit| checked.report.evaluation.verdict != Verdict::Admitted;
    let policies = hits.iter().map(|hit| hit.limiter.policy.as_ref());
    is_refused(policies.zip(results.iter().map(|result| result.as_ref().is_ok_and(is_over))))
}

/// One slot's failure leaves every hit uncharged, so they all fail with it. But a refusal holds
/// whatever became of the other slots, or a policy that fails open would admit the refused hit.
fn evaluations(hits: &[Hit], results: Vec<Result<CheckedHit>>) -> Evaluations {
    // If any slot may have been charged, the request must not be reported as safe to repeat.
    let errors = results.iter().filter_map(|result| result.as_ref().err());
    let failure = errors.max_by_key(|error| error.is_outcome_unknown()).cloned();
    let has_refusal = any_refused(hits, &results);

    let mut evaluations = Vec::with_capacity(results.len());
    for result in results {
        evaluations.push(match (result, &failure) {
            (Ok(checked), _) if has_refusal => Ok(checked.report.evaluation),
            (_, Some(error)) => Err(error.clone()),
            (result, None) => result.map(|checked| checked.report.evaluation),
        });
    }
    evaluations
}
