//! `tallybit import`

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use clap::{ArgGroup, Args};

use super::shared::Shared;
use crate::domain::lineage::Lineage;
use crate::jobs::transfer::{Import as Job, Mode, Outcome, Pattern, Source, Start};
use crate::jobs::{deadline, registered};
use crate::store::Store;
use crate::store::registry::Drops;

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
    pattern: Option<Pattern>,
    #[arg(long, value_enum, default_value_t = Mode::Set)]
    mode: Mode,
    /// With `--mode add`, add a source that has been added before
    #[arg(long)]
    again: bool,
    /// Check everything, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Import {
    pub fn run(self, shared: &Shared) -> anyhow::Result<()> {
        ensure!(!self.again || self.mode == Mode::Add, "--again goes with --mode add");
        let source = match (&self.file, self.from_redis.as_deref().zip(self.pattern.as_ref())) {
            (Some(path), _) => Source::File(path),
            (None, redis) => {
                let (url, pattern) = redis.context("give a file, or --from-redis and --match")?;
                Source::Redis { url, pattern, options: shared.job_options() }
            }
        };
        shared.with_store(async |store| {
            let unregistered = self.unregistered(shared, store).await?;
            let lineage = match &unregistered {
                Some(lineage) => Arc::new(lineage.clone()),
                None => registered(store, &self.layout).await?,
            };
            let mut job =
                Job::check(lineage, source, self.mode).await.context("nothing was imported")?;
            if self.dry_run {
                let start = job.foresee(store, self.again).await?;
                return self.report(&job, Outcome { start, ..Outcome::default() });
            }
            if let Some(lineage) = unregistered {
                store.registry.register(&[lineage], Drops::Refuse, deadline()).await?;
                writeln!(stdout(), "{}: registered", self.layout)?;
            }
            job.foresee(store, self.again).await.context("nothing was imported")?;
            let outcome = job.write(store, self.again).await;
            self.report(&job, outcome.context("stopped partway: run the same command to finish")?)
        })
    }

    /// The layout's files, if Redis does not have it, as when a backup is restored to a new server.
    async fn unregistered(
        &self,
        shared: &Shared,
        store: &Store,
    ) -> anyhow::Result<Option<Lineage>> {
        if store.registry.refresh(deadline()).await?.get(&self.layout).is_some() {
            return Ok(None);
        }
        Ok(shared.layouts()?.into_iter().find(|files| files.latest().name() == self.layout))
    }

    fn report(&self, job: &Job, outcome: Outcome) -> anyhow::Result<()> {
        let (out, name, tally) = (&mut stdout().lock(), &self.layout, &job.tally);
        let verb = match (outcome.start, self.dry_run) {
            (Start::Finished, _) => None,
            (Start::Fresh, false) => Some("imported"),
            (Start::Fresh, true) => Some("would import"),
            (Start::Partway, false) => Some("finished an earlier import of"),
            (Start::Partway, true) => Some("would finish an earlier import of"),
        };
        match verb {
            Some(verb) => writeln!(out, "{name}: {verb} {tally}")?,
            None => writeln!(
                out,
                "{name}: this was added before, so nothing is added; --again adds it once more"
            )?,
        }
        if verb.is_some() && tally.days_gone > 0 {
            eprintln!("day slices left out, as their days are no longer kept: {}", tally.days_gone);
        }
        if outcome.wraps > 0 {
            eprintln!("values that wrapped around: {}", outcome.wraps);
        }
        ensure!(
            outcome.losses == 0,
            "{} of the writes did not apply in full; each was named when it happened",
            outcome.losses
        );
        Ok(())
    }
}
