//! Makes `--mode add` add each row once, whatever is killed, repeated or run side by side.
//!
//! A checkpoint says how far the import has come, but on a Cluster it cannot change in the same
//! script as a record. So each write of the step under way has an idempotency key, which is released
//! once the checkpoint has passed it.

use anyhow::{bail, ensure};
use tokio::time::Instant;

use super::checkpoint_store::ImportCheckpoint;
use super::identity::SourceIdentity;
use super::request::{ImportMode, ImportStart};
use crate::digest::Digest;
use crate::idempotency::IdempotencyKey;
use crate::jobs::rows::row::{Row, Subject};
use crate::jobs::steps::deadline;
use crate::jobs::store::Store;
use crate::layouts::layout::Layout;
use crate::redis::Result;

/// An idempotency key stays this long if another run may be sending its write. That run has one
/// step's time to do so, and the rest is for a connection that delivers late.
const LINGER_SECONDS: u32 = 3_600;
const OTHER_CONTENT: &str = "with other content or flags. To correct it, add a file that holds \
    only the differences. If these are new numbers, a new --name NAME adds them in full";

/// One adding of a source, in which any number of runs may take part. `--again` starts the next.
pub struct Round<'a> {
    store: &'a Store,
    layout: &'a Layout,
    source: &'a SourceIdentity,
    number: u32,
    start: ImportStart,
    /// Whether the rows come as `actors::count_in_totals` gives them.
    pub counts_actors: bool,
}

/// How a run that joined now would start. The checkpoint is left as it is.
pub async fn expected_start(
    store: &Store,
    layout: &Layout,
    source: &SourceIdentity,
    mode: ImportMode,
) -> anyhow::Result<ImportStart> {
    let read = |checkpoint: &mut ImportCheckpoint| start_from(checkpoint, source, mode);
    let start = store.import_checkpoints.edit(layout, source.digest, read, deadline()).await??;
    if let Some(path) = source.path {
        let read = |last: &mut ImportCheckpoint| check_path(last, source, mode, start);
        store.import_checkpoints.edit(layout, path, read, deadline()).await??;
    }
    Ok(start)
}

/// A file that has changed in its place may be a correction, which must not be added in full.
/// `last` has as its origin the source that last came from this path.
fn check_path(
    last: &ImportCheckpoint,
    source: &SourceIdentity,
    mode: ImportMode,
    start: ImportStart,
) -> anyhow::Result<()> {
    let is_unannounced =
        start == ImportStart::Fresh && mode == ImportMode::Add && source.unnamed.is_none();
    let has_changed = last.origin.as_ref().is_some_and(|digest| *digest != source.digest.hex());
    ensure!(!(is_unannounced && has_changed), "this file was added before {OTHER_CONTENT}");
    Ok(())
}

fn start_from(
    checkpoint: &ImportCheckpoint,
    source: &SourceIdentity,
    mode: ImportMode,
) -> anyhow::Result<ImportStart> {
    if checkpoint.round == 0 {
        return Ok(ImportStart::Fresh);
    }
    let same_origin = checkpoint.origin == source.origin;
    // `--again` starts a round only after a finished one, so a killed `--again` can be repeated too.
    if !checkpoint.finished {
        let other = if source.is_redis {
            "from another address or with other flags"
        } else {
            "with other content"
        };
        ensure!(same_origin, "adding this source {other} was interrupted: finish that first");
        return Ok(ImportStart::Partway);
    }
    if mode == ImportMode::AddAgain {
        return Ok(ImportStart::Fresh);
    }
    if same_origin {
        return Ok(ImportStart::Finished);
    }
    ensure!(source.is_redis, "this --name was added before {OTHER_CONTENT}");
    bail!(
        "these keys were added before from another address, which may be the same Redis, or with \
         other flags. If these are other numbers, a new --name NAME or --again adds them"
    )
}

impl<'a> Round<'a> {
    /// Takes part in the source's latest round, or starts a new one if that is called for.
    pub async fn join(
        store: &'a Store,
        layout: &'a Layout,
        source: &'a SourceIdentity,
        mode: ImportMode,
        expected_start: ImportStart,
        counts_actors: bool,
    ) -> anyhow::Result<Self> {
        if let Some(path) = source.path {
            let claim = |last: &mut ImportCheckpoint| {
                check_path(last, source, mode, expected_start)
                    .map(|()| last.origin = Some(source.digest.hex()))
            };
            store.import_checkpoints.edit(layout, path, claim, deadline()).await??;
        }
        let join = |checkpoint: &mut ImportCheckpoint| {
            let start = start_from(checkpoint, source, mode)?;
            if start == ImportStart::Fresh {
                *checkpoint = ImportCheckpoint {
                    round: checkpoint.round + 1,
                    origin: source.origin.clone(),
                    counts_actors,
                    ..ImportCheckpoint::default()
                };
            }
            let ImportCheckpoint { round: number, counts_actors, .. } = *checkpoint;
            Ok(Self { store, layout, source, number, start, counts_actors })
        };
        store.import_checkpoints.edit(layout, source.digest, join, deadline()).await?
    }

