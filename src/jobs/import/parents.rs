//! Keeps a parent from getting its children's sums twice: from its own file, and again from theirs.

use std::collections::BTreeSet;

use anyhow::{bail, ensure};

use super::request::{ImportMode, ImportTarget};
use crate::jobs::rows::row::{Row, Subject};
use crate::jobs::rows::spool::Spool;
use crate::jobs::steps::{Observer, deadline, pace};
use crate::jobs::store::Store;
use crate::layouts::cells::Element;
use crate::layouts::layout::Layout;
use crate::records::store::children;

const RECORDS_PER_STEP: usize = 256;

/// Refuses a parent's sums before the children that they stand for are there, and on top of those.
pub async fn check_order(
    store: &Store,
    target: &ImportTarget,
    mode: ImportMode,
    spool: &mut Spool,
    observer: &dyn Observer,
) -> anyhow::Result<()> {
    let layout = target.lineage.latest();
    store.journal.catch_up_parent(layout, |_| true, deadline()).await?;
    // The children's layout may not even be registered yet.
    if spool.has_parents {
        check_counts(store, layout, mode, spool).await?;
    }
    if target.children.is_empty() {
        return Ok(());
    }

    // Only an export in NDJSON says which of its records have children.
    let added = target.children.iter().flat_map(|child| child.adds_to(layout)).collect();
    let Some(element) = first_with_a_value(spool, &added)? else { return Ok(()) };
    let field = &layout.field_of(element).name;
    let names: Vec<_> = target.children.iter().map(|child| child.latest().name()).collect();
    let children = names.join(" and ");
    if mode.adds() {
        observer.note(format_args!("these values of `{field}` go on top of those from {children}"));
        return Ok(());
    }
    for name in names {
        if store.records.maintenance.has_links(name, pace()).await? {
            return Ok(());
        }
    }
    bail!(
        "`{field}` gets sums from {children}, where no record has a parent yet, so those would count \
         twice. Import {children} first. If these values hold nothing of theirs, use --mode add"
    )
}

async fn check_counts(
    store: &Store,
    layout: &Layout,
    mode: ImportMode,
    spool: &mut Spool,
) -> anyhow::Result<()> {
    let is_count = |row: &Row| matches!(row.subject, Subject::Children(1..));
    let mut rows = spool.sorted_rows()?.filter(|row| row.as_ref().map_or(true, is_count));
    loop {
        let step: Vec<_> = rows.by_ref().take(RECORDS_PER_STEP).collect::<Result<_, _>>()?;
        let Some(first) = step.first() else { return Ok(()) };
        ensure!(
            !mode.adds(),
            "line {}: {first} holds the sums of its children, which --mode add would count twice. \
             Import the children, and then this with --mode set",
            first.line
        );
        let records: Vec<_> = step.iter().map(|row| &row.record).collect();
        let counts = children::read(&store.context, layout, &records, deadline()).await?;
        for (row, stored) in step.iter().zip(counts) {
            if let (Subject::Children(count), Ok(stored)) = (&row.subject, stored) {
                ensure!(
                    i128::from(stored) >= i128::from(*count),
                    "line {}: {row} holds the sums of {count} children, and has {stored} here. Import \
                     the children first. If the others are gone for good, take `children` out of the file",
                    row.line
                );
            }
        }
    }
}

fn first_with_a_value(
    spool: &mut Spool,
    elements: &BTreeSet<Element>,
) -> anyhow::Result<Option<Element>> {
    for row in spool.sorted_rows()? {
        let mut values = row?.values.into_iter();
        if let Some((element, _)) = values.find(|(it, value)| *value != 0 && elements.contains(it))
        {
            return Ok(Some(element));
        }
    }
    Ok(None)
}
