//! Reads what a layout has in Redis as rows: all of it for an export, or only some records.

use std::sync::Arc;

use futures_util::future::join_all;

use super::export::ExportFormat;
use super::rows::row::{Row, Subject, is_kept};
use super::rows::spool::{Duplicates, Spool};
use super::steps::{Observer, Progress, Warning, deadline, pace, progress};
use super::store::Store;
use crate::calendar::Day;
use crate::id::plain_number;
use crate::layouts::cells::Part;
use crate::layouts::codec::Values;
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::Lineage;
use crate::records::store::actors::walk::RecordsWithActors;
use crate::records::store::keys::Annex;
use crate::records::store::maintenance::{AnnexFields, Finding, FoundKey};
use crate::records::store::placement::interface::KeyKind;
use crate::redis::{Unreadable, isolate_damage};

/// Keys read at a time.
const KEYS_PER_STEP: usize = 128;
/// Each record is asked for all its possible days, and live requests wait behind a pipeline.
const RECORDS_PER_STEP: usize = 32;

/// All that was read of a layout.
pub struct StoredRows {
    /// This is newer than at the start if a version was registered meanwhile.
    pub lineage: Arc<Lineage>,
    pub spool: Spool,
    pub count: u64,
    pub unreadable: u64,
}

struct RowReader<'a> {
    store: &'a Store,
    format: ExportFormat,
    observer: &'a dyn Observer,
    progress: Progress<'a>,
    rows: StoredRows,
}

/// Reads the keys that `format` needs. The observer is warned of each that cannot be read.
pub async fn read_rows(
    store: &Store,
    lineage: Arc<Lineage>,
    format: ExportFormat,
    observer: &dyn Observer,
) -> anyhow::Result<StoredRows> {
    let layout = Arc::clone(lineage.latest());
    let mut reader = RowReader::new(store, lineage, format, observer);
    let maintenance = &store.records.maintenance;
    let mut scan = maintenance.scan(&layout, deadline()).await?;
    while let Some(keys) = scan.next(deadline()).await? {
        for keys in keys.chunks(KEYS_PER_STEP) {
            reader.read_step(keys.iter().map(|key| maintenance.identify(&layout, key))).await?;
        }
    }
    if format == ExportFormat::Ndjson {
        let mut lists = RecordsWithActors::start(maintenance, &layout, pace()).await?;
        while let Some(found) = lists.next().await? {
            found.unreadable.iter().for_each(|(key, cause)| reader.leave_out(key, cause));
            reader.read_actors(found.records).await?;
        }
    }
    Ok(reader.rows)
}

/// Reads the totals, the actors and the days with a count of `records`. What is damaged is left out.
pub async fn read_records(
    store: &Store,
    lineage: &Arc<Lineage>,
    mut records: impl Iterator<Item = anyhow::Result<RecordId>>,
    observer: &dyn Observer,
) -> anyhow::Result<Spool> {
    let mut reader = RowReader::new(store, Arc::clone(lineage), ExportFormat::Ndjson, observer);
    loop {
        let step: Vec<_> = records.by_ref().take(RECORDS_PER_STEP).collect::<Result<_, _>>()?;
        if step.is_empty() {
            return Ok(reader.rows.spool);
        }
        reader.read_values(lineage, &step).await?;
        reader.read_actors(step).await?;
    }
}

impl<'a> RowReader<'a> {
    fn new(
        store: &'a Store,
        lineage: Arc<Lineage>,
        format: ExportFormat,
        observer: &'a dyn Observer,
    ) -> Self {
        let spool = Spool::new(lineage.latest(), Duplicates::KeepFirst);
        let progress = progress(observer, lineage.latest().name(), "totals, days and actors read");
        let rows = StoredRows { lineage, spool, count: 0, unreadable: 0 };
        Self { store, format, observer, progress, rows }
    }

    async fn read_values(
        &mut self,
        lineage: &Arc<Lineage>,
        records: &[RecordId],
    ) -> anyhow::Result<()> {
        let reader = &self.store.records.reader;
        if lineage.latest().definition.total {
            for (record, total) in
                records.iter().zip(reader.read(lineage, records, deadline()).await?)
            {
                if let Some(total) = total.ok().filter(|total| total.exists) {
                    self.push(&row(record.clone(), None, &total.values))?;
                }
            }
        }
        if lineage.zone().is_none() {
            return Ok(());
        }
        let now = reader.time(lineage, &records[0], deadline()).await?;
        let days = lineage.possible_days(now.time);
        let histories =
            records.iter().map(|record| reader.history(lineage, record, &days, now, deadline()));
        for (record, history) in records.iter().zip(join_all(histories).await) {
            for (&day, values) in days.iter().zip(isolate_damage(history)?.unwrap_or_default()) {
                let slice = values.map(|values| row(record.clone(), Some(day), &values));
                if let Some(slice) =
                    slice.filter(|slice| slice.values.iter().any(|&(_, value)| value != 0))
                {
                    self.push(&slice)?;
                }
            }
        }
        Ok(())
    }

