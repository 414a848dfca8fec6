//! Reads a source into a spool, then goes through the sorted rows to count and hash them.
//!
//! A file's first line tells NDJSON from CSV.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::{Context, ensure};
use sha2::{Digest as _, Sha256};

use super::checkpoint::SourceIdentity;
use super::request::{Dialect, ImportMode, ImportSource, RowCounts};
use super::source_redis;
use crate::clock::Clock;
use crate::digest::Digest;
use crate::jobs::rows::csv::header::Mapping;
use crate::jobs::rows::lines::Lines;
use crate::jobs::rows::row::{Row, Subject, is_kept};
use crate::jobs::rows::spool::{Duplicates, Spool};
use crate::jobs::rows::validator::RowValidator;
use crate::jobs::rows::{csv, ndjson};
use crate::jobs::steps::{Extent, Observer, Progress, progress};
use crate::layouts::lineage::Lineage;

/// A source that has been read and found good.
pub struct CheckedSource {
    pub spool: Spool,
    pub identity: SourceIdentity,
    pub counts: RowCounts,
}

pub struct SourceChecker<'a> {
    pub lineage: &'a Lineage,
    pub mode: ImportMode,
    pub dialect: Dialect<'a>,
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
            ImportSource::Stream { name, reader } => {
                self.check_text(reader, None).with_context(|| name.to_owned())
            }
            ImportSource::Redis { url, pattern, options } => {
                let mut spool = Spool::new(self.lineage.latest(), Duplicates::KeepFirst);
                let validator = self.validator();
                source_redis::read(&validator, url, pattern, options, &mut spool, self.observer)
                    .await
                    .context("--from-redis")?;
                let summary = self.summarize(&mut spool)?;
                let identity = SourceIdentity::of_redis(url, pattern);
                Ok(CheckedSource { spool, identity, counts: summary.counts })
            }
        }
    }

    fn check_file(&self, path: &Path) -> anyhow::Result<CheckedSource> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        // A named pipe gives its length as 0, whatever comes through it.
        let known_length = (length > 0).then_some(length);
        self.check_text(file, known_length)
    }

    fn check_text(&self, reader: impl Read, length: Option<u64>) -> anyhow::Result<CheckedSource> {
        let duplicates = if self.mode.adds() { Duplicates::Sum } else { Duplicates::MustAgree };
        let mut spool = Spool::new(self.lineage.latest(), duplicates);
        read(&self.validator(), self.dialect.mappings, reader, length, &mut spool, self.observer)?;
        let summary = self.summarize(&mut spool)?;
        let RowCounts { rows, day_slices, expired_day_slices, .. } = summary.counts;
        // Otherwise a day's figures would overwrite the totals.
        ensure!(
            self.dialect.date_format.is_none() || rows == 0 || day_slices + expired_day_slices > 0,
            "--date-format is given, but no row has a day: name its column with --map 'HEADING=day'"
        );
        let identity = SourceIdentity::of_file(summary.content_digest);
        Ok(CheckedSource { spool, identity, counts: summary.counts })
    }

    fn validator(&self) -> RowValidator<'_> {
        RowValidator::new(self.lineage, self.clock.now(), self.dialect.date_format)
    }

    /// This is the first pass over the sorted rows, so it also finds duplicates that disagree.
    fn summarize(&self, spool: &mut Spool) -> anyhow::Result<RowSummary> {
        let progress = progress(self.observer, "checking", "rows");
        let mut counts = RowCounts::default();
        let mut hash = Sha256::new();
        let mut content = Vec::new();
        let mut last_record = None;
        for row in spool.sorted_rows()? {
            let mut row = row?;
            progress.advance(1);
            remove_zeros(&mut row);
            content.clear();
            row.put_content(&mut content);
            hash.update(&content);

            counts.rows += 1;
            match row.subject {
                Subject::Total => {}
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

/// Zeros stay out of a file's digest: adding 0 changes nothing, and a list of flags gains a 0 for
/// every flag that is later appended to the layout.
fn remove_zeros(row: &mut Row) {
    if !row.subject.is_actor() {
        row.values.retain(|&(_, value)| value != 0);
    }
}

pub fn read(
    validator: &RowValidator,
    mappings: &[Mapping],
    reader: impl Read,
    length: Option<u64>,
    spool: &mut Spool,
    observer: &dyn Observer,
) -> anyhow::Result<()> {
    let extent = length.map_or(Extent::Unknown { unit: "bytes" }, Extent::Known);
    let progress = Progress::start(observer, "reading", extent);
    let reader = BufReader::new(ProgressReader { reader, progress });
    let mut lines = Lines::new(reader).peekable();
    match lines.peek() {
        None => Ok(()),
        Some(Ok(first)) if first.text.trim_start().starts_with('{') => {
            ensure!(mappings.is_empty(), "--map is for the columns of CSV, and this is NDJSON");
            ndjson::read::read(validator, lines, spool)
        }
        Some(_) => csv::read::read(validator, mappings, lines, spool, observer),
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
