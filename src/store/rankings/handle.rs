//! Runs the tasks that keep the rankings, and takes queries and rebuilds.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::backlog::Backlog;
use super::delivery::Delivery;
use super::member::Token;
use super::rebuild::Rebuild;
use super::review::Review;
use super::top::{NotKept, Search, TopQuery};
use crate::domain::lineage::Lineage;
use crate::domain::rankings::Top;
use crate::store::context::Context;
use crate::store::error::{Result, isolate_damage};
use crate::store::pace::Pace;
use crate::store::registry::Registry;

/// A look-up, a delivery and one that has timed out still fit the two seconds that a query may miss.
const DELIVERY_PAUSE: Duration = Duration::from_millis(250);
const STEP_TIMEOUT: Duration = Duration::from_secs(1);
/// A review reads every candidate, and a ceiling that is too high only takes a place on the list.
const REVIEW_PAUSE: Duration = Duration::from_secs(2);
const EXIT_WAIT: Duration = Duration::from_secs(2);

pub struct Rankings {
    delivery: Delivery,
}

impl Rankings {
    pub(in crate::store) fn start(
        context: &Context,
        registry: &Arc<Registry>,
        backlog: Arc<Backlog>,
    ) -> Arc<Self> {
        let rankings = Arc::new(Self { delivery: Delivery::new(context, registry, backlog) });
        let pace = Pace::endless(STEP_TIMEOUT);
        // The Redis client logs and counts each failure, and the work stays in the backlog.
        let this = Arc::clone(&rankings);
        tokio::spawn(async move {
            loop {
                sleep(DELIVERY_PAUSE).await;
                let _ = this.delivery.send_offers(pace).await;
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

    pub async fn top(
        &self,
        lineage: &Arc<Lineage>,
        query: &TopQuery,
        pace: Pace,
    ) -> Result<Result<Top, NotKept>> {
        Search::new(&self.delivery, lineage, query, pace).run().await
    }

    /// Returns once Redis has a ceiling for every write so far. It tries until `deadline`.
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
        // An offer from before the fall would otherwise raise the ceiling again.
        let mut result = self.delivery.send_offers(pace).await;
        for task in tasks {
            let Some(lineage) = self.delivery.lineage_for(&task) else { continue };
            let mut review =
                Review::new(&self.delivery, &lineage, task.ranking, Token::new(), pace);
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
