//! Splits a file into lines, and numbers them as an editor does.

use std::io::BufRead;

use anyhow::{Context, ensure};

/// A line is parsed whole, so its length is bounded. This much holds a record that has the most
/// fields, with the longest names.
pub const LINE_BYTES_MAX: usize = 4 << 20;
const BYTE_ORDER_MARK: char = '\u{feff}';

pub struct Line {
    /// The first line is number 1.
    pub number: u64,
    pub text: String,
}

/// The lines that are not blank. A line ends with LF, CRLF or CR.
pub struct Lines<R> {
    reader: R,
    number: u64,
    /// The last line ended with CR, so an LF that comes next is a part of that ending.
    after_carriage_return: bool,
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, number: 0, after_carriage_return: false }
    }

    fn read_line(&mut self) -> anyhow::Result<Option<Line>> {
        while let Some(bytes) = self.read_bytes()? {
            let number = self.number;
            let mut text = String::from_utf8(bytes)
                .with_context(|| format!("line {number} is not UTF-8; save the file as UTF-8"))?;
            if text.starts_with(BYTE_ORDER_MARK) {
                text.remove(0);
            }
            if !text.trim_start().is_empty() {
                return Ok(Some(Line { number, text }));
            }
        }
        Ok(None)
    }

    /// The next line without its ending, or `None` at the end of the file.
    fn read_bytes(&mut self) -> anyhow::Result<Option<Vec<u8>>> {
        self.number += 1;
        let mut line = Vec::new();
        loop {
            let buffer = self.reader.fill_buf()?;
            if buffer.is_empty() {
                return Ok((!line.is_empty()).then_some(line));
            }
            let completes_crlf = self.after_carriage_return && buffer[0] == b'\n';
            self.after_carriage_return = false;
            if completes_crlf {
                self.reader.consume(1);
                continue;
            }

            let ending = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let length = ending.unwrap_or(buffer.len());
            line.extend_from_slice(&buffer[..length]);
            ensure!(
                line.len() <= LINE_BYTES_MAX,
                "line {} is over {} MiB; in NDJSON, a record may take several lines",
                self.number,
                LINE_BYTES_MAX >> 20
            );
            if let Some(ending) = ending {
                self.after_carriage_return = buffer[ending] == b'\r';
                self.reader.consume(ending + 1);
                return Ok(Some(line));
            }
            self.reader.consume(length);
        }
    }
}

impl<R: BufRead> Iterator for Lines<R> {
    type Item = anyhow::Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_line().transpose()
    }
}
