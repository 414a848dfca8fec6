//! Brings every upper bound of a layout to what is stored, while it is being written to.
//!
//! The old bounds of the others hold until a rebuild finishes, so it can be cut short.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use redis::Value;

use super::Rankings;
use super::candidates::{Candidates, scopes};
use super::lists::{OTHERS, ReviewId};
use super::review::Review;
use crate::deadline::Pace;
use crate::layouts::cells::Part;
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::{Lineage, Ranking};
use crate::layouts::link::ParentIds;
use crate::records::store::Records;
use crate::records::store::maintenance::Finding;
use crate::records::store::placement::interface::KeyKind;
use crate::redis::{Access, Channel, Result, Unreadable, isolate_damage};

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
        let review = |ranking: &_| Review::new(self, lineage, ranking, id, pace);
        let mut in_use = BTreeSet::new();
        for ranking in rankings.iter().chain(&self.long_lists_of_parents(lineage, pace).await?) {
            if review(ranking).begin_rebuild().await? {
                in_use.insert(ranking.clone());
            }
        }

        let mut candidates = Candidates::for_rebuild(self, pace);
        self.read_all(lineage, &rankings, &mut candidates, observer, pace).await?;
        candidates.send(lineage).await?;
        candidates.forget_parents();
        in_use.extend(candidates.rankings().cloned());
        for ranking in &in_use {
            review(ranking).finish_rebuild().await?;
        }
        Ok(())
    }

    /// Every ranking of all records that can have a list by now.
    fn rankings_of(&self, lineage: &Lineage) -> Vec<Ranking> {
        let days = lineage.possible_days(self.records.context.clock.now());
        let of_part = |day| {
            let elements = lineage.latest().ranked_elements(Part::of(day));
            elements.map(move |element| Ranking::of_all(element, day))
        };
        days.into_iter().map(Some).chain([None]).flat_map(of_part).collect()
    }

    /// The parents' lists that may have a bound for the others, or are damaged. The rest are too many to
    /// review, and too short for a bound that is too high to keep anyone out.
    async fn long_lists_of_parents(&self, lineage: &Lineage, pace: Pace) -> Result<Vec<Ranking>> {
        let layout = lineage.latest();
        let Records { context, maintenance, .. } = &*self.records;
        let mut long = Vec::new();
        if !layout.ranks_within_any() {
            return Ok(long);
        }
        let mut scan = maintenance.scan(layout, pace.next_deadline()).await?;
        while let Some(keys) = scan.next(pace.next_deadline()).await? {
            let mut rankings = Vec::new();
            let mut calls = Vec::new();
            for key in keys.iter().map(|key| maintenance.identify(layout, key)) {
                if let Some(KeyKind::Ranking(ranking)) = key.kind
                    && ranking.within.is_some()
                    && ranking.is_kept_by(layout)
                {
                    rankings.push(ranking);
                    calls.push(
                        context
                            .redis
                            .command("ZSCORE", &key.name)
                            .arg(OTHERS)
                            .channel(Channel::Pool),
                    );
                }
            }
            let replies = context.redis.run(Access::Read, calls, pace.next_deadline()).await;
            for (ranking, reply) in rankings.into_iter().zip(replies) {
                if isolate_damage(reply)? != Ok(Value::Nil) {
                    long.push(ranking);
                }
            }
        }
        Ok(long)
    }

    /// The parents of the records that were found, if there are lists within any. A damaged link is reported.
    async fn parents_of(
        &self,
        lineage: &Arc<Lineage>,
        findings: &[Finding],
        observer: &impl RebuildObserver,
        pace: Pace,
    ) -> Result<BTreeMap<RecordId, ParentIds>> {
        let mut parents = BTreeMap::new();
        if !lineage.latest().ranks_within_any() {
            return Ok(parents);
        }
        let records = findings.iter().filter_map(|finding| match finding {
            Finding::Values { record, .. } => Some(record.clone()),
            Finding::Unreadable { .. } => None,
        });
        let records = Vec::from_iter(records);
        let links = self.records.links(lineage, pace).read(&records).await?;
        for (record, link) in records.into_iter().zip(links) {
            match link {
                Ok(ids) => _ = parents.insert(record, ids),
                Err(cause) => {
                    observer.unreadable(&format!("the link of id {:?}", record.id.as_str()), &cause)
                }
            }
        }
        Ok(parents)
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
        let mut scan = maintenance.scan(layout, pace.next_deadline()).await?;
        let mut unsent_values = 0;
        while let Some(keys) = scan.next(pace.next_deadline()).await? {
            keys.iter().for_each(|key| reader.add(maintenance.identify(layout, key)));
            while let Some(findings) = reader.next(pace.next_deadline()).await? {
                let parents = self.parents_of(lineage, &findings, observer, pace).await?;
                for finding in findings {
                    match finding {
                        Finding::Values { record, day, values } => {
                            for within in scopes(layout, parents.get(&record).into_iter().flatten())
                            {
                                for element in layout.ranked_elements(Part::of(day)) {
                                    let value = values.get(element).unwrap_or_default();
                                    let ranking = Ranking { within: within.clone(), element, day };
                                    candidates.add(ranking, &record.id, value);
                                    unsent_values += 1;
                                }
                            }
                            observer.part_read();
                        }
                        Finding::Unreadable { what, record, cause } => {
                            observer.unreadable(&what, &cause);
                            for ranking in rankings.iter().cloned() {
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
                candidates.forget_parents();
                unsent_values = 0;
            }
        }
        Ok(())
    }
}
