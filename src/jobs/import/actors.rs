//! Keeps values and their actors in step.
//!
//! `--mode add` counts each actor as a like does: by one, and only if they were no member yet. What
//! is left of the value is added after them. So someone who liked in both systems counts once, even
//! if they do so during the import.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::jobs::rows::row::{Row, Subject, records_of};
use crate::jobs::rows::spool::Spool;
use crate::jobs::rows::validator::{label, quote};
use crate::jobs::steps::{Observer, ShortList, deadline};
use crate::jobs::store::Store;
use crate::layouts::cells::Element;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::Lineage;
use crate::records::store::hash_page::HashPosition;
use crate::redis::isolate_damage;

const RECORDS_PER_STEP: usize = 128;

/// Moves each total behind its record's other rows, less one for each of its actors. An actor who
/// comes with no value gets a 0 in place of their 1, and so moves none.
pub fn count_in_totals(
    rows: impl Iterator<Item = anyhow::Result<Row>>,
) -> impl Iterator<Item = anyhow::Result<Row>> {
    let mut rows = rows.peekable();
    // The present record's total as the source has it, and what is left of it.
    let mut total: Option<(Row, Row)> = None;
    std::iter::from_fn(move || {
        loop {
            let is_complete = |(whole, _): &mut (Row, Row)| {
                rows.peek()
                    .is_none_or(|next| next.as_ref().is_ok_and(|next| next.record != whole.record))
            };
            if let Some((_, rest)) = total.take_if(is_complete) {
                return Some(Ok(rest));
            }
            match rows.next()? {
                Ok(row) if row.subject == Subject::Total => total = Some((row.clone(), row)),
                Ok(mut row) if row.subject.is_actor() => {
                    for (element, amount) in &mut row.values {
                        *amount = total
                            .as_mut()
                            .map_or(0, |(whole, rest)| take_one(whole, rest, *element));
                    }
                    return Some(Ok(row));
                }
                other => return Some(other),
            }
        }
    })
}

/// Returns how much it took from `rest`.
fn take_one(whole: &Row, rest: &mut Row, element: Element) -> i64 {
    match whole.values.binary_search_by_key(&element, |&(element, _)| element) {
        Ok(position) if whole.values[position].1 != 0 => {
            rest.values[position].1 = rest.values[position].1.saturating_sub(1);
            1
        }
        _ => 0,
    }
}

/// Warns of actors who come with no value, or outnumber it. It sees the rows in sorted order.
pub struct ActorCheck<'a> {
    layout: &'a Layout,
    record: Option<RecordId>,
    total: Option<Row>,
    counts: BTreeMap<Element, i64>,
    warnings: ShortList<'a>,
}

impl<'a> ActorCheck<'a> {
    pub fn new(layout: &'a Layout, observer: &'a dyn Observer) -> Self {
        let warnings = ShortList::new(observer, "values are below their number of actors");
        Self { layout, record: None, total: None, counts: BTreeMap::new(), warnings }
    }

    pub fn see(&mut self, row: &Row) {
        if self.record.as_ref() != Some(&row.record) {
            self.end_record();
            self.record = Some(row.record.clone());
            self.total = (row.subject == Subject::Total).then(|| row.clone());
        }
        for &(element, _) in row.values.iter().filter(|_| row.subject.is_actor()) {
            *self.counts.entry(element).or_default() += 1;
        }
    }

    pub fn finish(mut self) {
        self.end_record();
        self.warnings.finish();
    }

    fn end_record(&mut self) {
        let Some(record) = &self.record else { return };
        for (element, count) in std::mem::take(&mut self.counts) {
            let fault = match self.total.as_ref().map_or(0, |total| total.value(element)) {
                0 => "come with no value, and move none".to_owned(),
                value if value < count => format!("outnumber its value, {value}"),
                _ => continue,
            };
            let (id, field) = (quote(record.id.as_str()), label(self.layout, element));
            self.warnings.add(format_args!(
                "warning: id {id}: the actors of `{field}`, {count} in all, {fault}"
            ));
        }
    }
}

/// Warns of records whose `element` has a value here and no actors. That is what the import of a
/// counter leaves, and its Set would then count everyone a second time.
pub async fn warn_of_bare_values(
    store: &Store,
    lineage: &Arc<Lineage>,
    element: Element,
    source: &mut Spool,
    observer: &dyn Observer,
) -> anyhow::Result<()> {
    let mut warnings = ShortList::new(observer, "records have a value and no actors");
    let mut records = records_of(source.sorted_rows()?).peekable();
    while records.peek().is_some() {
        let step: Vec<_> = records.by_ref().take(RECORDS_PER_STEP).collect::<Result<_, _>>()?;
        let totals = store.records.reader.read(lineage, &step, deadline()).await?;
        let values = totals.into_iter().map(|total| total.ok()?.values.get(element));
        let counted =
            step.into_iter().zip(values).filter(|(_, value)| value.is_some_and(|value| value != 0));
        let starts: Vec<_> = counted.map(|(record, _)| (record, HashPosition::default())).collect();
        let pages = store.records.actors.pages(lineage.latest(), &starts, deadline()).await;
        for ((record, _), page) in starts.iter().zip(pages) {
            let Ok(page) = isolate_damage(page)? else { continue };
            if page.next.is_none() && !page.actors.iter().any(|(_, of)| of.contains(&element)) {
                let (id, field) = (quote(record.id.as_str()), label(lineage.latest(), element));
                warnings.add(format_args!(
                    "warning: id {id} has `{field}` and no actors: if that value counts the Set's \
                     members already, each counts twice"
                ));
            }
        }
    }
    warnings.finish();
    Ok(())
}
