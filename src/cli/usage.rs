//! `tallybit usage`

use std::io::{self, Write};

use clap::Args;
use indicatif::{DecimalBytes, HumanCount};
use serde::Serialize;

use super::check::print_next_file;
use super::shared::Shared;
use super::terminal::Terminal;
use crate::jobs::usage::{self, Amount, Breakdown, Occupancy, Saving};

const METHOD: &str = "Bytes are Redis's own estimate for each key, which samples a large one and \
                      leaves out the tables of keys and expiries.";

#[derive(Args)]
pub struct Usage {
    /// Print one JSON object, with exact byte counts
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct JsonReport<'a> {
    #[serde(flatten)]
    usage: &'a usage::Usage,
    method: &'static str,
}

impl Usage {
    pub fn run(self, shared: &Shared) -> anyhow::Result<()> {
        let usage =
            shared.with_stored_data(async |store| usage::usage(store, &Terminal::new()).await)?;
        let out = &mut io::stdout().lock();
        if self.json {
            let json = serde_json::to_string(&JsonReport { usage: &usage, method: METHOD })?;
            writeln!(out, "{json}")?;
        } else {
            print_table(out, &usage)?;
        }
        Ok(())
    }
}

fn print_table(out: &mut impl Write, usage: &usage::Usage) -> io::Result<()> {
    print_row(out, "", "keys", "memory")?;
    for (name, layout) in &usage.layouts {
        print_breakdown(out, name, &layout.memory)?;
        if let Some(occupancy) = &layout.packed {
            print_occupancy(out, name, occupancy)?;
        }
    }
    for (name, memory) in &usage.policies {
        print_breakdown(out, &format!("policy {name}"), memory)?;
    }
    print_breakdown(out, "audiences", &usage.audiences)?;
    print_breakdown(out, "other", &usage.other)?;
    print_amount(out, "in all", usage.all)?;
    writeln!(out, "\n{METHOD}")?;
    for (name, layout) in &usage.layouts {
        if let Some(Saving { bytes_now, bytes_after, file }) = &layout.saving {
            let saved = DecimalBytes(bytes_now.saturating_sub(*bytes_after));
            writeln!(out, "\n{name}: packed as below, it would save about {saved}.")?;
            print_next_file(out, file)?;
        }
    }
    Ok(())
}

fn print_breakdown(out: &mut impl Write, title: &str, memory: &Breakdown) -> io::Result<()> {
    // Any program can have written a key, so its name is not trusted with the terminal.
    print_amount(out, &title.escape_debug().to_string(), memory.all)?;
    for (kind, &amount) in &memory.kinds {
        print_amount(out, &format!("  {kind}"), amount)?;
    }
    Ok(())
}

fn print_occupancy(out: &mut impl Write, name: &str, occupancy: &Occupancy) -> io::Result<()> {
    let records = HumanCount(occupancy.records);
    let expected = HumanCount(occupancy.expected_records);
    writeln!(out, "  packed records: {records} of {expected} expected")?;
    if occupancy.outgrown {
        writeln!(
            out,
            "  {name} has outgrown its `expected_records`. No number is at risk, but most records \
             are in keys too full to stay compact, and take 50 to 70 bytes more."
        )?;
    }
    Ok(())
}

fn print_amount(out: &mut impl Write, title: &str, amount: Amount) -> io::Result<()> {
    let keys = HumanCount(amount.keys).to_string();
    print_row(out, title, &keys, &DecimalBytes(amount.bytes).to_string())
}

fn print_row(out: &mut impl Write, title: &str, keys: &str, memory: &str) -> io::Result<()> {
    writeln!(out, "{title:<32} {keys:>13} {memory:>11}")
}
