//! `--mode replace`: removes from each record what the source does not have.
//!
//! A total that the source has is overwritten in one step, so no reader finds it missing meanwhile.

use std::sync::Arc;

use futures_util::future::join_all;

use super::losses::StepLosses;
use super::request::Removed;
use crate::jobs::rows::row::{Row, Subject, first_rows, is_kept};
use crate::jobs::rows::spool::Spool;
use crate::jobs::steps::{Observer, deadline};
use crate::jobs::store::Store;
use crate::jobs::stored_rows::read_records;
use crate::layouts::cells::{Element, Part};
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::Lineage;
use crate::records::store::deleter::Spared;
use crate::redis::Result;

/// Each record names all its possible days, and live requests wait behind a pipeline.
const RECORDS_PER_PIPELINE: usize = 32;

/// Compares the records of `source` with what they have in Redis now, and changes nothing.
pub async fn count_removed(
    store: &Store,
    lineage: &Arc<Lineage>,
    source: &mut Spool,
    observer: &dyn Observer,
) -> anyhow::Result<Removed> {
    let imported = |row: &anyhow::Result<Row>| {
        row.as_ref().map_or(true, |row| is_imported(store, lineage, row))
    };
    let records = first_rows(source.sorted_rows()?.filter(imported)).map(|row| Ok(row?.record));
    let mut stored = read_records(store, lineage, records, observer).await?;

    let mut removed = Removed::default();
    let mut rows = source.sorted_rows()?;
    let mut next = rows.next().transpose()?;
    for old in stored.sorted_rows()? {
        let old = old?;
        let position = old.position();
        while next.as_ref().is_some_and(|next| next.position() < position) {
            next = rows.next().transpose()?;
        }
        let new = next.as_ref().filter(|next| next.is_duplicate_of(&old));
        let loses = |&(element, _): &(Element, i64)| new.is_none_or(|new| new.value(element) == 0);
        match old.subject {
            Subject::Total => removed.totals += u64::from(new.is_none()),
            Subject::Day(_) => removed.days += u64::from(new.is_none()),
            Subject::Children(_) | Subject::Parent { .. } => {}
            Subject::Actor(_) => removed.actors += u64::from(old.values.iter().any(loses)),
        }
    }
    Ok(removed)
}

/// A record with only days that are no longer kept is not imported, so it must not be cleared.
fn is_imported(store: &Store, lineage: &Lineage, row: &Row) -> bool {
    match row.subject {
        Subject::Day(day) => is_kept(lineage, day, &store.context.clock),
        Subject::Total | Subject::Children(_) | Subject::Parent { .. } | Subject::Actor(_) => true,
    }
}

#[derive(Default)]
pub struct Replacer {
    /// Its rows may go on in the next step, which must not clear it again.
    last_record: Option<RecordId>,
}

impl Replacer {
    /// Clears the records that begin in `step`, and makes its rows whole. It fails only if Redis does.
    pub async fn prepare(
        &mut self,
        store: &Store,
        lineage: &Arc<Lineage>,
        step: &mut Vec<Row>,
    ) -> Result<StepLosses> {
        step.retain(|row| is_imported(store, lineage, row));
        for row in step.iter_mut() {
            fill_with_zeros(lineage.latest(), row);
        }
        let records = step.chunk_by(|first, second| first.record == second.record);
        let begun: Vec<_> =
            records.filter(|rows| Some(&rows[0].record) != self.last_record.as_ref()).collect();
        if let Some(row) = step.last() {
            self.last_record = Some(row.record.clone());
        }

        let mut losses = StepLosses::default();
        for group in begun.chunks(RECORDS_PER_PIPELINE) {
            let clearing = group.iter().map(async |rows| {
                store
                    .records
                    .deleter
                    .clear(lineage, &rows[0].record, &spared(rows), deadline())
                    .await
            });
            for (rows, result) in group.iter().zip(join_all(clearing).await) {
                if let Err(error) = result {
                    losses.note_error(&rows[0], error)?;
                }
            }
        }
        let removals: Vec<_> =
            begun.iter().flat_map(|rows| missing_parents(lineage.latest(), rows)).collect();
        step.extend(removals);
        Ok(losses)
    }
}

/// A row that removes each parent that the rows of one record do not name.
fn missing_parents<'a>(layout: &'a Layout, rows: &'a [Row]) -> impl Iterator<Item = Row> + 'a {
    let named = || rows.iter().filter_map(|row| Some(row.subject.parent()?.0));
    let missing =
        layout.parents.iter().filter(move |parent| named().all(|name| *name != parent.name));
    missing.map(|parent| {
        let subject = Subject::Parent { name: parent.name.clone(), id: None };
        Row::new(rows[0].record.clone(), subject, rows[0].line, Vec::new())
    })
}

fn fill_with_zeros(layout: &Layout, row: &mut Row) {
    let part = match row.subject {
        Subject::Total => Part::Total,
        Subject::Day(_) => Part::Slice,
        Subject::Children(_) | Subject::Parent { .. } | Subject::Actor(_) => return,
    };
    let in_use = layout.fields.iter().filter(|field| !field.retired && field.cells(part).is_some());
    row.values.extend(in_use.flat_map(|field| field.elements()).map(|element| (element, 0)));
    // The sort is stable, so a value that the row had comes before its zero, and stays.
    row.values.sort_by_key(|&(element, _)| element);
    row.values.dedup_by_key(|(element, _)| *element);
}

/// The parts that `rows` are about to overwrite.
fn spared(rows: &[Row]) -> Spared {
    let mut spared = Spared { link_and_viewers: true, ..Spared::default() };
    for row in rows {
        match row.subject {
            Subject::Total => spared.total = true,
            Subject::Day(day) => spared.days.extend([day]),
            Subject::Children(_) | Subject::Parent { .. } | Subject::Actor(_) => {}
        }
    }
    spared
}
