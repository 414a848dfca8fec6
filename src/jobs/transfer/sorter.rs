//! Sorts more byte strings than fit in memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// What is sorted in memory at a time. Merging takes 8 KiB more for each such run.
const RUN_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Sorter {
    held: Vec<u8>,
    spans: Vec<Range<u32>>,
    /// Has no name, so it is gone however the process ends. An entry is its length, then its bytes.
    file: Option<File>,
    runs: Vec<Range<u64>>,
}

/// The rest of one run of the file.
struct Run<'a> {
    file: &'a File,
    left: Range<u64>,
}

type Entries<'a> = Box<dyn Iterator<Item = io::Result<Vec<u8>>> + 'a>;

impl Sorter {
    /// `write` appends one entry.
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let start = self.held.len() as u32;
        write(&mut self.held);
        self.spans.push(start..self.held.len() as u32);
        if self.held.len() >= RUN_BYTES { self.spill() } else { Ok(()) }
    }

    /// All entries so far, least first.
    pub fn sorted(&mut self) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
        self.sort_held();
        let held = self.spans.iter().map(|span| Ok(entry(&self.held, span).to_vec()));
        let mut sources: Vec<Entries> = vec![Box::new(held)];
        if let Some(file) = &self.file {
            sources.extend(self.runs.iter().map(|run| Run { file, left: run.clone() }.entries()));
        }
        let mut heads = BinaryHeap::new();
        for (source, entries) in sources.iter_mut().enumerate() {
            heads.extend(entries.next().transpose()?.map(|head| Reverse((head, source))));
        }
        Ok(std::iter::from_fn(move || {
            let Reverse((least, source)) = heads.pop()?;
            let next = sources[source].next().transpose();
            Some(next.map(|next| {
                heads.extend(next.map(|head| Reverse((head, source))));
                least
            }))
        }))
    }

    fn sort_held(&mut self) {
        self.spans.sort_unstable_by_key(|span| entry(&self.held, span));
    }

    fn spill(&mut self) -> io::Result<()> {
        self.sort_held();
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let mut out = BufWriter::new(file);
        for span in &self.spans {
            out.write_all(&(span.end - span.start).to_be_bytes())?;
            out.write_all(entry(&self.held, span))?;
        }
        out.flush()?;
        let start = self.runs.last().map_or(0, |run| run.end);
        let length = self.held.len() + self.spans.len() * size_of::<u32>();
        self.runs.push(start..start + length as u64);
        self.held.clear();
        self.spans.clear();
        Ok(())
    }
}

fn entry<'a>(held: &'a [u8], span: &Range<u32>) -> &'a [u8] {
    &held[span.start as usize..span.end as usize]
}

impl<'a> Run<'a> {
    fn entries(self) -> Entries<'a> {
        let mut reader = BufReader::new(self);
        let read = |reader: &mut BufReader<Self>| {
            let mut length = [0; 4];
            reader.read_exact(&mut length)?;
            let mut entry = vec![0; u32::from_be_bytes(length) as usize];
            reader.read_exact(&mut entry).map(|()| entry)
        };
        Box::new(std::iter::from_fn(move || {
            let ended = reader.buffer().is_empty() && reader.get_ref().left.is_empty();
            (!ended).then(|| read(&mut reader))
        }))
    }
}

impl Read for Run<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.left.end - self.left.start).min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..wanted], self.left.start)?;
        self.left.start += count as u64;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_on_disk_and_in_memory_merge_into_one_order_as_often_as_asked() {
        let mut random = fastrand::Rng::with_seed(4);
        let (mut sorter, mut entries) = (Sorter::default(), Vec::new());
        for count in 1..=5_500 {
            let entry: Vec<u8> = (0..random.usize(..30)).map(|_| random.u8(..3)).collect();
            sorter.push(|held| held.extend(&entry)).unwrap();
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
