//! Export: every key of a layout is read, and then the records are written in order of id.

use std::io::{BufWriter, Write};
use std::sync::Arc;

use anyhow::ensure;

use super::rows::row::{Row, Subject, is_kept};
use super::rows::spool::{Duplicates, Spool};
use super::rows::{csv, ndjson};
use super::steps::{Extent, Observer, Progress, Warning, deadline, progress, registered};
use super::store::Store;
use crate::calendar::Day;
use crate::layouts::cells::Part;
use crate::layouts::codec::Values;
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::Lineage;
use crate::records::store::hash_page::HashPosition;
use crate::records::store::maintenance::{Finding, FoundKey};
use crate::records::store::placement::interface::KeyKind;
use crate::redis::{Unreadable, isolate_damage};

/// Keys read at a time. A page of actors can take 100 KB.
const KEYS_PER_STEP: usize = 128;

/// An export whose rows have all been read.
pub struct ExportJob {
    format: ExportFormat,
    stored: StoredRows,
}

pub struct ExportReport {
    /// How many keys or records were left out. The observer was warned of each.
    pub unreadable: u64,
}

impl ExportJob {
    pub async fn read(
        store: &Store,
        layout: &str,
        format: ExportFormat,
        observer: &dyn Observer,
    ) -> anyhow::Result<Self> {
        let lineage = registered(store, layout).await?;
        let format = format.for_layout(&lineage)?;
        let stored = read_rows(store, lineage, format, observer).await?;
        Ok(Self { format, stored })
    }

    pub fn write(self, out: impl Write, observer: &dyn Observer) -> anyhow::Result<ExportReport> {
        let StoredRows { lineage, mut spool, count, unreadable } = self.stored;
        let layout = lineage.latest();
        let progress = Progress::start(observer, "writing", Extent::Known(count));
        let rows = spool.sorted_rows()?.inspect(|_| progress.advance(1));
        let mut out = BufWriter::new(out);
        match self.format {
            ExportFormat::Ndjson => ndjson::write::write(layout, rows, &mut out)?,
            ExportFormat::CsvTotals => csv::write::write(layout, Part::Total, rows, &mut out)?,
            ExportFormat::CsvDays => csv::write::write(layout, Part::Slice, rows, &mut out)?,
        }
        out.flush()?;
        Ok(ExportReport { unreadable })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ExportFormat {
    /// Totals, days and actors.
    Ndjson,
    CsvTotals,
    CsvDays,
}

impl ExportFormat {
    /// The format to use for a layout. One that has no totals is exported by its days.
    pub(super) fn for_layout(self, lineage: &Lineage) -> anyhow::Result<Self> {
        let layout = lineage.latest();
        let format = match self {
            Self::CsvTotals if !layout.definition.total => Self::CsvDays,
            format => format,
        };
        ensure!(
            format != Self::CsvDays || lineage.zone().is_some(),
            "--days needs a layout with `daily`, and {} has none",
            layout.name()
        );
        Ok(format)
    }
}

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
    let spool = Spool::new(&layout, Duplicates::KeepFirst);
    let rows = StoredRows { lineage, spool, count: 0, unreadable: 0 };
    let progress = progress(observer, layout.name(), "totals, days and actors read");
    let mut reader = RowReader { store, format, observer, progress, rows };

    let maintenance = &store.records.maintenance;
    let mut scan = maintenance.scan(layout.name(), deadline()).await?;
    while let Some(keys) = scan.next(deadline()).await? {
        for keys in keys.chunks(KEYS_PER_STEP) {
            reader.read_step(keys.iter().map(|key| maintenance.identify(&layout, key))).await?;
        }
    }
    Ok(reader.rows)
}

impl RowReader<'_> {
    async fn read_step(&mut self, keys: impl Iterator<Item = FoundKey>) -> anyhow::Result<()> {
        let mut values = self.store.records.key_reader(&self.rows.lineage);
        let mut records_with_actors = Vec::new();
        for key in keys {
            match key.kind {
                Some(KeyKind::Actors(record)) if self.format == ExportFormat::Ndjson => {
                    records_with_actors.push(record);
                }
                Some(ref kind) if kind.holds_values(|day| self.wants(day)) => values.add(key),
                _ => {}
            }
        }
        while let Some(findings) = values.next(deadline()).await? {
            self.push_findings(findings)?;
        }
        self.rows.lineage = values.lineage;
        self.read_actors(records_with_actors).await
    }

    /// Whether the export has the slices of `day`, or without a day, the totals.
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
        let mut cursors: Vec<_> =
            records.into_iter().map(|record| (record, HashPosition::default())).collect();
        while !cursors.is_empty() {
            let pages = self.store.records.actors.pages(&layout, &cursors, deadline()).await;
            for ((record, _), page) in std::mem::take(&mut cursors).into_iter().zip(pages) {
                let page = match isolate_damage(page)? {
                    Ok(page) => page,
                    Err(cause) => {
                        let what = format!("the actors of id {:?}", record.id.as_str());
                        self.leave_out(&what, &cause);
                        continue;
                    }
                };
                for (actor, elements) in page.actors {
                    let values = elements.into_iter().map(|element| (element, 1)).collect();
                    let subject = Subject::Actor(actor);
                    self.push(&Row::new(record.clone(), subject, Row::NO_LINE, values))?;
                }
                if let Some(position) = page.next {
                    cursors.push((record, position));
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
        if field.cells(Part::of(day)).is_some() {
            pairs.extend(field.elements().zip(values.of(field).iter().copied()));
        }
    }
    Row::new(record, day.map_or(Subject::Total, Subject::Day), Row::NO_LINE, pairs)
}
