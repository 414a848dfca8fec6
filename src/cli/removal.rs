//! `tallybit erase` and `tallybit forget`

use std::io::{Write, stdout};

use anyhow::{Context, ensure};
use clap::Args;

use super::shared::Shared;
use super::terminal::Terminal;
use crate::id::Id;
use crate::jobs::erase::{Erasure, erase};
use crate::jobs::forget::forget;

#[derive(Args)]
pub struct Erase {
    /// The actor's id. Records that have the same id are not touched
    #[arg(allow_negative_numbers = true)]
    actor: String,
}

impl Erase {
    pub fn run(self, shared: &Shared) -> anyhow::Result<()> {
        let actor = Id::new(self.actor).context("ACTOR")?;
        let Erasure { memberships, visits, marks, unreadable } =
            shared.with_stored_data(async |store| erase(store, &actor, &Terminal::new()).await)?;
        // The actor's id is left out, because it should not live on in a log.
        writeln!(stdout(), "memberships taken back: {memberships}; marks removed: {marks}")?;
        if visits > 0 {
            writeln!(stdout(), "forgotten as a viewer, whose counts stay: {visits}")?;
        }
        ensure!(
            unreadable.is_empty(),
            "these records cannot be read, and may still name the actor. Delete them, then erase \
             again:\n  {}",
            unreadable.join("\n  ")
        );
        Ok(())
    }
}

#[derive(Args)]
pub struct Forget {
    /// Such as posts/stats. Remove its files too, or the next `serve` registers it afresh
    layout: String,
    /// Delete its records; without this, a layout that has any is refused
    #[arg(long)]
    delete_data: bool,
}

impl Forget {
    pub fn run(self, shared: &Shared) -> anyhow::Result<()> {
        let deleted = shared.with_stored_data(async |store| {
            forget(store, &self.layout, self.delete_data, &Terminal::new()).await
        })?;
        writeln!(stdout(), "{} is forgotten; {deleted} keys deleted", self.layout)?;
        Ok(())
    }
}
