//! `tallybit import`

use std::io::{self, Write, stdin, stdout};
use std::path::PathBuf;

use anyhow::{bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args, ValueEnum};
use encoding_rs::Encoding;

use super::shared::Shared;
use super::site::Notices;
use super::terminal::Terminal;
use crate::jobs::import::ImportJob;
use crate::jobs::import::request::{
    ImportMode, ImportReport, ImportRequest, ImportSource, ImportStart, ImportTarget, Removed,
    RowCounts,
};
use crate::jobs::import::source_redis::Reading;
use crate::jobs::import::source_redis::pattern::KeyPattern;
use crate::jobs::rows::intake::{Dialect, Mapping};
use crate::jobs::rows::validator::thousands_mark;
use crate::jobs::store::Store;

const STANDARD_INPUT: &str = "-";

#[derive(Args)]
#[command(group(ArgGroup::new("source").required(true).args(["file", "from_redis"])))]
pub struct Import {
    /// Such as posts/stats
    layout: String,
    /// NDJSON or CSV; `-` is standard input
    file: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t = ModeFlag::Set)]
    mode: ModeFlag,
    /// With `--mode add`, know the source by this name: each name is added once
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// With `--mode add`, add a source that has been added before
    #[arg(long)]
    again: bool,
    /// Check everything, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Read a CSV column as a field, `id` or `day`, or a Hash's field as a field, and skip unknown
    /// ones. `-` skips one by name. May be repeated
    #[arg(long = "map", value_name = "HEADING=FIELD")]
    mappings: Vec<Mapping>,
    /// Leave out this id. May be repeated
    #[arg(long = "skip-id", value_name = "ID", allow_hyphen_values = true)]
    skipped_ids: Vec<String>,
    /// Name each bad row or key, and import the rest
    #[arg(long)]
    skip_bad_rows: bool,
    #[command(flatten)]
    file_flags: FileFlags,
    #[command(flatten)]
    redis_flags: RedisFlags,
}

#[derive(Args)]
#[command(next_help_heading = "From a file")]
#[group(conflicts_with = "from_redis")]
struct FileFlags {
    /// The id of every row, for a CSV file that has no column of ids
    #[arg(long, allow_hyphen_values = true)]
    id: Option<String>,
    /// Take this id as a record, though it looks like a row of sums or an accident. May be repeated
    #[arg(long = "keep-id", value_name = "ID", allow_hyphen_values = true)]
    kept_ids: Vec<String>,
    /// How days are written, such as %d/%m/%Y
    #[arg(long, value_name = "FORMAT")]
    date_format: Option<String>,
    /// What separates thousands, such as the comma of 1,234
    #[arg(long, value_name = "CHAR", value_parser = thousands)]
    thousands: Option<char>,
    /// Such as windows-1252, for a file that is not UTF-8 and has no byte-order mark
    #[arg(long, value_name = "LABEL", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
}

#[derive(Args)]
#[command(next_help_heading = "From another Redis")]
#[group(conflicts_with = "file")]
struct RedisFlags {
    /// Read the keys of this Redis, instead of a file
    #[arg(long, value_name = "URL", requires = "pattern")]
    from_redis: Option<String>,
    /// The keys to read, with `*` for the id, such as 'post:*:stats'
    #[arg(long = "match", value_name = "PATTERN")]
    pattern: Option<KeyPattern>,
    /// Read strings that INCR wrote, as this field
    #[arg(long, conflicts_with_all = ["actors", "bitfield", "mappings"])]
    field: Option<String>,
    /// Read Sets and Sorted sets as the actors of this field. Each new member adds one to it
    #[arg(long, value_name = "FIELD", conflicts_with_all = ["bitfield", "mappings"])]
    actors: Option<String>,
    /// Read strings as BITFIELD values, even those that look like numbers or text
    #[arg(long)]
    bitfield: bool,
}

