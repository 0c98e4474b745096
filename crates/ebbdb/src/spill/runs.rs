//! Sorted runs in a temporary file, and their merge.
//!
//! The file has no name, so only this process can read it, and it goes when the process does. Runs lie end to end:
//!
//! ```text
//! record: key length u32 | value length u32 | CRC-32 of key and value u32 | key | value
//! ```

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::range::Range;
use std::sync::Arc;

use crate::{Error, Result};

const FILE_BUFFER_BYTES: usize = 64 << 10;

fn failed(error: io::Error) -> Error {
    ebbdb_disk::Error::io("use a temporary file in", std::env::temp_dir(), error).into()
}

pub(super) struct Runs {
    file: BufWriter<File>,
    runs: Vec<Range<u64>>,
    written_bytes: u64,
    largest_record: usize,
}

impl Runs {
    pub(super) fn create() -> Result<Self> {
        let file = BufWriter::with_capacity(FILE_BUFFER_BYTES, tempfile::tempfile().map_err(failed)?);
        Ok(Self { file, runs: Vec::new(), written_bytes: 0, largest_record: 0 })
    }

    /// Adds a record, which must not sort before the last one of this run.
    pub(super) fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(key);
        checksum.update(value);
        let header = [key.len() as u32, value.len() as u32, checksum.finalize()].map(u32::to_le_bytes);
        for part in [header.as_flattened(), key, value] {
            self.file.write_all(part).map_err(failed)?;
            self.written_bytes += part.len() as u64;
        }
        self.largest_record = self.largest_record.max(key.len() + value.len());
        Ok(())
    }

    pub(super) fn end_run(&mut self) {
        self.runs.push(Range { start: self.runs.last().map_or(0, |run| run.end), end: self.written_bytes });
    }

    /// Merges the runs, in several passes if the budget has no room for a buffer and a record of each.
    pub(super) fn merge(self, budget_bytes: usize) -> Result<Merge> {
        let file = Arc::new(self.file.into_inner().map_err(|error| failed(error.into_error()))?);
        let width = (budget_bytes / (FILE_BUFFER_BYTES + self.largest_record)).max(2);
        if self.runs.len() <= width {
            return Merge::open(&file, &self.runs, self.largest_record);
        }
        let mut longer = Self::create()?;
        for runs in self.runs.chunks(width) {
            let mut merge = Merge::open(&file, runs, self.largest_record)?;
            while merge.advance()? {
                let (key, value) = merge.record();
                longer.push(key, value)?;
            }
            longer.end_run();
        }
        drop(file);
        longer.merge(budget_bytes)
    }
}

pub(super) struct Merge {
    heads: BinaryHeap<Head>,
    started: bool,
}

impl Merge {
    fn open(file: &Arc<File>, runs: &[Range<u64>], largest_record: usize) -> Result<Self> {
        let mut heads = BinaryHeap::new();
        for (age, &unread) in runs.iter().enumerate() {
            let run = BufReader::with_capacity(FILE_BUFFER_BYTES, Run { file: file.clone(), unread });
            let mut head = Head { run, age, record: Vec::with_capacity(largest_record), key_len: 0 };
            if head.advance().map_err(failed)? {
                heads.push(head);
            }
        }
        Ok(Self { heads, started: false })
    }

    pub(super) fn bytes(&self) -> usize {
        self.heads.iter().map(|head| FILE_BUFFER_BYTES + head.record.capacity()).sum()
    }

    pub(super) fn advance(&mut self) -> Result<bool> {
        if std::mem::replace(&mut self.started, true)
            && let Some(mut least) = self.heads.peek_mut()
            && !least.advance().map_err(failed)?
        {
            PeekMut::pop(least);
        }
        Ok(!self.heads.is_empty())
    }

    pub(super) fn record(&self) -> (&[u8], &[u8]) {
        self.heads.peek().expect("the merge is at a record").record()
    }
}

/// The unread part of one run. All share a descriptor, so each read seeks first.
struct Run {
    file: Arc<File>,
    unread: Range<u64>,
}

impl Read for Run {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.unread.end - self.unread.start).min(into.len() as u64);
        self.file.seek(SeekFrom::Start(self.unread.start))?;
        self.file.read_exact(&mut into[..wanted as usize])?;
        self.unread.start += wanted;
        Ok(wanted as usize)
    }
}

/// A run and its first record.
struct Head {
    run: BufReader<Run>,
    age: usize,
    record: Vec<u8>,
    key_len: usize,
}

impl Head {
    fn advance(&mut self) -> io::Result<bool> {
        if self.run.fill_buf()?.is_empty() {
            return Ok(false);
        }
        let mut header = [[0; 4]; 3];
        self.run.read_exact(header.as_flattened_mut())?;
        let [key_len, value_len, checksum] = header.map(u32::from_le_bytes);
        let record_bytes = key_len as usize + value_len as usize;
        if record_bytes <= self.record.capacity() {
            self.record.resize(record_bytes, 0);
            self.run.read_exact(&mut self.record)?;
            if crc32fast::hash(&self.record) == checksum {
                self.key_len = key_len as usize;
                return Ok(true);
            }
        }
        Err(io::Error::new(io::ErrorKind::InvalidData, "a record was read back damaged"))
    }

    fn record(&self) -> (&[u8], &[u8]) {
        self.record.split_at_checked(self.key_len).unwrap_or_default()
    }
}

impl Ord for Head {
    /// Reversed, since a `BinaryHeap` puts the greatest first.
    fn cmp(&self, other: &Self) -> Ordering {
        (other.record().0, other.age).cmp(&(self.record().0, self.age))
    }
}

impl PartialOrd for Head {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head {}
