//! An external merge sort, for more byte strings than fit in memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// This much is sorted in memory at a time, and makes one run. Merging takes 8 KiB for each run.
const RUN_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Sorter {
    /// The entries that are still in memory, end to end.
    buffer: Vec<u8>,
    /// Where each entry is in `buffer`.
    spans: Vec<Range<u32>>,
    /// The file has no name, so it is gone however the process ends. Each entry in it is a length,
    /// followed by that many bytes.
    file: Option<File>,
    /// Where each sorted run is in `file`.
    runs: Vec<Range<u64>>,
}

type SortedRun<'a> = Box<dyn Iterator<Item = io::Result<Vec<u8>>> + 'a>;

impl Sorter {
    /// `write` appends one entry to the buffer that it is given.
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let start = self.buffer.len() as u32;
        write(&mut self.buffer);
        self.spans.push(start..self.buffer.len() as u32);
        if self.buffer.len() >= RUN_BYTES {
            self.spill()?;
        }
        Ok(())
    }

    /// All entries so far, least first.
    pub fn sorted(&mut self) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
        self.sort_buffer();
        let in_memory = self.spans.iter().map(|span| Ok(entry_at(&self.buffer, span).to_vec()));
        let mut runs: Vec<SortedRun> = vec![Box::new(in_memory)];
        if let Some(file) = &self.file {
            for range in &self.runs {
                runs.push(Box::new(RunReader::new(file, range.clone())));
            }
        }
        RunMerger::new(runs)
    }

    fn sort_buffer(&mut self) {
        self.spans.sort_unstable_by_key(|span| entry_at(&self.buffer, span));
    }

    /// Moves the entries in memory to the end of the file, as one sorted run.
    fn spill(&mut self) -> io::Result<()> {
        self.sort_buffer();
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let mut out = BufWriter::new(file);
        for span in &self.spans {
            let length = span.end - span.start;
            out.write_all(&length.to_be_bytes())?;
            out.write_all(entry_at(&self.buffer, span))?;
        }
        out.flush()?;

        let start = self.runs.last().map_or(0, |run| run.end);
        let length = self.buffer.len() + self.spans.len() * size_of::<u32>();
        self.runs.push(start..start + length as u64);
        self.buffer.clear();
        self.spans.clear();
        Ok(())
    }
}

fn entry_at<'a>(buffer: &'a [u8], span: &Range<u32>) -> &'a [u8] {
    &buffer[span.start as usize..span.end as usize]
}

/// Merges sorted runs into one order.
struct RunMerger<'a> {
    runs: Vec<SortedRun<'a>>,
    /// The next entry of each run that has one, with the least on top.
    heads: BinaryHeap<Reverse<RunHead>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RunHead {
    entry: Vec<u8>,
    run: usize,
}

impl<'a> RunMerger<'a> {
    fn new(runs: Vec<SortedRun<'a>>) -> io::Result<Self> {
        let mut merger = Self { runs, heads: BinaryHeap::new() };
        for run in 0..merger.runs.len() {
            merger.read_head(run)?;
        }
        Ok(merger)
    }

    fn read_head(&mut self, run: usize) -> io::Result<()> {
        if let Some(entry) = self.runs[run].next().transpose()? {
            self.heads.push(Reverse(RunHead { entry, run }));
        }
        Ok(())
    }
}

impl Iterator for RunMerger<'_> {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let Reverse(least) = self.heads.pop()?;
        Some(self.read_head(least.run).map(|()| least.entry))
    }
}

/// The entries of one run in the file.
struct RunReader<'a> {
    reader: BufReader<FileRange<'a>>,
}

impl<'a> RunReader<'a> {
    fn new(file: &'a File, range: Range<u64>) -> Self {
        Self { reader: BufReader::new(FileRange { file, unread: range }) }
    }

    fn read_entry(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; size_of::<u32>()];
        self.reader.read_exact(&mut length)?;
        let mut entry = vec![0; u32::from_be_bytes(length) as usize];
        self.reader.read_exact(&mut entry)?;
        Ok(entry)
    }
}

impl Iterator for RunReader<'_> {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.reader.buffer().is_empty() && self.reader.get_ref().unread.is_empty() {
            return None;
        }
        Some(self.read_entry())
    }
}

/// Reads a part of a file without moving its cursor, so that all runs can share the file.
struct FileRange<'a> {
    file: &'a File,
    unread: Range<u64>,
}

impl Read for FileRange<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let unread_bytes = self.unread.end - self.unread.start;
        let wanted = unread_bytes.min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..wanted], self.unread.start)?;
        self.unread.start += count as u64;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_on_disk_and_in_memory_merge_into_one_order_as_often_as_asked() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut sorter = Sorter::default();
        let mut entries = Vec::new();
        for count in 1..=5_500 {
            let entry: Vec<u8> = (0..random.usize(..30)).map(|_| random.u8(..3)).collect();
            sorter.push(|buffer| buffer.extend(&entry)).unwrap();
            entries.push(entry);
            if count % 1_000 == 0 {
                sorter.spill().unwrap();
            }
        }
        entries.sort();
        for _ in 0..2 {
            assert_eq!(sorter.sorted().unwrap().map(Result::unwrap).collect::<Vec<_>>(), entries);
        }
    }
}
