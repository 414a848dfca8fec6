//! Reads a source into a spool, then goes through the sorted rows to count and hash them.
//!
//! A file's first line tells NDJSON from CSV.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use sha2::{Digest as _, Sha256};

use super::actors::ActorCheck;
use super::identity::SourceIdentity;
use super::request::{ImportMode, ImportSource, RowCounts};
use super::source_redis::{Reading, SourceRedis};
use crate::clock::Clock;
use crate::digest::Digest;
use crate::jobs::rows::intake::{Dialect, Intake};
use crate::jobs::rows::row::{Row, Subject, is_kept};
use crate::jobs::rows::spool::{Duplicates, Spool};
use crate::jobs::rows::text::Text;
use crate::jobs::rows::validator::{RowValidator, label, quote};
use crate::jobs::rows::{csv, ndjson};
use crate::jobs::steps::{Extent, Observer, Progress, progress};
use crate::layouts::layout::Layout;
use crate::layouts::lineage::Lineage;

const REPLACE_NEEDS_NDJSON: &str = "--mode replace takes only NDJSON, since nothing else holds a \
    whole record: all days and actors would be deleted. --mode set overwrites only what is present";

/// A source that has been read and found good.
pub struct CheckedSource {
    pub spool: Spool,
    pub identity: SourceIdentity,
    pub counts: RowCounts,
    /// For `--actors`: the Redis whose Sets the rows are from.
    pub sets: Option<SourceRedis>,
}

pub struct SourceChecker<'a> {
    pub lineage: &'a Lineage,
    pub parents: &'a [Lineage],
    pub mode: ImportMode,
    pub dialect: Dialect<'a>,
    pub name: Option<&'a str>,
    pub clock: &'a Clock,
    pub observer: &'a dyn Observer,
}

struct RowSummary {
    counts: RowCounts,
    content_digest: Digest,
}

