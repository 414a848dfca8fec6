//! Import: all of the source is read and checked, and only then written, step by step.
//!
//! | File | Job |
//! |---|---|
//! | `request` | What is asked for, and what came of it |
//! | `check` | Reads a source, then counts and hashes its rows |
//! | `source_redis` | Reads another program's Redis |
//! | `actors` | Keeps values and their actors in step |
//! | `parents` | Keeps a parent from getting its children's sums twice |
//! | `write`, `losses` | Write one step, and explain what did not apply in full |
//! | `sets` | Writes one step of Sets that may be changing |
//! | `replace` | Removes from a record what the source does not have |
//! | `identity`, `checkpoint`, `checkpoint_store` | Make sure that a source is added only once |

pub mod actors;
pub mod check;
pub mod checkpoint;
pub mod checkpoint_store;
pub mod identity;
pub mod losses;
mod parents;
pub mod replace;
pub mod request;
pub mod sets;
pub mod source_redis;
pub mod write;

use anyhow::Context;

use self::actors::NewActors;
use self::check::{CheckedSource, SourceChecker};
use self::checkpoint::Round;
use self::replace::Replacer;
use self::request::{ImportMode, ImportReport, ImportRequest, ImportStart, ImportTarget, Removed};
use self::sets::SetWriter;
use self::write::write_rows;
use super::rows::row::Row;
use super::steps::{Extent, Observer, Progress, confirm_replicated, deadline, pace};
use super::store::Store;
use crate::layouts::registry::registration::Drops;
use crate::records::journal::healer;

/// Live requests wait behind a step's pipeline, so a step ends at this many rows.
const STEP_ROWS_MAX: usize = 512;
/// Wide rows make a long pipeline too, so a step also ends at this many values.
const STEP_VALUES_MAX: usize = 4_096;

const NOTHING_IMPORTED: &str = "nothing was imported";

/// An import whose source has been read and found good.
pub struct ImportJob<'a> {
    store: &'a Store,
    observer: &'a dyn Observer,
    target: ImportTarget,
    mode: ImportMode,
    source: CheckedSource,
    removed: Option<Removed>,
}

impl<'a> ImportJob<'a> {
    /// Reads and checks all of `source`, and changes nothing.
    pub async fn check(
        store: &'a Store,
        target: ImportTarget,
        ImportRequest { source, mode, dialect, name }: ImportRequest<'_>,
        observer: &'a dyn Observer,
    ) -> anyhow::Result<Self> {
        let checker = SourceChecker {
            lineage: &target.lineage,
            parents: &target.parents,
            mode,
            dialect,
            name,
            clock: &store.context.clock,
            observer,
        };
        let mut source = checker.check(source).await.context(NOTHING_IMPORTED)?;
        let checked = parents::check_order(store, &target, mode, &mut source.spool, observer);
        checked.await.context(NOTHING_IMPORTED)?;
        if source.sets.is_some() || (source.identity.is_redis && mode.adds()) {
            let warned =
                actors::warn_of_double_counts(store, &target.lineage, &mut source.spool, observer);
            warned.await.context(NOTHING_IMPORTED)?;
        }
        let mut removed = None;
        if mode == ImportMode::Replace {
            let counted =
                replace::count_removed(store, &target.lineage, &mut source.spool, observer);
            removed = Some(counted.await.context(NOTHING_IMPORTED)?);
        }
        Ok(Self { store, observer, target, mode, source, removed })
    }

    /// What [`Self::write`] would report, as far as that is known without writing.
    pub async fn dry_run(&self) -> anyhow::Result<ImportReport> {
        let start = self.expected_start().await?;
        Ok(ImportReport::new(start, self.source.counts, self.removed))
    }

    /// Registers the layout with its parents if Redis lacks it, and returns whether it did so.
    pub async fn register_layout(&self) -> anyhow::Result<bool> {
        if self.target.is_registered {
            return Ok(false);
        }
        let catalog = self.store.registry.catalog()?;
        let missing = self
            .target
            .parents
            .iter()
            .filter(|parent| catalog.get(parent.latest().name()).is_none());
        let lineages: Vec<_> = missing.chain([&*self.target.lineage]).collect();
        self.store.registry.register(&lineages, Drops::Refuse, deadline()).await?;
        Ok(true)
    }