fn thousands(text: &str) -> Result<char, &'static str> {
    let mark = text.parse().ok().and_then(thousands_mark);
    mark.ok_or("give a comma, a dot, an apostrophe, a space or an underscore")
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("give a label that browsers know, such as windows-1252, shift_jis or utf-16le")
}

#[derive(Clone, Copy, ValueEnum)]
enum ModeFlag {
    /// Overwrite the fields that are present
    Set,
    /// Make each record exactly what an NDJSON file says: total, days and actors
    Replace,
    /// Add to the live values, once
    Add,
}

impl Import {
    pub fn run(self, shared: &Shared) -> anyhow::Result<()> {
        let request = ImportRequest {
            mode: self.mode()?,
            source: self.source(shared)?,
            dialect: self.dialect(),
            name: self.name.as_deref(),
        };
        shared.announce_redis()?;
        shared.with_store(async |store| {
            let report = self.import(shared, store, request).await?;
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
            ModeFlag::Set | ModeFlag::Replace if self.again || self.name.is_some() => {
                bail!("--again and --name go with --mode add")
            }
            ModeFlag::Set => Ok(ImportMode::Set),
            ModeFlag::Replace => Ok(ImportMode::Replace),
            ModeFlag::Add if self.again => Ok(ImportMode::AddAgain),
            ModeFlag::Add => Ok(ImportMode::Add),
        }
    }

    fn source(&self, shared: &Shared) -> anyhow::Result<ImportSource<'_>> {
        let RedisFlags { from_redis, pattern, field, actors, bitfield } = &self.redis_flags;
        let reading = match (field, actors) {
            (Some(field), _) => Reading::Counters(field.as_str()),
            (_, Some(field)) => Reading::Actors(field.as_str()),
            _ if *bitfield => Reading::Bitfields,
            _ => Reading::Records,
        };
        match (&self.file, from_redis, pattern) {
            (Some(path), _, _) if path.as_path() == STANDARD_INPUT => {
                Ok(ImportSource::Stream { name: STANDARD_INPUT, reader: Box::new(stdin()) })
            }
            (Some(path), _, _) => Ok(ImportSource::File(path)),
            (None, Some(url), Some(pattern)) => {
                Ok(ImportSource::Redis { url, pattern, reading, options: shared.job_options() })
            }
            _ => bail!("give a file, or --from-redis and --match"),
        }
    }

    fn dialect(&self) -> Dialect<'_> {
        let file = &self.file_flags;
        Dialect {
            mappings: &self.mappings,
            date_format: file.date_format.as_deref(),
            thousands: file.thousands,
            encoding: file.encoding,
            id: file.id.as_deref(),
            skipped_ids: &self.skipped_ids,
            kept_ids: &file.kept_ids,
            skips_bad_rows: self.skip_bad_rows,
        }
    }

    async fn import(
        &self,
        shared: &Shared,
        store: &Store,
        request: ImportRequest<'_>,
    ) -> anyhow::Result<ImportReport> {
        let terminal = Terminal::new();
        let load_files = || shared.site.layouts(Notices::StandardError);
        let target = ImportTarget::find(store, &self.layout, load_files).await?;
        let job = ImportJob::check(store, target, request, &terminal).await?;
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
                    "{name}: this was added before, so nothing is added. If these are new numbers that \
                     happen to be equal, a new --name NAME adds them; --again adds the same once more"
                );
            }
        };
        writeln!(stdout(), "{name}: {verb} {}", describe(&report.counts))?;
        if let Some(Removed { totals, days, actors }) = report.removed {
            let verb = if self.dry_run { "would remove" } else { "removed" };
            let [totals, days, actors] = [(totals, "total"), (days, "day"), (actors, "actor")]
                .map(|(count, noun)| count_of(count, noun));
            writeln!(stdout(), "{name}: {verb} {days}, {actors} and {totals} that the file lacks")?;
        }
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
