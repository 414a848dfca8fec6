//! Splits one line into cells.
//!
//! No id or number holds a line break, so a row is a line, and a stray quote cannot swallow others.
//! `long_text` makes the one exception.

use std::io::{Cursor, SeekFrom};

use csv::{ByteRecord, Position, Reader, ReaderBuilder, StringRecord};

pub struct Splitter {
    /// The reader is kept from line to line, because building one takes far longer than a line does.
    reader: Reader<Cursor<Vec<u8>>>,
    cells: StringRecord,
}

impl Splitter {
    pub fn new(delimiter: u8) -> Self {
        let mut reader =
            ReaderBuilder::new().delimiter(delimiter).flexible(true).from_reader(Cursor::default());
        // Without headers of its own, the reader would take the first line for them.
        reader.set_byte_headers(ByteRecord::new());
        Self { reader, cells: StringRecord::new() }
    }

    /// If the last cell's quote is not closed, that cell ends with a line break.
    pub fn split(&mut self, line: &str) -> csv::Result<&StringRecord> {
        let cursor = self.reader.get_mut();
        let input = cursor.get_mut();
        input.clear();
        input.extend_from_slice(line.as_bytes());
        input.push(b'\n');
        self.reader.seek_raw(SeekFrom::Start(0), Position::new())?;
        self.reader.read_record(&mut self.cells)?;
        Ok(&self.cells)
    }
}
