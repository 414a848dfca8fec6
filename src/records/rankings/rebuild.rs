//! Brings every upper bound of a layout to what is stored, while it is being written to.
//!
//! The old bounds of the others hold until a rebuild finishes, so it can be cut short.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Rankings;
use super::candidates::Candidates;
use super::lists::ReviewId;
use super::review::Review;
use crate::deadline::Pace;
use crate::layouts::cells::Part;
use crate::layouts::lineage::{Lineage, Ranking};
use crate::records::store::maintenance::Finding;
use crate::redis::{Result, Unreadable};

/// Candidates are sent after this many values, which bounds their memory however many lists there are.
const VALUES_PER_SENDING: usize = 50_000;

/// Hears what a rebuild reads.
pub trait RebuildObserver {
    /// Of a total or a slice.
    fn part_read(&self) {}

    fn unreadable(&self, what: &str, cause: &Unreadable);
}

impl Rankings {
    /// A record that cannot be read becomes a candidate with any value. If a key does not even show
    /// whose it is, no list is complete until a later rebuild has read everything.
    pub async fn rebuild(
        &self,
        lineage: &Arc<Lineage>,
        observer: &impl RebuildObserver,
        pace: Pace,
    ) -> Result<()> {
        let rankings = self.rankings_of(lineage);
        let id = ReviewId::new();
        let review = |ranking| Review::new(self, lineage, ranking, id, pace);
        let mut in_use = BTreeSet::new();
        for &ranking in &rankings {
            if review(ranking).begin_rebuild().await? {
                in_use.insert(ranking);
            }
        }

        let mut candidates = Candidates::for_rebuild(self, pace);
        self.read_all(lineage, &rankings, &mut candidates, observer, pace).await?;
        candidates.send(lineage).await?;
        in_use.extend(candidates.rankings());
        for ranking in in_use {
            review(ranking).finish_rebuild().await?;
        }
        Ok(())
    }

    /// Every ranking that can have a list by now.
    fn rankings_of(&self, lineage: &Lineage) -> Vec<Ranking> {
        let days = lineage.possible_days(self.records.context.clock.now());
        let of_part = |day| {
            let elements = lineage.latest().ranked_elements(Part::of(day));
            elements.map(move |element| Ranking { element, day })
        };
        days.into_iter().map(Some).chain([None]).flat_map(of_part).collect()
    }

    /// Adds the ranked values of every total and slice.
    async fn read_all(
        &self,
        lineage: &Arc<Lineage>,
        rankings: &[Ranking],
        candidates: &mut Candidates<'_>,
        observer: &impl RebuildObserver,
        pace: Pace,
    ) -> Result<()> {
        let layout = lineage.latest();
        let maintenance = &self.records.maintenance;
        let mut reader = self.records.key_reader(lineage);
        let mut scan = maintenance.scan(layout.name(), pace.next_deadline()).await?;
        let mut unsent_values = 0;
        while let Some(keys) = scan.next(pace.next_deadline()).await? {
            keys.iter().for_each(|key| reader.add(maintenance.identify(layout, key)));
            while let Some(findings) = reader.next(pace.next_deadline()).await? {
                for finding in findings {
                    match finding {
                        Finding::Values { record, day, values } => {
                            for element in layout.ranked_elements(Part::of(day)) {
                                let value = values.get(element).unwrap_or_default();
                                candidates.add(Ranking { element, day }, &record.id, value);
                                unsent_values += 1;
                            }
                            observer.part_read();
                        }
                        Finding::Unreadable { what, record, cause } => {
                            observer.unreadable(&what, &cause);
                            for &ranking in rankings {
                                match &record {
                                    Some(record) => candidates.add(ranking, &record.id, i64::MAX),
                                    None => candidates.add_unknown(ranking),
                                }
                            }
                            unsent_values += rankings.len();
                        }
                    }
                }
            }
            if unsent_values >= VALUES_PER_SENDING {
                candidates.send(lineage).await?;
                unsent_values = 0;
            }
        }
        Ok(())
    }
}
