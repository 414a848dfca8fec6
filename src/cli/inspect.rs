//! `tallybit inspect`

use std::io::{self, Write};
use std::slice;

use anyhow::{Context, ensure};
use clap::Args;

use super::shared::Shared;
use crate::calendar::Day;
use crate::id::Id;
use crate::jobs::steps::{deadline, pace, registered};
use crate::layouts::cells::Part;
use crate::layouts::codec::Values;
use crate::layouts::link::ParentIds;
use crate::records::store::inspector::{KeyContents, KeyReport, StoredValues};
use crate::records::store::{children, viewers};
use crate::redis::Unreadable;

#[derive(Args)]
pub struct Inspect {
    /// Such as posts/stats
    layout: String,
    #[arg(allow_negative_numbers = true)]
    id: String,
    /// Show each day slice, and not only their sums
    #[arg(long)]
    days: bool,
}

impl Inspect {
    pub fn run(self, shared: &Shared) -> anyhow::Result<()> {
        let id = Id::new(self.id.as_str())?;
        let (version, keys, parents, children, viewers) =
            shared.with_stored_data(async |store| {
                let lineage = registered(store, &self.layout).await?;
                let record = lineage.latest().record_id(id)?;
                let keys = store.records.inspector.inspect(&lineage, &record, deadline()).await?;
                let layout = lineage.latest();
                let mut parents = Ok(ParentIds::new());
                if layout.has_links() {
                    parents = store
                        .records
                        .links(&lineage, pace())
                        .read(slice::from_ref(&record))
                        .await?
                        .remove(0);
                }
                let viewers = viewers::count(&store.context, layout, &record, deadline()).await?;
                let viewers: Vec<_> =
                    viewers.into_iter().map(|(field, count)| (field.name.clone(), count)).collect();
                let children =
                    children::read(&store.context, layout, &[&record], deadline()).await?;
                Ok((layout.definition.version, keys, parents, children, viewers))
            })?;

        let out = &mut io::stdout().lock();
        writeln!(out, "{} {:?}; the latest version is {version}", self.layout, self.id)?;
        if keys.is_empty() {
            writeln!(out, "The record does not exist: it has no keys.")?;
        }
        let mut slices = Vec::new();
        for key in &keys {
            match readable_slice(key).filter(|_| !self.days) {
                Some(slice) => slices.push(slice),
                None => print_key(out, key)?,
            }
        }
        print_sums(out, &slices)?;
        for (field, count) in viewers {
            writeln!(out, "\nviewers of {field} that are remembered: {count}")?;
        }
        for (name, id) in parents.context("the record's link to its parents cannot be read")? {
            writeln!(out, "\nparent {name}: {:?}", id.as_str())?;
        }
        match children[0].clone().context("the record's count of children cannot be read")? {
            0 => {}
            count => writeln!(out, "\nchildren: {count}")?,
        }
        let unreadable = keys.iter().filter(|key| key.is_unreadable()).count();
        ensure!(unreadable == 0, "{unreadable} of the record's keys cannot be read");
        Ok(())
    }
}

fn readable_slice(report: &KeyReport) -> Option<(Day, &Values)> {
    let KeyContents::Values(StoredValues { values: Ok(Some(values)), .. }) = &report.contents
    else {
        return None;
    };
    Some((report.day?, values))
}

fn print_sums(out: &mut impl Write, slices: &[(Day, &Values)]) -> io::Result<()> {
    let (Some((first, values)), Some((last, _))) = (slices.first(), slices.last()) else {
        return Ok(());
    };
    writeln!(
        out,
        "\nday slices: {}, from {first} to {last}. These are their sums; --days shows each",
        slices.len()
    )?;
    for field in values.layout.fields.iter().filter(|field| field.has_history) {
        let sum_of = |element| {
            slices
                .iter()
                .filter_map(|(_, values)| values.get(element))
                .map(i128::from)
                .sum::<i128>()
        };
        let sums: Vec<_> = field.elements().map(|element| sum_of(element).to_string()).collect();
        writeln!(out, "  {} = {}", field.name, sums.join(" "))?;
    }
    Ok(())
}

fn print_key(out: &mut impl Write, report: &KeyReport) -> io::Result<()> {
    writeln!(out, "\n{}\n  key: {}", report.title, report.key)?;
    match report.ttl_seconds {
        Some(seconds) => writeln!(out, "  TTL: {seconds} s")?,
        None => writeln!(out, "  TTL: none")?,
    }
    match &report.contents {
        KeyContents::Values(stored) => print_stored_values(out, stored),
        KeyContents::Actors { count } => writeln!(out, "  actors: {count}"),
        KeyContents::OfAnotherType => writeln!(out, "  unreadable: {}", Unreadable::Malformed),
    }
}

fn print_stored_values(out: &mut impl Write, stored: &StoredValues) -> io::Result<()> {
    if let Some(written) = &stored.written {
        let version = written.definition.version;
        writeln!(out, "  version: {version} (fingerprint {:08x})", written.fingerprint)?;
    }
    writeln!(out, "  bytes: {}", hex::encode(&stored.bytes))?;
    match &stored.values {
        Ok(Some(values)) if values.layout.definition.mask => print_flags(out, values),
        Ok(Some(values)) => print_fields(out, values, stored.part),
        Ok(None) => writeln!(out, "  The record does not exist: its place in the page is empty."),
        Err(cause) => writeln!(out, "  unreadable: {cause}"),
    }
}

fn print_flags(out: &mut impl Write, values: &Values) -> io::Result<()> {
    let names: Vec<_> = values.flags().map(|(_, name)| name).collect();
    writeln!(out, "  flags: {}", names.join(", "))
}

fn print_fields(out: &mut impl Write, values: &Values, part: Part) -> io::Result<()> {
    let layout = &values.layout;
    for field in layout.fields.iter().filter(|field| part == Part::Total || field.has_history) {
        let numbers: Vec<_> = values.of(field).iter().map(i64::to_string).collect();
        write!(out, "  {} = {}", field.name, numbers.join(" "))?;
        let is_cap = |&value: &i64| value != 0 && (value == field.max || value == field.min);
        if part == layout.main_part() && !field.is_sum() && values.of(field).iter().any(is_cap) {
            write!(out, "  (at its cap)")?;
        }
        writeln!(out)?;
    }
    Ok(())
}
