//! `tallybit import`

use std::io::{self, Write, stdin, stdout};
use std::path::PathBuf;

use anyhow::{bail, ensure};
use clap::{ArgGroup, Args, ValueEnum};

use super::shared::Shared;
use super::site::Notices;
use super::terminal::Terminal;
use crate::jobs::import::ImportJob;
use crate::jobs::import::request::{
    Dialect, ImportMode, ImportReport, ImportSource, ImportStart, ImportTarget, KeyPattern,
    RowCounts,
};
use crate::jobs::rows::csv::header::Mapping;
use crate::jobs::store::Store;

const STANDARD_INPUT: &str = "-";

#[derive(Args)]
#[command(group(ArgGroup::new("source").required(true).args(["file", "from_redis"])))]
pub struct Import {
    /// Such as posts/stats
    layout: String,
    /// NDJSON or CSV; `-` is standard input
    file: Option<PathBuf>,
    /// Adopt the Hashes or BITFIELD strings of this Redis, instead of reading a file
    #[arg(long, value_name = "URL", requires = "pattern")]
    from_redis: Option<String>,
    /// The keys to adopt, with `*` for the id, such as 'post:*:stats'
    #[arg(long = "match", value_name = "PATTERN", conflicts_with = "file")]
    pattern: Option<KeyPattern>,
    /// Read a CSV column as a field, `id` or `day`, and skip unknown columns. May be repeated
    #[arg(long = "map", value_name = "HEADING=FIELD", conflicts_with = "from_redis")]
    mappings: Vec<Mapping>,
    /// How days are written, such as %d/%m/%Y
    #[arg(long, value_name = "FORMAT", conflicts_with = "from_redis")]
    date_format: Option<String>,
    #[arg(long, value_enum, default_value_t = ModeFlag::Set)]
    mode: ModeFlag,
    /// With `--mode add`, add a source that has been added before
    #[arg(long)]
    again: bool,
    /// Check everything, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum ModeFlag {
    /// Overwrite the fields that are present
    Set,
    /// Make each record exactly what the source says: total, days and actors
    Replace,
    /// Add to the live values, once
    Add,
}

impl Import {
    pub fn run(self, shared: &Shared) -> anyhow::Result<()> {
        let mode = self.mode()?;
        let source = self.source(shared)?;
        shared.announce_redis()?;
        shared.with_store(async |store| {
            let report = self.import(shared, store, source, mode).await?;
            self.print(&report)?;
            ensure!(
                report.losses == 0,
                "{} of the writes did not apply in full; each was named when it happened",
                report.losses
            );
            Ok(())
        })
    }

    fn mode(&self) -> anyhow::Result<ImportMode> {
        match self.mode {
            ModeFlag::Set | ModeFlag::Replace if self.again => {
                bail!("--again goes with --mode add")
            }
            ModeFlag::Set => Ok(ImportMode::Set),
            ModeFlag::Replace => Ok(ImportMode::Replace),
            ModeFlag::Add if self.again => Ok(ImportMode::AddAgain),
            ModeFlag::Add => Ok(ImportMode::Add),
        }
    }

    fn source(&self, shared: &Shared) -> anyhow::Result<ImportSource<'_>> {
        match (&self.file, &self.from_redis, &self.pattern) {
            (Some(path), _, _) if path.as_path() == STANDARD_INPUT => {
                Ok(ImportSource::Stream { name: STANDARD_INPUT, reader: Box::new(stdin()) })
            }
            (Some(path), _, _) => Ok(ImportSource::File(path)),
            (None, Some(url), Some(pattern)) => {
                Ok(ImportSource::Redis { url, pattern, options: shared.job_options() })
            }
            _ => bail!("give a file, or --from-redis and --match"),
        }
    }

    async fn import(
        &self,
        shared: &Shared,
        store: &Store,
        source: ImportSource<'_>,
        mode: ImportMode,
    ) -> anyhow::Result<ImportReport> {
        let terminal = Terminal::new();
        let load_files = || shared.site.layouts(Notices::StandardError);
        let target = ImportTarget::find(store, &self.layout, load_files).await?;
        let dialect =
            Dialect { mappings: &self.mappings, date_format: self.date_format.as_deref() };
        let job = ImportJob::check(store, target, source, mode, dialect, &terminal).await?;
        if self.dry_run {
            return job.dry_run().await;
        }
        let is_newly_registered = job.register_layout().await?;
        if is_newly_registered {
            writeln!(stdout(), "{}: registered", self.layout)?;
        }
        job.write().await
    }

    fn print(&self, report: &ImportReport) -> io::Result<()> {
        let name = &self.layout;
        let verb = match report.start {
            ImportStart::Fresh if self.dry_run => "would import",
            ImportStart::Fresh => "imported",
            ImportStart::Partway if self.dry_run => "would finish an earlier import of",
            ImportStart::Partway => "finished an earlier import of",
            ImportStart::Finished => {
                return writeln!(
                    stdout(),
                    "{name}: this was added before, so nothing is added; --again adds it once more"
                );
            }
        };
        writeln!(stdout(), "{name}: {verb} {}", describe(&report.counts))?;
        let expired = report.counts.expired_day_slices;
        if expired > 0 {
            eprintln!("day slices left out, as their days are no longer kept: {expired}");
        }
        if report.wraps > 0 {
            eprintln!("values that wrapped around: {}", report.wraps);
        }
        Ok(())
    }
}

/// Gives text such as "2 records, 1 day slice".
fn describe(counts: &RowCounts) -> String {
    let mut parts = vec![count_of(counts.records, "record")];
    if counts.day_slices > 0 {
        parts.push(count_of(counts.day_slices, "day slice"));
    }
    if counts.memberships > 0 {
        parts.push(count_of(counts.memberships, "membership"));
    }
    parts.join(", ")
}

fn count_of(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural}")
}
