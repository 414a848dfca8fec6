//! Keeps the candidates for top lists, and answers top queries.
//!
//! A ranking covers one value of all records, or of one parent's children, in the totals or on one
//! day. Redis lists its highest records as candidates, and a query reads their true values.
//!
//! | File | Job |
//! |---|---|
//! | `candidates` | Turns the journal's entries into candidates, and sends them to Redis |
//! | `lists`, `raise` | A ranking's Sorted Set, and the calls that raise its bounds |
//! | `top`, `shortlist` | Answer a query, and say whether the candidates settle the answer |
//! | `review` | Lowers the upper bounds of values that have fallen |
//! | `rebuild` | Ranks every record anew |

pub mod candidates;
pub mod lists;
pub mod raise;
pub mod rebuild;
pub mod review;
pub mod shortlist;
pub mod top;

use std::collections::BTreeSet;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::sleep;

use self::lists::{List, ReviewId};
use self::review::Review;
use super::store::Records;
use crate::deadline::Pace;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::{Lineage, Ranking};
use crate::layouts::parents::ParentId;
use crate::redis::{Result, isolate_damage};

const STEP_TIMEOUT: Duration = Duration::from_secs(1);
/// Reviews can be rare: each reads every candidate, and a bound that is too high only wastes a place.
const REVIEW_PAUSE: Duration = Duration::from_secs(2);

pub struct Rankings {
    pub records: Arc<Records>,
    /// How many candidates a ranking keeps.
    capacity: usize,
    /// The rankings that may have a bound that is too high, with the names of their layouts.
    to_review: Mutex<BTreeSet<(String, Ranking)>>,
}

impl Rankings {
    pub fn start(records: &Arc<Records>, capacity: usize) -> Arc<Self> {
        let records = Arc::clone(records);
        let rankings = Arc::new(Self { records, capacity, to_review: Mutex::default() });
        tokio::spawn(Arc::clone(&rankings).keep_reviewing());
        rankings
    }

    fn list(&self, layout: &Layout, ranking: &Ranking) -> List<'_> {
        List::new(&self.records.context, layout, ranking, self.capacity)
    }

    fn request_review(&self, layout: &Layout, ranking: Ranking) {
        self.to_review().insert((layout.name().to_owned(), ranking));
    }

    /// Whether each record belongs in a ranking `within` a parent, or of all. `None` for a damaged link.
    async fn belong(
        &self,
        lineage: &Arc<Lineage>,
        within: Option<&ParentId>,
        records: &[RecordId],
        pace: Pace,
    ) -> Result<Vec<Option<bool>>> {
        let Some(ParentId { name, id }) = within else {
            return Ok(vec![Some(true); records.len()]);
        };
        let links = self.records.links(lineage, pace).read(records).await?;
        Ok(links.into_iter().map(|parents| Some(parents.ok()?.get(name) == Some(id))).collect())
    }

    async fn keep_reviewing(self: Arc<Self>) {
        let pace = Pace::endless(STEP_TIMEOUT);
        loop {
            sleep(REVIEW_PAUSE).await;
            let Ok(catalog) = self.records.registry.catalog() else { continue };
            let requests = mem::take(&mut *self.to_review());
            for (layout, ranking) in requests {
                let Some(lineage) = catalog.get(&layout) else { continue };
                let mut review = Review::new(&self, lineage, &ranking, ReviewId::new(), pace);
                // The Redis client logs and counts a failure.
                if ranking.is_kept_by(lineage.latest())
                    && isolate_damage(review.lower_candidates().await).is_err()
                {
                    self.request_review(lineage.latest(), ranking);
                }
            }
        }
    }

    fn to_review(&self) -> MutexGuard<'_, BTreeSet<(String, Ranking)>> {
        self.to_review.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
