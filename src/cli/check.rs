//! `tallybit check`

use std::io::{self, Write};

use super::shared::Shared;
use crate::domain::codec::FINGERPRINT_BYTES;
use crate::domain::layout::{Layout, Part};

pub fn run(shared: &Shared) -> anyhow::Result<()> {
    let (lineages, config) = (shared.layouts()?, shared.config()?);
    let out = &mut io::stdout().lock();
    for lineage in &lineages {
        describe(out, lineage.latest())?;
    }
    for policy in &config.policies {
        let windows =
            policy.windows.iter().map(|window| format!("{} in {} s", window.limit, window.seconds));
        writeln!(out, "policy {}: {}", policy.name, windows.collect::<Vec<_>>().join(", "))?;
    }
    let (days, zone) = (config.audiences.keep_days, config.audiences.zone.name());
    writeln!(out, "audiences: kept for {days} days in {zone}")?;
    Ok(writeln!(out, "tokens: {}", config.tokens.len())?)
}

fn describe(out: &mut impl Write, layout: &Layout) -> io::Result<()> {
    let definition = &layout.definition;
    writeln!(
        out,
        "{}, version {}, fingerprint {:08x}",
        layout.name(),
        definition.version,
        layout.fingerprint
    )?;
    let bytes = layout.bytes(Part::Total);
    match layout.paging {
        _ if !definition.total => {}
        Some(paging) => writeln!(
            out,
            "  record: {bytes} bytes, {} to a page of {} bytes",
            paging.records,
            paging.bytes(bytes)
        )?,
        None => writeln!(out, "  record: {bytes} bytes, after {FINGERPRINT_BYTES} of fingerprint")?,
    }
    if let Some(daily) = &definition.daily {
        let (bytes, days, zone) = (layout.bytes(Part::Slice), daily.keep_days, daily.zone.name());
        writeln!(out, "  day slice: {bytes} bytes, kept for {days} days in {zone}")?;
    }
    if let Some(seconds) = definition.ttl_seconds {
        writeln!(out, "  expires {seconds} s after its last write")?;
    }

    let width = layout.fields.iter().map(|field| field.name.len()).max().unwrap_or(0);
    for field in &layout.fields {
        let (name, first) = (&field.name, field.total.offset);
        if definition.mask {
            writeln!(
                out,
                "  bit {first:<4} {name}{}",
                if field.retired { " (retired)" } else { "" }
            )?;
            continue;
        }
        let bits = format!("{first}-{}", field.total.offset_of(field.count()) - 1);
        let kind =
            field.len.map_or(field.kind.to_string(), |len| format!("{} x {len}", field.kind));
        let (overflow, min, max) = (field.overflow.as_str(), field.min, field.max);
        writeln!(out, "  bits {bits:<11} {name:<width$}  {kind:<9} {overflow:<4}  {min} to {max}")?;
    }
    writeln!(out)
}
