//! Makes `--mode add` add each row once, whatever is killed, repeated or run side by side.
//!
//! A checkpoint says how far the import has come, but on a Cluster it cannot change in the same
//! script as a record. So each write of the step under way has an idempotency key, which is released
//! once the checkpoint has passed it.
//!
//! A source is recognized by its digest. Stored checkpoints hold those digests, so the way that they
//! are made must never change.

use anyhow::{bail, ensure};
use tokio::time::Instant;

use super::checkpoint_store::ImportCheckpoint;
use super::request::{ImportMode, ImportStart, KeyPattern};
use crate::digest::Digest;
use crate::idempotency::IdempotencyKey;
use crate::jobs::rows::row::Row;
use crate::jobs::steps::deadline;
use crate::jobs::store::Store;
use crate::layouts::layout::Layout;
use crate::redis::Result;

/// An idempotency key stays this long if another run may be sending its write. That run has one
/// step's time to do so, and the rest is for a connection that delivers late.
const LINGER_SECONDS: u32 = 3_600;

/// One adding of a source, in which any number of runs may take part. `--again` starts the next.
pub struct Round<'a> {
    store: &'a Store,
    layout: &'a Layout,
    source: Digest,
    number: u32,
    start: ImportStart,
}

/// How a run that joined now would start. The checkpoint is left as it is.
pub async fn expected_start(
    store: &Store,
    layout: &Layout,
    source: &SourceIdentity,
    mode: ImportMode,
) -> anyhow::Result<ImportStart> {
    let read = |checkpoint: &mut ImportCheckpoint| start_from(checkpoint, source, mode);
    store.import_checkpoints.edit(layout, source.digest, read, deadline()).await?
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
        ensure!(
            same_origin,
            "adding this pattern from another address was interrupted: finish that first"
        );
        return Ok(ImportStart::Partway);
    }
    if mode == ImportMode::AddAgain {
        return Ok(ImportStart::Fresh);
    }
    if !same_origin {
        bail!(
            "this pattern was added before from another address, which may be the same Redis. \
             If it is another one, --again adds it"
        );
    }
    Ok(ImportStart::Finished)
}

impl<'a> Round<'a> {
    /// Takes part in the source's latest round, or starts a new one if that is called for.
    pub async fn join(
        store: &'a Store,
        layout: &'a Layout,
        source: &SourceIdentity,
        mode: ImportMode,
    ) -> anyhow::Result<Self> {
        let join = |checkpoint: &mut ImportCheckpoint| {
            let start = start_from(checkpoint, source, mode)?;
            if start == ImportStart::Fresh {
                *checkpoint = ImportCheckpoint {
                    round: checkpoint.round + 1,
                    origin: source.origin.clone(),
                    ..ImportCheckpoint::default()
                };
            }
            Ok(Self { store, layout, source: source.digest, number: checkpoint.round, start })
        };
        store.import_checkpoints.edit(layout, source.digest, join, deadline()).await?
    }

    /// How far the round had come when this run joined it.
    pub fn start(&self) -> ImportStart {
        self.start
    }

    /// Returns the rows of `step` that are still to be written. They must be sent by `deadline`.
    pub async fn claim<'s>(&self, step: &'s [Row], deadline: Instant) -> Result<&'s [Row]> {
        let Some(last) = step.last().map(Row::position) else { return Ok(step) };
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
        let done_count = step.partition_point(|row| row.position() <= written);
        let (done, unwritten) = step.split_at(done_count);
        // The run that wrote the latest step may have been killed before it released the keys.
        if done.last().is_some_and(|row| row.position() == written) {
            self.expire_idempotency_keys(done, LINGER_SECONDS).await?;
        }
        Ok(unwritten)
    }

    /// Every run of the round gives a row the same key. It lasts until it is released.
    pub fn idempotency_key(&self, row: &Row) -> IdempotencyKey {
        let name = format!("import {} {} {}", self.source.hex(), self.number, row.position());
        IdempotencyKey { key: Digest::of(name), seconds: None }
    }

    /// Notes that the claimed `rows` are written, and releases their idempotency keys.
    pub async fn commit(&self, rows: &[Row], losses: u64) -> Result<()> {
        let Some(first) = rows.first().map(Row::position) else { return Ok(()) };
        let Some(last) = rows.last().map(Row::position) else { return Ok(()) };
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
        self.store.import_checkpoints.edit(self.layout, self.source, finish, deadline()).await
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
        self.store.import_checkpoints.edit(self.layout, self.source, change_if_open, deadline).await
    }

    async fn expire_idempotency_keys(&self, rows: &[Row], seconds: u32) -> Result<()> {
        // Adding a membership is safe to repeat, so an actor's row has no key.
        let keyed_rows = rows.iter().filter(|row| !row.subject.is_actor());
        let keys = keyed_rows.map(|row| (&row.record, self.idempotency_key(row).key));
        self.store.import_checkpoints.expire_markers(self.layout, keys, seconds, deadline()).await
    }
}

/// Moves `position` forward to `to`, and never back.
fn advance(position: &mut String, to: &str) {
    if to > position.as_str() {
        to.clone_into(position);
    }
}

pub struct SourceIdentity {
    /// Names the source's checkpoint.
    pub digest: Digest,
    /// For a source Redis, a hash of its address.
    pub origin: Option<String>,
}

impl SourceIdentity {
    /// A file is known by its rows, so saving it in another format does not make it a new source.
    pub fn of_file(content_digest: Digest) -> Self {
        Self { digest: content_digest, origin: None }
    }

    /// The numbers in a source Redis can change between two runs, so it is known by its pattern.
    pub fn of_redis(url: &str, pattern: &KeyPattern) -> Self {
        Self { digest: Digest::of(format!("redis {pattern}")), origin: Some(origin(url)) }
    }
}

/// Neither a new password nor spelling out database 0 makes a URL another address.
fn origin(url: &str) -> String {
    let (_scheme, after_scheme) = url.trim().split_once("://").unwrap_or_default();
    let after_credentials = after_scheme.rsplit('@').next().unwrap_or_default();
    let (address, query) = after_credentials.split_once('?').unwrap_or((after_credentials, ""));
    let address = address.trim_end_matches('/').trim_end_matches("/0");
    let database = query.split('&').find_map(|pair| pair.strip_prefix("db=")).unwrap_or("0");
    Digest::of(format!("{address} {database}")).hex()
}