    async fn read_step(&mut self, keys: impl Iterator<Item = FoundKey>) -> anyhow::Result<()> {
        let mut values = self.store.records.key_reader(&self.rows.lineage);
        let (mut keys_of_links, mut keys_of_children) = (Vec::new(), Vec::new());
        let has_kin = self.format == ExportFormat::Ndjson;
        for key in keys {
            match key.kind {
                Some(KeyKind::Annex(Annex::Links)) if has_kin => keys_of_links.push(key.name),
                Some(KeyKind::Annex(Annex::Children)) if has_kin => keys_of_children.push(key.name),
                Some(ref kind) if kind.holds_values(|day| self.wants(day)) => values.add(key),
                _ => {}
            }
        }
        while let Some(findings) = values.next(deadline()).await? {
            self.push_findings(findings)?;
        }
        self.rows.lineage = values.lineage;
        self.read_links(&keys_of_links).await?;
        self.read_children(&keys_of_children).await
    }

    async fn read_annexes(&mut self, keys: &[String]) -> anyhow::Result<AnnexFields> {
        let maintenance = &self.store.records.maintenance;
        let contents = maintenance.read_annexes(self.rows.lineage.latest(), keys, pace()).await?;
        let readable = keys.iter().zip(contents).filter_map(|(key, contents)| {
            contents.inspect_err(|cause| self.leave_out(key, cause)).ok()
        });
        Ok(readable.flatten().collect())
    }

    async fn read_children(&mut self, keys: &[String]) -> anyhow::Result<()> {
        for (record, count) in self.read_annexes(keys).await? {
            if let Some(count) = str::from_utf8(&count).ok().and_then(plain_number) {
                self.push(&Row::new(record, Subject::Children(count), Row::NO_LINE, Vec::new()))?;
            }
        }
        Ok(())
    }

    async fn read_links(&mut self, keys: &[String]) -> anyhow::Result<()> {
        let mut links = self.store.records.links(&self.rows.lineage, pace());
        for (record, link) in self.read_annexes(keys).await? {
            let what = || format!("the parents of id {:?}", record.id.as_str());
            let parents = isolate_damage(links.decode(&record, &link).await)?;
            let parents = parents.inspect_err(|cause| self.leave_out(&what(), cause));
            for (name, id) in parents.unwrap_or_default() {
                let subject = Subject::Parent { name, id: Some(id) };
                self.push(&Row::new(record.clone(), subject, Row::NO_LINE, Vec::new()))?;
            }
        }
        Ok(())
    }

    fn wants(&self, day: Option<Day>) -> bool {
        match day {
            None => self.format != ExportFormat::CsvDays,
            Some(_) if self.format == ExportFormat::CsvTotals => false,
            Some(day) => is_kept(&self.rows.lineage, day, &self.store.context.clock),
        }
    }

    fn push_findings(&mut self, findings: Vec<Finding>) -> anyhow::Result<()> {
        for finding in findings {
            match finding {
                Finding::Values { record, day, values } => self.push(&row(record, day, &values))?,
                Finding::Unreadable { what, cause, .. } => self.leave_out(&what, &cause),
            }
        }
        Ok(())
    }

    async fn read_actors(&mut self, records: Vec<RecordId>) -> anyhow::Result<()> {
        let layout = Arc::clone(self.rows.lineage.latest());
        let mut pages = self.store.records.actors.all_pages(&layout, records);
        while let Some(step) = pages.next(deadline()).await? {
            for (record, page) in step {
                let what = || format!("the actors of id {:?}", record.id.as_str());
                let page = page.inspect_err(|cause| self.leave_out(&what(), cause));
                for (actor, elements) in page.into_iter().flat_map(|page| page.actors) {
                    let values = elements.into_iter().map(|element| (element, 1)).collect();
                    let subject = Subject::Actor(actor);
                    self.push(&Row::new(record.clone(), subject, Row::NO_LINE, values))?;
                }
            }
        }
        Ok(())
    }

    fn push(&mut self, row: &Row) -> anyhow::Result<()> {
        self.progress.advance(1);
        self.rows.count += 1;
        self.rows.spool.push(row)
    }

    fn leave_out(&mut self, what: &str, cause: &Unreadable) {
        self.rows.unreadable += 1;
        self.observer.warn(Warning::Unreadable { what: &what, cause });
    }
}

fn row(record: RecordId, day: Option<Day>, values: &Values) -> Row {
    let mut pairs = Vec::new();
    for field in &values.layout.fields {
        if field.is_in(Part::of(day)) {
            pairs.extend(field.elements().zip(values.of(field).iter().copied()));
        }
    }
    Row::new(record, day.map_or(Subject::Total, Subject::Day), Row::NO_LINE, pairs)
}
