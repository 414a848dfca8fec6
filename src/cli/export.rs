//! `tallybit export`

use anyhow::ensure;
use clap::{Args, ValueEnum};

use super::shared::Shared;
use crate::jobs::registered;
use crate::jobs::transfer::{self, Form};

#[derive(Args)]
pub struct Export {
    /// Such as posts/stats
    layout: String,
    #[arg(long, value_enum, default_value_t = Format::Ndjson)]
    format: Format,
    /// In CSV, write a row for each id and day instead of the totals
    #[arg(long)]
    days: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Everything: totals, days and actors
    Ndjson,
    /// Totals, or days, for a spreadsheet
    Csv,
}

impl Export {
    pub fn run(self, shared: &Shared) -> anyhow::Result<()> {
        shared.with_stored_data(async |store| {
            let lineage = registered(store, &self.layout).await?;
            let form = match self.format {
                Format::Ndjson => Form::Ndjson,
                Format::Csv if self.days || !lineage.latest().definition.total => Form::CsvDays,
                Format::Csv => Form::CsvTotals,
            };
            ensure!(
                form != Form::CsvDays || lineage.zone().is_some(),
                "--days needs a layout with `daily`, and {} has none",
                self.layout
            );
            let unreadable = transfer::export(store, lineage, form).await?;
            ensure!(
                unreadable == 0,
                "the export is incomplete: it lacks what is named above ({unreadable} in all)"
            );
            Ok(())
        })
    }
}