    /// How far the round had come when this run joined it.
    pub fn start(&self) -> ImportStart {
        self.start
    }

    /// Returns the rows of `step` that are still to be written. They must be sent by `deadline`.
    pub async fn claim<'s>(&self, step: &'s [Row], deadline: Instant) -> Result<&'s [Row]> {
        let Some(last) = step.last().map(|row| self.position(row)) else { return Ok(step) };
        let claim = |checkpoint: &mut ImportCheckpoint| {
            if last > checkpoint.written {
                // Another run has claimed rows and not committed them, so both runs may send them.
                if checkpoint.claimed > checkpoint.written {
                    checkpoint.contested = checkpoint.claimed.clone();
                }
                advance(&mut checkpoint.claimed, &last);
            }
            checkpoint.written.clone()
        };
        let Some(written) = self.edit_if_open(claim, deadline).await? else { return Ok(&[]) };
        let done_count = step.partition_point(|row| self.position(row) <= written);
        let (done, unwritten) = step.split_at(done_count);
        // The run that wrote the latest step may have been killed before it released the keys.
        if done.last().is_some_and(|row| self.position(row) == written) {
            self.expire_idempotency_keys(done, LINGER_SECONDS).await?;
        }
        Ok(unwritten)
    }

    /// Every run of the round gives a row the same key. It lasts until it is released.
    pub fn idempotency_key(&self, row: &Row) -> IdempotencyKey {
        let name =
            format!("import {} {} {}", self.source.digest.hex(), self.number, self.position(row));
        IdempotencyKey { key: Digest::of(name), seconds: None }
    }

    /// Notes that the claimed `rows` are written, and releases their idempotency keys.
    pub async fn commit(&self, rows: &[Row], losses: u64) -> Result<()> {
        let Some(first) = rows.first().map(|row| self.position(row)) else { return Ok(()) };
        let Some(last) = rows.last().map(|row| self.position(row)) else { return Ok(()) };
        let commit = |checkpoint: &mut ImportCheckpoint| {
            if last > checkpoint.written {
                checkpoint.losses += losses;
            }
            advance(&mut checkpoint.written, &last);
            checkpoint.contested.clone()
        };
        let contested = self.edit_if_open(commit, deadline()).await?;
        let is_only_sender = contested.is_some_and(|contested| first > contested);
        let seconds = if is_only_sender { 0 } else { LINGER_SECONDS };
        self.expire_idempotency_keys(rows, seconds).await
    }

    /// Closes the round, and returns the losses of all its runs.
    pub async fn finish(&self) -> Result<u64> {
        let finish = |checkpoint: &mut ImportCheckpoint| {
            if checkpoint.round != self.number {
                return 0;
            }
            *checkpoint = ImportCheckpoint {
                round: checkpoint.round,
                finished: true,
                losses: checkpoint.losses,
                origin: checkpoint.origin.take(),
                ..ImportCheckpoint::default()
            };
            checkpoint.losses
        };
        // The same source is not to be added once more just because its name is left out.
        if let Some(unnamed) = self.source.unnamed {
            let mark = |checkpoint: &mut ImportCheckpoint| {
                if checkpoint.round == 0 {
                    (checkpoint.round, checkpoint.finished) = (1, true);
                }
            };
            self.store.import_checkpoints.edit(self.layout, unnamed, mark, deadline()).await?;
        }
        self.store
            .import_checkpoints
            .edit(self.layout, self.source.digest, finish, deadline())
            .await
    }

    fn position(&self, row: &Row) -> String {
        match row.subject {
            Subject::Total if self.counts_actors => row.position_after_record(),
            _ => row.position(),
        }
    }

    /// Changes nothing, and returns `None`, if another run has finished the round.
    async fn edit_if_open<T>(
        &self,
        change: impl Fn(&mut ImportCheckpoint) -> T,
        deadline: Instant,
    ) -> Result<Option<T>> {
        let change_if_open = |checkpoint: &mut ImportCheckpoint| {
            if checkpoint.round != self.number || checkpoint.finished {
                return None;
            }
            Some(change(checkpoint))
        };
        self.store
            .import_checkpoints
            .edit(self.layout, self.source.digest, change_if_open, deadline)
            .await
    }

    async fn expire_idempotency_keys(&self, rows: &[Row], seconds: u32) -> Result<()> {
        // Adding a membership is safe to repeat, so an actor's row has no key.
        let keyed_rows = rows.iter().filter(|row| !row.subject.is_actor());
        let keys: Vec<_> = keyed_rows.map(|row| (&row.record, self.idempotency_key(row))).collect();
        let Store { import_checkpoints, registry, .. } = self.store;
        import_checkpoints
            .expire_markers(registry, self.layout.name(), &keys, seconds, deadline())
            .await
    }
}

/// Moves `position` forward to `to`, and never back.
fn advance(position: &mut String, to: &str) {
    if to > position.as_str() {
        to.clone_into(position);
    }
}
