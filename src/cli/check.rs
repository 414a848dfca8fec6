//! `tallybit check`

use std::io::{self, Write};

use super::shared::Shared;
use super::site::Notices;
use crate::envoy::files::EnvoyRules;
use crate::layouts::advice;
use crate::layouts::cells::{Field, Part};
use crate::layouts::file::DEFAULT_EXPECTED_RECORDS;
use crate::layouts::layout::Layout;
use crate::limits::address::AddressPrefixes;
use crate::limits::policy::{Plan, Policy};
use crate::limits::window::{Span, Window};
use crate::records::store::placement;
use crate::redis::Namespace;
use crate::server::config::Config;

pub fn run(shared: &Shared) -> anyhow::Result<()> {
    let notices = Notices::StandardError;
    let layouts = shared.site.layouts(notices)?;
    let config = Config::parse(&shared.site.config(notices)?)?;
    let envoy = shared.envoy_files(notices)?;
    let envoy = envoy.map(|(files, listing)| files.parse(&listing)).transpose()?;
    let out = &mut io::stdout().lock();
    for layout in layouts.latest() {
        print_layout(out, &shared.namespace, &layout)?;
    }
    print_config(out, &config)?;
    if let Some(rules) = envoy {
        print_envoy_rules(out, &rules)?;
    }
    Ok(())
}

fn print_layout(out: &mut impl Write, namespace: &Namespace, layout: &Layout) -> io::Result<()> {
    let definition = &layout.definition;
    let version = definition.version;
    writeln!(out, "{}, version {version}, fingerprint {:08x}", layout.name(), layout.fingerprint)?;
    if definition.total {
        writeln!(out, "  record: {}", placement::of(layout).describe(layout, Part::Total))?;
        print_estimate(out, namespace, layout, Part::Total)?;
    }
    if let Some(daily) = &definition.daily {
        let form = placement::of(layout).describe(layout, Part::Slice);
        let zone = daily.zone.name();
        writeln!(out, "  day slice: {form}, kept for {} days in {zone}", daily.keep_days)?;
        print_estimate(out, namespace, layout, Part::Slice)?;
    }
    if let Some(seconds) = definition.ttl_seconds {
        writeln!(out, "  expires {seconds} s after its last write")?;
    }
    if let Some(changes) = definition.changes {
        writeln!(out, "  feed: the last {} records to change", changes.keep)?;
    }
    if definition.mask {
        print_flags(out, layout)?;
    } else {
        print_fields(out, layout)?;
    }
    print_parents(out, layout)?;
    print_saving(out, namespace, layout)?;
    writeln!(out)
}

fn print_estimate(
    out: &mut impl Write,
    namespace: &Namespace,
    layout: &Layout,
    part: Part,
) -> io::Result<()> {
    let (least, most) = placement::estimate(namespace, layout, part).into_inner();
    write!(out, "    in Redis, with a 7-byte id: about {least}")?;
    if least == most {
        writeln!(out, " bytes")
    } else {
        writeln!(out, " bytes with one small value, and {most} with all at their largest")
    }
}

/// Says what packing a layout would save, if it would with small values.
fn print_saving(out: &mut impl Write, namespace: &Namespace, layout: &Layout) -> io::Result<()> {
    let definition = &layout.definition;
    let packed = advice::packed_version(layout, DEFAULT_EXPECTED_RECORDS);
    let Some(packed) = packed.filter(|_| definition.expected_records.is_none()) else {
        return Ok(());
    };
    let parts =
        [definition.total.then_some(Part::Total), definition.daily.as_ref().map(|_| Part::Slice)];
    let bytes = |layout| {
        let estimates =
            parts.iter().flatten().map(|&part| placement::estimate(namespace, layout, part));
        estimates.fold((0, 0), |(least, most), bytes| (least + bytes.start(), most + bytes.end()))
    };
    let ((now, _), (least, most)) = (bytes(layout), bytes(&packed));
    if least >= now {
        return Ok(());
    }
    let what = if parts.contains(&None) { "a record" } else { "a record with one day" };
    writeln!(out, "  packed, {what} would take {least} to {most} bytes, and not {now}.")?;
    print_next_file(out, &advice::file_text(&packed.definition))
}

pub(super) fn print_next_file(out: &mut impl Write, text: &str) -> io::Result<()> {
    writeln!(out, "  To move it there, add this file and run `tallybit migrate`:\n")?;
    text.lines().try_for_each(|line| writeln!(out, "      {line}"))
}

fn print_flags(out: &mut impl Write, layout: &Layout) -> io::Result<()> {
    for flag in &layout.fields {
        let note = if flag.retired { " (retired)" } else { "" };
        writeln!(out, "  bit {:<4} {}{note}", flag.total.offset, flag.name)?;
    }
    Ok(())
}

