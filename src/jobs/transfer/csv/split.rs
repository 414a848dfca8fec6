//! Splits one line into cells.
//!
//! No id or number holds a line break, so a row is a line, and a stray quote cannot swallow others.

use std::io::{Cursor, SeekFrom};

use csv::{ByteRecord, Position, Reader, ReaderBuilder, StringRecord};

pub struct Splitter {
    /// Kept from line to line, because building one takes far longer than a line does.
    reader: Reader<Cursor<Vec<u8>>>,
    cells: StringRecord,
}

impl Splitter {
    pub fn new(delimiter: u8) -> Self {
        let mut builder = ReaderBuilder::new();
        let mut reader = builder.delimiter(delimiter).flexible(true).from_reader(Cursor::default());
        reader.set_byte_headers(ByteRecord::new());
        Self { reader, cells: StringRecord::new() }
    }

    /// A last cell whose quote is not closed ends with a line break.
    pub fn split(&mut self, line: &str) -> csv::Result<&StringRecord> {
        let text = self.reader.get_mut().get_mut();
        text.clear();
        text.extend_from_slice(line.as_bytes());
        text.push(b'\n');
        self.reader.seek_raw(SeekFrom::Start(0), Position::new())?;
        self.reader.read_record(&mut self.cells)?;
        Ok(&self.cells)
    }
}
