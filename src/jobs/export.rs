//! Export: every key of a layout is read, and then the records are written in order of id.

use std::io::{BufWriter, Write};

use anyhow::ensure;

use super::rows::{csv, ndjson};
use super::steps::{Extent, Observer, Progress, registered};
use super::store::Store;
use super::stored_rows::{StoredRows, read_rows};
use crate::layouts::cells::Part;
use crate::layouts::lineage::Lineage;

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
        let mut out = BufWriter::new(out);
        match self.format {
            ExportFormat::Ndjson => {
                let rows = spool.sorted_rows()?.inspect(|_| progress.advance(1));
                ndjson::write::write(layout, rows, &mut out)?;
            }
            format => {
                let part = if format == ExportFormat::CsvDays { Part::Slice } else { Part::Total };
                csv::write::write(layout, part, &mut spool, &progress, &mut out)?;
            }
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