    /// Writes the rows, and warns the observer of each loss. After a failure it is safe to repeat.
    pub async fn write(mut self) -> anyhow::Result<ImportReport> {
        // The checkpoint is read beforehand, so that its refusal is not reported as a partial import.
        let start = self.expected_start().await.context(NOTHING_IMPORTED)?;
        self.write_steps(start).await.context("stopped partway: run the same command to finish")
    }

    async fn expected_start(&self) -> anyhow::Result<ImportStart> {
        if !self.mode.adds() {
            return Ok(ImportStart::Fresh);
        }
        let layout = self.target.lineage.latest();
        checkpoint::expected_start(self.store, layout, &self.source.identity, self.mode).await
    }

    async fn write_steps(&mut self, expected: ImportStart) -> anyhow::Result<ImportReport> {
        let CheckedSource { spool, identity, counts, sets } = &mut self.source;
        let (store, lineage) = (self.store, &self.target.lineage);
        // A new layout's rankings are rebuilt at no cost now, and only by reading every row later. If
        // this fails, an instance does it.
        let _ = healer::heal(&store.journal.rankings, lineage, pace()).await;
        let round = match self.mode {
            ImportMode::Set | ImportMode::Replace => None,
            mode => {
                let counts_actors = counts.memberships > 0;
                Some(
                    Round::join(store, lineage.latest(), identity, mode, expected, counts_actors)
                        .await?,
                )
            }
        };
        let start = round.as_ref().map_or(ImportStart::Fresh, Round::start);
        let mut report = ImportReport::new(start, *counts, self.removed);

        let progress = Progress::start(self.observer, "writing", Extent::Known(counts.rows));
        let mut rows: Box<dyn Iterator<Item = _>> = Box::new(spool.sorted_rows()?);
        if sets.is_none() && round.as_ref().is_some_and(|round| round.counts_actors) {
            rows = Box::new(actors::count_in_totals(rows));
        }
        let checkpoint = identity.unconfirmed();
        let sets = sets.as_ref().map(|source| SetWriter { store, lineage, source, checkpoint });
        if let Some(sets) = &sets {
            let losses = sets.confirm_earlier_run().await?;
            losses.warn(self.observer);
            report.losses += losses.count();
        }
        let mut new_actors = NewActors::default();
        let mut replacer = (self.mode == ImportMode::Replace).then(Replacer::default);
        while start != ImportStart::Finished
            && let Some(mut step) = next_step(&mut rows)?
        {
            let row_count = step.len() as u64;
            // A version may have added a feed or a ranking, which new records would otherwise pass by.
            let lineage = &store.registry.renew(lineage, deadline()).await?;
            if let Some(replacer) = &mut replacer {
                let losses = replacer.prepare(store, lineage, &mut step).await?;
                losses.warn(self.observer);
                report.losses += losses.count();
            }
            let deadline = deadline();
            let unwritten = match &round {
                Some(round) => round.claim(&step, deadline).await?,
                None => &step,
            };
            let losses = match &sets {
                Some(sets) => SetWriter { lineage, ..*sets }.write(unwritten).await?,
                None => {
                    let round = round.as_ref();
                    write_rows(store, lineage, unwritten, round, &mut new_actors, deadline).await?
                }
            };
            losses.warn(self.observer);
            if let Some(round) = &round {
                round.commit(unwritten, losses.count()).await?;
            }
            report.losses += losses.count();
            report.wraps += losses.wraps();
            progress.advance(row_count);
        }

        if let Some(round) = &round {
            let losses_of_all_runs = round.finish().await?;
            report.losses = report.losses.max(losses_of_all_runs);
        }
        store.records.expiry.flush(deadline()).await;
        // The rows are stored whether or not this works, and the command warns of it as it ends.
        let _ = store.journal.flush(deadline()).await;
        confirm_replicated(store).await?;
        Ok(report)
    }
}

fn next_step(
    rows: &mut impl Iterator<Item = anyhow::Result<Row>>,
) -> anyhow::Result<Option<Vec<Row>>> {
    let mut step = Vec::new();
    let mut values = 0;
    while step.len() < STEP_ROWS_MAX
        && values < STEP_VALUES_MAX
        && let Some(row) = rows.next().transpose()?
    {
        values += row.values.len();
        step.push(row);
    }
    Ok((!step.is_empty()).then_some(step))
}
