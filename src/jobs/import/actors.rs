//! Keeps values and their actors in step.
//!
//! `--mode add` counts each actor as a like does: by one, and only if they were no member yet. What
//! is left of the value is added after them. So someone who liked in both systems counts once, even
//! if they do so during the import.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::jobs::rows::row::{Row, Subject, first_rows};
use crate::jobs::rows::spool::Spool;
use crate::jobs::rows::validator::{label, quote};
use crate::jobs::steps::{Observer, ShortList, deadline};
use crate::jobs::store::Store;
use crate::layouts::cells::Element;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::Lineage;
use crate::records::store::actors::ActorsPosition;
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
        Ok(position) if whole.values[position].1 > 0 => {
            rest.values[position].1 -= 1;
            1
        }
        _ => 0,
    }
}

/// For the record that is being written: how many of its counted actors were new, by element.
#[derive(Default)]
pub struct NewActors(BTreeMap<(RecordId, Element), i64>);

impl NewActors {
    pub fn add(&mut self, record: &RecordId, element: Element, count: i64) {
        *self.0.entry((record.clone(), element)).or_default() += count;
    }

    /// What is left of a value is negative if its actors outnumber it. It then takes back only what
    /// they have added, so that adding never lowers a value.
    pub fn limit(&mut self, record: &RecordId, element: Element, rest: i64) -> i64 {
        self.0.remove(&(record.clone(), element)).map_or(rest, |added| rest.max(-added))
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
                ..=0 => "come with no value, and move none".to_owned(),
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

/// A program often keeps both a counter and a Set of the same likes, and importing both would count
/// each twice. So this warns of a Set whose value here has more than its actors in it, and of a
/// counter whose field here has actors.
pub async fn warn_of_double_counts(
    store: &Store,
    lineage: &Arc<Lineage>,
    source: &mut Spool,
    observer: &dyn Observer,
) -> anyhow::Result<()> {
    let layout = lineage.latest();
    let mut warnings = ShortList::new(observer, "values may count their actors twice");
    let mut rows = first_rows(source.sorted_rows()?).peekable();
    while rows.peek().is_some() {
        let step: Vec<Row> = rows.by_ref().take(RECORDS_PER_STEP).collect::<Result<_, _>>()?;
        let records: Vec<_> = step.iter().map(|row| row.record.clone()).collect();
        let totals = store.records.reader.read(lineage, &records, deadline()).await?;
        let stored = step.iter().zip(totals).filter_map(|(row, total)| Some((row, total.ok()?)));
        let stored: Vec<_> = stored.filter(|(_, total)| total.exists).collect();
        let starts: Vec<_> =
            stored.iter().map(|(row, _)| (row.record.clone(), ActorsPosition::default())).collect();
        let pages = store.records.actors.pages(layout, &starts, deadline()).await;
        for ((row, total), page) in stored.into_iter().zip(pages) {
            let Ok(page) = isolate_damage(page)? else { continue };
            for &(element, _) in row.values.iter().filter(|&&(_, value)| value != 0) {
                let count = page.actors.iter().filter(|(_, of)| of.contains(&element)).count();
                let is_beyond =
                    page.next.is_none() && total.values.get(element) > Some(count as i64);
                let fault = match row.subject {
                    Subject::Actor(_) if is_beyond => {
                        "is more than its actors: if it counts the Set's members already"
                    }
                    Subject::Total if count > 0 => {
                        "has actors: if the source's value counts them too"
                    }
                    _ => continue,
                };
                let (id, field) = (quote(row.record.id.as_str()), label(layout, element));
                warnings.add(format_args!("warning: id {id}: `{field}` {fault}, they count twice"));
            }
        }
    }
    warnings.finish();
    Ok(())
}
