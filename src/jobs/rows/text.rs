//! A file as UTF-8 in which every line ends with LF, so that lines are numbered as in an editor.

use std::io::{self, Cursor, Read};

use anyhow::{Context, ensure};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// A row is parsed whole, so its length is bounded. This much holds a record that has the most
/// fields, with the longest names.
const ROW_BYTES_MAX: u64 = 4 << 20;
const TOO_LONG: &str = "it is over 4 MiB: a quote is not closed, or a record of NDJSON has to be \
                        spread over several lines";

pub struct Text<'a> {
    /// The start of the file, which shows its format. Reading goes on from the cursor's position.
    pub head: Cursor<Vec<u8>>,
    rest: Box<dyn Read + 'a>,
    /// How much more may be read for the present row.
    allowance: u64,
    pub has_ended: bool,
}

impl<'a> Text<'a> {
    pub fn open(file: impl Read + 'a, encoding: Option<&'static Encoding>) -> anyhow::Result<Self> {
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .utf8_passthru(encoding.is_none())
            .bom_override(true)
            .strip_bom(true)
            .build(file);
        let mut rest = Box::new(LineFeeds { text: decoded.chain(&b"\n"[..]), previous: 0 });
        let mut head = Vec::new();
        rest.by_ref().take(ROW_BYTES_MAX).read_to_end(&mut head)?;
        ensure!(head.contains(&b'\n'), "line 1: {TOO_LONG}");
        ensure!(!head.trim_ascii().is_empty(), "the file is empty");
        Ok(Self { head: Cursor::new(head), rest, allowance: ROW_BYTES_MAX, has_ended: false })
    }

    pub fn end_row(&mut self) {
        self.allowance = ROW_BYTES_MAX;
    }
}

impl Read for Text<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.allowance == 0 {
            return Err(io::Error::other(TOO_LONG));
        }
        let count = (&mut self.head).chain(&mut self.rest).take(self.allowance).read(buffer)?;
        self.allowance -= count as u64;
        self.has_ended = count == 0;
        Ok(count)
    }
}

pub fn utf8<T, E>(converted: Result<T, E>, line: u64) -> anyhow::Result<T> {
    converted.ok().with_context(|| {
        format!("line {line} is not UTF-8; --encoding names another, such as windows-1252")
    })
}

/// Turns CRLF and CR into LF.
struct LineFeeds<R> {
    text: R,
    previous: u8,
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (count, mut kept) = (self.text.read(buffer)?, 0);
            for position in 0..count {
                let byte = buffer[position];
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += usize::from((self.previous, byte) != (b'\r', b'\n'));
                self.previous = byte;
            }
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}
