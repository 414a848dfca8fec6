//! `tallybit migrate`

use std::io::{Write, stdout};

use anyhow::ensure;
use clap::Args;

use super::shared::Shared;
use crate::domain::evolution;
use crate::domain::layout::Part;
use crate::jobs::{deadline, migrate};
use crate::store::Store;
use crate::store::registry::{Drops, Plan};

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
        let files = shared.layouts()?;
        shared.with_store(async |store| {
            let plans = if self.dry_run {
                store.registry.plan(&files, Drops::Allow, deadline()).await?
            } else {
                let drops = if self.allow_drop { Drops::Allow } else { Drops::Refuse };
                store.registry.register(&files, drops, deadline()).await?
            };
            let mut unreadable = 0;
            for plan in &plans {
                self.describe(plan)?;
                unreadable += self.sweep(store, plan).await?;
            }
            ensure!(unreadable == 0, "{unreadable} keys cannot be read, and were left as they are");
            Ok(())
        })
    }

    fn describe(&self, plan: &Plan) -> std::io::Result<()> {
        let (out, verb) =
            (&mut stdout().lock(), if self.dry_run { "would register" } else { "registered" });
        let (name, layouts) =
            (plan.lineage.latest().name(), plan.lineage.layouts().collect::<Vec<_>>());
        if plan.pending().next().is_none() {
            writeln!(out, "{name}: version {} is registered already", plan.registered)?;
        }
        for (position, layout) in layouts.iter().enumerate().skip(plan.registered) {
            writeln!(out, "{name}: {verb} version {}", position + 1)?;
            let Some(before) = position.checked_sub(1).map(|before| layouts[before]) else {
                continue;
            };
            for change in evolution::differences(&before.definition, &layout.definition) {
                writeln!(out, "  {change}")?;
            }
            writeln!(
                out,
                "  a record takes {} bytes, from {}",
                layout.bytes(Part::Total),
                before.bytes(Part::Total)
            )?;
            if plan.registered > 0
                && !self.allow_drop
                && evolution::dropped(before, layout).next().is_some()
            {
                writeln!(out, "  this needs --allow-drop")?;
            }
        }
        Ok(())
    }

    /// Returns how many keys are unreadable.
    async fn sweep(&self, store: &Store, plan: &Plan) -> anyhow::Result<u64> {
        if plan.lineage.versions().len() == 1 {
            return Ok(0);
        }
        let sweep = migrate::sweep(store, &plan.lineage, self.dry_run).await?;
        let verb = if self.dry_run { "would upgrade" } else { "upgraded" };
        writeln!(stdout(), "  {verb} {} of {} keys", sweep.upgraded, sweep.keys)?;
        for example in &sweep.examples {
            eprintln!("cannot read {example}");
        }
        Ok(sweep.unreadable)
    }
}
