//! Keeps the candidates for top lists, and answers top queries.
//!
//! A ranking covers one value of all records, in the totals or on one day. Redis lists its highest
//! records as candidates, and a query reads their true values.
//!
//! | File | Job |
//! |---|---|
//! | `backlog`, `delivery` | Collect the candidates of this process's writes, and send them to Redis |
//! | `lists` | A ranking's Sorted Set |
//! | `top`, `shortlist` | Answer a query, and say whether the answer is complete |
//! | `review` | Lowers the upper bounds of values that have fallen, and rebuilds rankings |

pub mod backlog;
pub mod delivery;
pub mod lists;
pub mod review;
pub mod shortlist;
pub mod top;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use self::backlog::Backlog;
use self::delivery::CandidateSender;
use self::lists::ReviewId;
use self::review::{Rebuild, Review};
use self::shortlist::Top;
use self::top::{NotKept, Search, TopQuery};
use crate::deadline::Pace;
use crate::layouts::lineage::Lineage;
use crate::layouts::registry::Registry;
use crate::redis::{Context, Result, isolate_damage};

/// A top query may lag a write by two seconds. That allows one look-up, one delivery that times out,
/// and its retry.
const DELIVERY_PAUSE: Duration = Duration::from_millis(250);
const STEP_TIMEOUT: Duration = Duration::from_secs(1);
/// Reviews can be rare: each reads every candidate, and a bound that is too high only wastes a place.
const REVIEW_PAUSE: Duration = Duration::from_secs(2);
const EXIT_WAIT: Duration = Duration::from_secs(2);

pub struct Rankings {
    delivery: CandidateSender,
}

impl Rankings {
    /// Each ranking keeps `candidates` records.
    pub fn start(context: &Context, registry: &Arc<Registry>, candidates: usize) -> Arc<Self> {
        let backlog = Arc::new(Backlog::new(candidates));
        let rankings =
            Arc::new(Self { delivery: CandidateSender::new(context, registry, backlog) });
        let pace = Pace::endless(STEP_TIMEOUT);
        // The Redis client logs and counts each failure, and the work stays in the backlog.
        let this = Arc::clone(&rankings);
        tokio::spawn(async move {
            loop {
                sleep(DELIVERY_PAUSE).await;
                let _ = this.delivery.send_candidates(pace).await;
            }
        });
        let this = Arc::clone(&rankings);
        tokio::spawn(async move {
            loop {
                sleep(DELIVERY_PAUSE).await;
                let _ = this.delivery.look_up(pace).await;
            }
        });
        let this = Arc::clone(&rankings);
        tokio::spawn(async move {
            loop {
                sleep(REVIEW_PAUSE).await;
                let _ = this.review(pace).await;
            }
        });
        rankings
    }

    pub fn backlog(&self) -> &Arc<Backlog> {
        &self.delivery.backlog
    }

    pub async fn top(
        &self,
        lineage: &Arc<Lineage>,
        query: &TopQuery,
        pace: Pace,
    ) -> Result<Result<Top, NotKept>> {
        Search::new(&self.delivery, lineage, query, pace).run().await
    }

    /// Returns once Redis has an upper bound for every write so far. It tries until `deadline`.
    pub async fn flush(&self, deadline: Instant) -> Result<()> {
        self.delivery.flush(deadline).await
    }

    /// As [`Self::flush`], for a process that is about to end, and cannot wait long for Redis.
    pub async fn flush_before_exit(&self) {
        if let Err(error) = self.flush(Instant::now() + EXIT_WAIT).await {
            tracing::error!(
                cause = error.in_full(),
                "the last writes are missing from the rankings: `tallybit migrate` adds them"
            );
        }
    }

    /// Reviews the rankings in which a value may have fallen. One that fails is tried again later.
    pub async fn review(&self, pace: Pace) -> Result<()> {
        let backlog = &self.delivery.backlog;
        let tasks = backlog.take_reviews();
        if tasks.is_empty() {
            return Ok(());
        }
        // A candidate from before the fall would otherwise raise the upper bound again.
        let mut result = self.delivery.send_candidates(pace).await;
        for task in tasks {
            let Some(lineage) = self.delivery.lineage_for(&task) else { continue };
            let mut review =
                Review::new(&self.delivery, &lineage, task.ranking, ReviewId::new(), pace);
            if let Err(error) = isolate_damage(review.lower_candidates().await) {
                backlog.request_review(lineage.latest(), task.ranking);
                result = Err(error);
            }
        }
        result
    }

    pub async fn begin_rebuild<'a>(
        &'a self,
        lineage: &'a Arc<Lineage>,
        pace: Pace,
    ) -> Result<Rebuild<'a>> {
        Rebuild::begin(&self.delivery, lineage, pace).await
    }
}