impl SourceChecker<'_> {
    pub async fn check(&self, source: ImportSource<'_>) -> anyhow::Result<CheckedSource> {
        match source {
            ImportSource::File(path) => {
                self.check_file(path).with_context(|| path.display().to_string())
            }
            ImportSource::Stream { name, reader } => self
                .check_text(reader, Extent::Unknown { unit: "bytes" }, None)
                .with_context(|| name.to_owned()),
            ImportSource::Redis { url, pattern, reading, options } => {
                ensure!(self.mode != ImportMode::Replace, REPLACE_NEEDS_NDJSON);
                let source =
                    SourceRedis::new(self.lineage.latest(), url, pattern, reading, options)?;
                let validator = self.validator();
                let mut intake = self.intake(&validator, Duplicates::KeepFirst);
                source.read(&mut intake).await.context("--from-redis")?;
                let mut spool = intake.finish()?;
                let counts = self.summarize(&mut spool, |_| {})?.counts;
                let identity = SourceIdentity::of_redis(
                    url,
                    pattern,
                    reading,
                    self.dialect.mappings,
                    self.name,
                );
                let sets = matches!(reading, Reading::Actors(_)).then_some(source);
                Ok(CheckedSource { spool, identity, counts, sets })
            }
        }
    }

    fn check_file(&self, path: &Path) -> anyhow::Result<CheckedSource> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        // A pipe has no length, and its path says nothing of what comes through it.
        if !metadata.is_file() {
            return self.check_text(file, Extent::Unknown { unit: "bytes" }, None);
        }
        self.check_text(file, Extent::Known(metadata.len()), path.canonicalize().ok().as_deref())
    }

    fn check_text(
        &self,
        reader: impl Read,
        extent: Extent,
        path: Option<&Path>,
    ) -> anyhow::Result<CheckedSource> {
        let mut spool = self.read_text(reader, extent)?;
        let mut actors = ActorCheck::new(self.lineage.latest(), self.observer);
        let RowSummary { counts, content_digest } =
            self.summarize(&mut spool, |row| actors.see(row))?;
        actors.finish();
        let RowCounts { rows, day_slices, expired_day_slices, .. } = counts;
        // Otherwise a day's figures would overwrite the totals.
        ensure!(
            self.dialect.date_format.is_none() || rows == 0 || day_slices + expired_day_slices > 0,
            "--date-format is given, but no row has a day: name its column with --map 'HEADING=day'"
        );
        let identity = SourceIdentity::of_file(content_digest, path, self.name);
        Ok(CheckedSource { spool, identity, counts, sets: None })
    }

    fn read_text(&self, reader: impl Read, extent: Extent) -> anyhow::Result<Spool> {
        let validator = self.validator();
        let duplicates = if self.mode.adds() { Duplicates::Sum } else { Duplicates::MustAgree };
        let mut intake = self.intake(&validator, duplicates);
        let progress = Progress::start(self.observer, "reading", extent);
        let text = Text::open(ProgressReader { reader, progress }, self.dialect.encoding)?;
        if text.head.get_ref().trim_ascii_start().starts_with(b"{") {
            let Dialect { mappings, id, thousands, .. } = self.dialect;
            ensure!(
                mappings.is_empty() && id.is_none() && thousands.is_none(),
                "--map, --id and --thousands are for CSV, and this is NDJSON"
            );
            ndjson::read::read(&mut intake, text)?;
        } else {
            ensure!(self.mode != ImportMode::Replace, REPLACE_NEEDS_NDJSON);
            if let Some(id) = self.dialect.id {
                validator.record(id).map_err(anyhow::Error::msg).context("--id")?;
            }
            csv::read::read(&mut intake, text)?;
        }
        intake.finish()
    }

    fn validator(&self) -> RowValidator<'_> {
        RowValidator::new(self.lineage, self.parents, self.clock.now(), self.dialect)
    }

    fn intake<'v>(&'v self, validator: &'v RowValidator, duplicates: Duplicates) -> Intake<'v> {
        let spool = Spool::new(self.lineage.latest(), duplicates);
        Intake::new(validator, self.dialect, spool, self.observer)
    }

    /// This is the first pass over the sorted rows, so it also finds duplicates that disagree.
    fn summarize(
        &self,
        spool: &mut Spool,
        mut see: impl FnMut(&Row),
    ) -> anyhow::Result<RowSummary> {
        let progress = progress(self.observer, "checking", "rows");
        let mut counts = RowCounts::default();
        let mut hash = Sha256::new();
        let mut content = Vec::new();
        let mut last_record = None;
        let mut last_parent = None;
        for row in spool.sorted_rows()? {
            let mut row = row?;
            progress.advance(1);
            remove_zeros(&mut row);
            check_agrees(self.lineage.latest(), &row, last_parent.as_ref())?;
            see(&row);
            content.clear();
            row.put_content(&mut content);
            hash.update(&content);

            counts.rows += 1;
            match row.subject {
                Subject::Total | Subject::Children(_) => {}
                Subject::Parent { .. } => last_parent = Some(row.clone()),
                Subject::Day(day) if is_kept(self.lineage, day, self.clock) => {
                    counts.day_slices += 1;
                }
                Subject::Day(_) => {
                    counts.expired_day_slices += 1;
                    continue;
                }
                Subject::Actor(_) => counts.memberships += row.values.len() as u64,
            }
            if last_record.as_ref() != Some(&row.record) {
                counts.records += 1;
                last_record = Some(row.record);
            }
        }
        Ok(RowSummary { counts, content_digest: Digest::of(hash.finalize()) })
    }
}

/// Refuses an actor with two values of one choice, and a parent with two ids.
fn check_agrees(layout: &Layout, row: &Row, last_parent: Option<&Row>) -> anyhow::Result<()> {
    let line = row.line;
    match &row.subject {
        Subject::Actor(actor) if row.values.len() > 1 => {
            for &(element, _) in &row.values {
                if let Some(rival) = layout.rivals(element).find(|&rival| row.value(rival) != 0) {
                    let (actor, one, other) =
                        (quote(actor.as_str()), label(layout, element), label(layout, rival));
                    bail!(
                        "line {line}: among {row}, {actor} is in `{one}` and in `{other}`, which are one choice"
                    );
                }
            }
        }
        Subject::Parent { name, .. } => {
            let is_same = |last: &&Row| {
                last.record == row.record
                    && last.subject.parent().is_some_and(|(last, _)| last == name)
            };
            if let Some(last) = last_parent.filter(is_same) {
                bail!(
                    "line {line}: among {row}, `{name}` is not the same as on line {}",
                    last.line
                );
            }
        }
        _ => {}
    }
    Ok(())
}

/// Zeros stay out of a file's digest: adding 0 changes nothing, and a list of flags gains a 0 for
/// every flag that is later appended to the layout.
fn remove_zeros(row: &mut Row) {
    if !row.subject.is_actor() {
        row.values.retain(|&(_, value)| value != 0);
    }
}

/// Counts the bytes that are read as progress.
struct ProgressReader<'a, R> {
    reader: R,
    progress: Progress<'a>,
}

impl<R: Read> Read for ProgressReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.progress.advance(count as u64);
        Ok(count)
    }
}
