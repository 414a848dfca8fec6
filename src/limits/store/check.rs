//! Several hits that are all charged, or none.
//!
//! Within a slot, one script call decides. Across slots, a first pass only finds refusals, and a
//! second charges. If the second meets a refusal after all, what it charged is taken back.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::calls::{self, Action, Check, NewReservation, Pass, SlotGroup, group_by_slot};
use super::overload;
use super::refund::refund;
use super::replies::{self, CheckedHit};
use crate::limits::evaluation::{Evaluation, Verdict};
use crate::limits::policy::{Hit, is_refused};
use crate::redis::{Access, Context, Result, StoreError, call_on_its_day};

/// One request's hits on their way.
pub struct Checker<'a> {
    pub context: &'a Context,
    /// It is opened if the hits are charged.
    pub reservation: Option<NewReservation>,
}

impl Checker<'_> {
    pub async fn check(&self, hits: &[Hit], deadline: Instant) -> Vec<Result<Evaluation>> {
        let Context { redis, namespace, .. } = self.context;
        // Checks share no call, so Redis's work for them grows with every window.
        let windows = hits.iter().map(|hit| hit.limiter.policy.windows.len()).sum();
        let _admission = match overload::admit(redis, hits, windows, deadline).await {
            Ok(admission) => admission,
            Err(error) => return vec![Err(error.into()); hits.len()],
        };
        let checks: Vec<_> = hits.iter().map(|hit| Check::new(namespace, hit)).collect();
        let groups = group_by_slot(redis, &checks);
        if groups.len() == 1 {
            return evaluations(hits, self.run_pass(&groups, Pass::Whole, deadline).await);
        }

        // The last third of the time is kept for refunds.
        let time_left = deadline.saturating_duration_since(Instant::now());
        let pass_deadline = deadline - time_left / 3;

        let results = self.run_pass(&groups, Pass::FindRefusals, pass_deadline).await;
        if !all_allowed(hits, &results) {
            let not_applied = |result: Result<_>| result.map_err(StoreError::into_not_applied);
            return evaluations(hits, results.into_iter().map(not_applied).collect());
        }
        let mut results = self.run_pass(&groups, Pass::Charge, pass_deadline).await;
        if !all_allowed(hits, &results) {
            self.undo(hits, &groups, &mut results, deadline).await;
        }
        evaluations(hits, results)
    }

    /// Calls the script once for each group. The results are in the order of the request.
    async fn run_pass(
        &self,
        groups: &[SlotGroup<'_>],
        pass: Pass,
        deadline: Instant,
    ) -> Vec<Result<CheckedHit>> {
        let calls = groups.iter().map(|group| self.run_group(&group.checks, pass, deadline));
        let mut results = BTreeMap::new();
        for (group, checked_hits) in groups.iter().zip(join_all(calls).await) {
            let positions = group.positions.iter();
            match checked_hits {
                Ok(checked_hits) => results.extend(positions.zip(checked_hits.into_iter().map(Ok))),
                Err(error) => {
                    results.extend(positions.map(|position| (position, Err(error.clone()))))
                }
            }
        }
        results.into_values().collect()
    }

    async fn run_group(
        &self,
        checks: &[&Check],
        pass: Pass,
        deadline: Instant,
    ) -> Result<Vec<CheckedHit>> {
        let prepare = |now| calls::check(self.context, checks, pass, self.reservation, now);
        let (reply, now) = call_on_its_day(self.context, Access::Write, prepare, deadline).await?;
        replies::check(checks, reply, now)
    }

    /// Takes back what was charged, and corrects the results to match.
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
        let mut charged = Vec::new();
        for (check, &position) in group.checks.iter().zip(&group.positions) {
            if let Ok(checked) = &results[position]
                && checked.report.charged > 0
            {
                charged.push((check, &checked.buckets));
            }
        }
        if let Some(reservation) = self.reservation.filter(|_| !charged.is_empty()) {
            return self.cancel(reservation, &group.checks, deadline).await;
        }
        let refunds = charged
            .into_iter()
            .map(|(check, buckets)| refund(self.context, check, Some(buckets), deadline));
        join_all(refunds).await.into_iter().try_for_each(|state| state.map(drop))
    }

    async fn cancel(
        &self,
        NewReservation { name, .. }: NewReservation,
        checks: &[&Check],
        deadline: Instant,
    ) -> Result<()> {
        let prepare = |now| calls::settle(self.context, name, checks, Action::Cancel, None, now);
        let (reply, _) = call_on_its_day(self.context, Access::Write, prepare, deadline).await?;
        replies::standing(reply).map(drop)
    }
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
fn evaluations(hits: &[Hit], results: Vec<Result<CheckedHit>>) -> Vec<Result<Evaluation>> {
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