fn print_fields(out: &mut impl Write, layout: &Layout) -> io::Result<()> {
    let width = layout.fields.iter().map(|field| field.name.len()).max().unwrap_or(0);
    for field in &layout.fields {
        let range = format!("{} to {}", field.min, field.max);
        let note = notes(layout, field);
        if let Some(weights) = &field.sum {
            let terms: Vec<_> =
                weights.iter().map(|(label, weight)| format!("{weight:+} {label}")).collect();
            writeln!(
                out,
                "  sum  {:<11} {:<width$}  {}; {range}{note}",
                "",
                field.name,
                terms.join(" ")
            )?;
            continue;
        }
        let last_bit = field.total.offset_of(field.count()) - 1;
        let bits = format!("{}-{last_bit}", field.total.offset);
        let kind = match field.len {
            Some(len) => format!("{} x {len}", field.kind),
            None => field.kind.to_string(),
        };
        let overflow = field.overflow.as_str();
        writeln!(
            out,
            "  bits {bits:<11} {:<width$}  {kind:<9} {overflow:<4}  {range}{note}",
            field.name
        )?;
    }
    Ok(())
}

/// The field's options, each with a comma before it.
fn notes(layout: &Layout, field: &Field) -> String {
    let lacks_days = field.is_sum() && layout.definition.daily.is_some() && !field.has_history;
    let notes = [
        field.ranked.then(|| "ranked".to_owned()),
        field.choice.as_ref().map(|choice| format!("of the choice {choice}")),
        field.once.map(|once| once.to_string()),
        lacks_days.then(|| "without days, since a term wraps or is too wide".to_owned()),
    ];
    notes.into_iter().flatten().map(|note| format!(", {note}")).collect()
}

fn print_parents(out: &mut impl Write, layout: &Layout) -> io::Result<()> {
    for (name, parent) in &layout.definition.parents {
        let note = if parent.ranked { ", with top lists within each" } else { "" };
        writeln!(out, "  parent {name}: in {}{note}", parent.layout)?;
        for (to, from) in &parent.adds {
            writeln!(out, "    {from} is added to its {to}")?;
        }
    }
    Ok(())
}

fn print_config(out: &mut impl Write, config: &Config) -> io::Result<()> {
    for policy in &config.policies {
        print_policy(out, policy)?;
    }
    let zone = config.audiences.zone.name();
    writeln!(out, "audiences: kept for {} days in {zone}", config.audiences.keep_days)?;
    writeln!(out, "tokens: {}", config.tokens.len())
}

fn print_policy(out: &mut impl Write, policy: &Policy) -> io::Result<()> {
    let describe = |plan: Plan| {
        let windows = plan.windows(policy).map(|Window { limit, span, .. }| match span {
            Span::Sliding { seconds } => format!("{limit} in {seconds} s"),
            Span::Calendar(period) => {
                format!("{limit} a {} in {}", period.as_str(), policy.zone.name())
            }
            Span::Concurrent => format!("{limit} at once"),
        });
        windows.collect::<Vec<_>>().join(", ")
    };
    writeln!(out, "policy {}: {}", policy.name, describe(Plan::DEFAULT))?;
    for (position, tier) in policy.tiers.iter().enumerate() {
        writeln!(
            out,
            "  tier {}: {}",
            tier.name,
            describe(Plan { tier: Some(position), ..Plan::DEFAULT })
        )?;
    }
    if let Some(AddressPrefixes { ipv4, ipv6 }) = policy.addresses {
        writeln!(out, "  an address counts as its network: IPv4 /{ipv4}, IPv6 /{ipv6}")?;
    }
    for range in &policy.exempt.ranges {
        writeln!(out, "  exempt: {range}")?;
    }
    // They may be secrets, so they are only counted.
    if !policy.exempt.ids.is_empty() {
        writeln!(out, "  exempt ids: {}", policy.exempt.ids.len())?;
    }
    Ok(())
}

fn print_envoy_rules(out: &mut impl Write, rules: &EnvoyRules) -> io::Result<()> {
    for domain in &rules.domains {
        writeln!(out, "Envoy domain {}", domain.name.escape_debug())?;
        for rule in &domain.rules {
            let limit = rule.limit.map_or("unlimited".to_owned(), |limit| limit.to_string());
            let shadow = if rule.shadow_mode { ", shadow mode" } else { "" };
            let quota = if rule.quota_mode { ", quota mode" } else { "" };
            writeln!(out, "  {}: {limit}{shadow}{quota}", rule.label.escape_debug())?;
        }
    }
    for warning in &rules.warnings {
        eprintln!("warning: {warning}");
    }
    Ok(())
}
