//! Keeps a parent from getting its children's sums twice: from its own file, and again from theirs.

use std::collections::BTreeSet;

use anyhow::ensure;

use super::request::{ImportMode, ImportTarget};
use crate::jobs::rows::spool::Spool;
use crate::jobs::steps::{Observer, pace};
use crate::jobs::store::Store;
use crate::layouts::cells::Element;

/// Refuses to set a parent's sums before the children that they stand for are there.
pub async fn check_order(
    store: &Store,
    target: &ImportTarget,
    mode: ImportMode,
    spool: &mut Spool,
    observer: &dyn Observer,
) -> anyhow::Result<()> {
    let layout = target.lineage.latest();
    for child in &target.children {
        let Some(element) = first_with_a_value(spool, &child.adds_to(layout).collect())? else {
            continue;
        };
        let (child, field) = (child.latest().name(), &layout.field_of(element).name);
        if mode.adds() {
            observer.note(format_args!("these values of `{field}` go on top of what {child} adds"));
            continue;
        }
        ensure!(
            store.records.maintenance.has_links(child, pace()).await?,
            "{child} adds to `{field}`, and none of its records has a parent yet, so their values \
             would count twice. Import {child} first. If these values hold nothing of theirs, use \
             --mode add"
        );
    }
    Ok(())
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
