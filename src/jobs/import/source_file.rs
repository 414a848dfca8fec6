//! Reads the rows of a file, whose first line tells NDJSON from CSV.

use std::io::{self, BufReader, Read};

use anyhow::ensure;

use crate::jobs::observer::{Extent, Observer, Progress};
use crate::jobs::rows::{Lines, RowValidator, Spool, csv, ndjson};

pub fn read(
    validator: &RowValidator,
    mappings: &[csv::Mapping],
    reader: impl Read,
    length: Option<u64>,
    spool: &mut Spool,
    observer: &dyn Observer,
) -> anyhow::Result<()> {
    let extent = length.map_or(Extent::Unknown { unit: "bytes" }, Extent::Known);
    let progress = Progress::start(observer, "reading", extent);
    let reader = BufReader::new(ProgressReader { reader, progress });
    let mut lines = Lines::new(reader).peekable();
    match lines.peek() {
        None => Ok(()),
        Some(Ok(first)) if first.text.trim_start().starts_with('{') => {
            ensure!(mappings.is_empty(), "--map is for the columns of CSV, and this is NDJSON");
            ndjson::read(validator, lines, spool)
        }
        Some(_) => csv::read(validator, mappings, lines, spool, observer),
    }
}

/// Counts the bytes that are read as progress.
struct ProgressReader<'a, R> {
    reader: R,
    progress: Progress<'a>,
}

impl<R: Read> Read for ProgressReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.progress.advance(count as u64);
        Ok(count)
    }
}
