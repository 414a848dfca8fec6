//! Numbers the lines of a file as an editor does.

use std::io::BufRead;

use anyhow::{Context, ensure};

/// A line is parsed whole. This holds a record of the most fields with the longest names.
const LINE_BYTES_MAX: usize = 4 << 20;

pub struct Line {
    /// From 1.
    pub number: u64,
    pub text: String,
}

/// The lines that are not blank.
pub struct Lines<R> {
    reader: R,
    number: u64,
    after_return: bool,
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, number: 0, after_return: false }
    }

    /// A line ends with LF, CRLF or CR.
    fn read_bytes(&mut self) -> anyhow::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        self.number += 1;
        loop {
            let buffer = self.reader.fill_buf()?;
            if buffer.is_empty() {
                return Ok((!line.is_empty()).then_some(line));
            }
            if std::mem::take(&mut self.after_return) && buffer[0] == b'\n' {
                self.reader.consume(1);
                continue;
            }
            let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            line.extend_from_slice(&buffer[..end.unwrap_or(buffer.len())]);
            ensure!(
                line.len() <= LINE_BYTES_MAX,
                "line {} is over {} MiB; in NDJSON, a record may take several lines",
                self.number,
                LINE_BYTES_MAX >> 20
            );
            self.after_return = end.is_some_and(|end| buffer[end] == b'\r');
            let taken = end.map_or(buffer.len(), |end| end + 1);
            self.reader.consume(taken);
            if end.is_some() {
                return Ok(Some(line));
            }
        }
    }

    fn read(&mut self) -> anyhow::Result<Option<Line>> {
        while let Some(bytes) = self.read_bytes()? {
            let number = self.number;
            let mut text = String::from_utf8(bytes)
                .with_context(|| format!("line {number} is not UTF-8; save the file as UTF-8"))?;
            if text.starts_with('\u{feff}') {
                text.remove(0);
            }
            if !text.trim_start().is_empty() {
                return Ok(Some(Line { number, text }));
            }
        }
        Ok(None)
    }
}

impl<R: BufRead> Iterator for Lines<R> {
    type Item = anyhow::Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
