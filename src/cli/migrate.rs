//! `tallybit migrate`

use std::io::{self, Write, stdout};
use std::sync::Arc;

use anyhow::{Context, ensure};
use clap::Args;
use indicatif::DecimalBytes;

use super::shared::Shared;
use super::site::Notices;
use super::terminal::Terminal;
use crate::jobs::keep_periods::{self, Kept};
use crate::jobs::migration_plan::{self, MigrateOptions, Migration, Swept, VersionChange};
use crate::jobs::moving::Switched;
use crate::jobs::moving::forecast::Forecast;
use crate::jobs::store::Store;
use crate::layouts::evolution::Rename;
use crate::limits::policy::Policy;
use crate::server::config::Config;

#[derive(Args)]
pub struct Migrate {
    /// Print the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Register a version that drops a field, whose values are then lost
    #[arg(long)]
    allow_drop: bool,
}

impl Migrate {
    pub fn run(self, shared: &Shared) -> anyhow::Result<()> {
        let options = MigrateOptions { dry_run: self.dry_run, allow_drop: self.allow_drop };
        shared.check_has_data()?;
        shared.announce_redis()?;
        let files = shared.site.layouts(Notices::StandardError)?;
        let config = Config::parse(&shared.site.config(Notices::StandardError)?)?;
        shared.with_store(async |store| {
            let mut unreadable = 0;
            for mut migration in migration_plan::register(store, &files, options).await? {
                self.print_versions(&migration)?;
                unreadable += self.make_moves(store, &mut migration).await?;
                let swept = migration.sweep(store, &Terminal::new()).await?;
                self.print_swept(&swept)?;
                unreadable += swept.unreadable();
            }
            for policy in config.policies.into_iter().filter(Policy::has_periods).map(Arc::new) {
                let kept = keep_periods::run(&store.context, &policy, self.dry_run).await?;
                self.print_kept(&policy, &kept)?;
                unreadable += kept.unreadable.len() as u64;
            }
            ensure!(unreadable == 0, "{unreadable} keys cannot be read, and were left as they are");
            Ok(())
        })
    }

    /// A dry run shows only the first, and returns how many keys or records would stop it.
    async fn make_moves(&self, store: &Store, migration: &mut Migration) -> anyhow::Result<u64> {
        while let Some(version) = migration.next_move() {
            let verb = if self.dry_run { "would move" } else { "moving" };
            writeln!(
                stdout(),
                "{}: {verb} to version {}",
                migration.layout_name(),
                version.number
            )?;
            version.change.iter().try_for_each(|change| print_change(&mut stdout(), change))?;
            if self.dry_run {
                let forecast @ Forecast { before, after, unreadable } =
                    migration.forecast(store, &Terminal::new()).await?;
                let [before, during, after] = [before, before + after, after].map(DecimalBytes);
                writeln!(
                    stdout(),
                    "  its records take about {before} now, {during} during the move, and {after} after it"
                )?;
                forecast.check_room(store).await.context("the move would not start")?;
                return Ok(unreadable);
            }
            match migration.make_move(store, &Terminal::new()).await? {
                Some(Switched { pieces, paused }) => {
                    let paused = paused.as_millis();
                    writeln!(
                        stdout(),
                        "  copied {pieces} parts of records, and paused writes for {paused} ms"
                    )?;
                }
                None => writeln!(stdout(), "  the records have been moved already")?,
            }
            if !migration.new_versions().is_empty() {
                self.print_versions(migration)?;
            }
        }
        Ok(0)
    }

    fn print_versions(&self, migration: &Migration) -> io::Result<()> {
        let out = &mut stdout().lock();
        let name = migration.layout_name();
        let versions = migration.new_versions();
        if versions.is_empty() {
            writeln!(out, "{name}: version {} is registered already", migration.version_before())?;
        }
        let verb = if self.dry_run { "would register" } else { "registered" };
        for version in versions {
            writeln!(out, "{name}: {verb} version {}", version.number)?;
            if let Some(change) = &version.change {
                print_change(out, change)?;
            }
        }
        Ok(())
    }

    fn print_kept(&self, Policy { name, .. }: &Policy, kept: &Kept) -> io::Result<()> {
        for id in &kept.unreadable {
            eprintln!("cannot read the keys of {id:?} under {name}");
        }
        let verb = if self.dry_run { "would apply" } else { "applied" };
        writeln!(stdout(), "policy {name}: {verb} keep_periods to {} ids", kept.ids)
    }

    fn print_swept(&self, swept: &Swept) -> io::Result<()> {
        if let Some(sweep) = &swept.keys {
            let verb = if self.dry_run { "would upgrade" } else { "upgraded" };
            writeln!(stdout(), "  {verb} {} of {} keys", sweep.upgraded, sweep.keys)?;
            for example in &sweep.examples {
                eprintln!("cannot read {example}");
            }
        }
        if swept.actors.count > 0 {
            let verb = if self.dry_run { "would pack" } else { "packed" };
            writeln!(stdout(), "  {verb} {} actors", swept.actors.count)?;
        }
        if let Some(votes) = swept.votes.as_ref().map(|votes| votes.count) {
            let verb = if self.dry_run { "would keep" } else { "kept" };
            writeln!(stdout(), "  {verb} only the last value of {votes} votes that had several")?;
        }
        if let Some(links) = &swept.links {
            let verb = if self.dry_run { "would bring" } else { "brought" };
            writeln!(stdout(), "  {verb} the parents of {} records into line", links.count)?;
        }
        if let Some(ranked) = &swept.ranked {
            writeln!(stdout(), "  ranked {} totals and day slices", ranked.read)?;
        }
        Ok(())
    }
}

fn print_change(out: &mut impl Write, change: &VersionChange) -> io::Result<()> {
    for difference in &change.differences {
        writeln!(out, "  {difference}")?;
    }
    let VersionChange { record_bytes, record_bytes_before, .. } = change;
    if record_bytes != record_bytes_before {
        writeln!(out, "  a record takes {record_bytes} bytes, from {record_bytes_before}")?;
    }
    for Rename { from, to } in &change.renames {
        writeln!(
            out,
            "  warning: the rename changes replies at once: a program that reads `{from}` finds \
             only `{to}`"
        )?;
    }
    if change.needs_allow_drop {
        writeln!(out, "  this needs --allow-drop")?;
    }
    Ok(())
}
